/*
 * load.h
 *	  Making a tree from the pool and the live log, and keeping up with redo.
 */
#ifndef PMB_CACHE_LOAD_H
#define PMB_CACHE_LOAD_H

#include "cache/node.h"

/* How many leaves a node starts with.  The rest of it is surrogate buffer. */
#define PMB_LOADED_LEAVES 30

/* load.c */
extern PmbMeta pmb_checked_meta(PmbIndex *index);
extern uint32 pmb_check_pool_files(PmbIndex *index, const PmbMeta *meta);
extern void pmb_load(PmbIndex *index);

/* refill.c */
extern void pmb_refill_buffers(PmbIndex *index, const PmbPlace *places);

/* follow.c */
extern void pmb_follow(PmbIndex *index, const PmbRecord *record);
extern void pmb_follow_forget_stale(void);

#endif /* PMB_CACHE_LOAD_H */
