/*
 * load.h
 *	  Making a tree from the pool and the live log.
 */
#ifndef PMB_CACHE_LOAD_H
#define PMB_CACHE_LOAD_H

#include "cache/node.h"

/* load.c */
extern PmbMeta pmb_checked_meta(PmbHandle *handle);
extern uint32 pmb_check_pool_files(PmbHandle *handle, const PmbMeta *meta);
extern void pmb_load(PmbHandle *handle);

/* refill.c */
extern void pmb_refill_buffers(PmbHandle *handle, const PmbPlace *places);

#endif /* PMB_CACHE_LOAD_H */
