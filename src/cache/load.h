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
extern PmbMeta pmb_checked_meta(PmbHandle *handle);
extern uint32 pmb_check_pool_files(PmbHandle *handle, const PmbMeta *meta);
extern void pmb_load(PmbHandle *handle);

/* refill.c */
extern void pmb_refill_buffers(PmbHandle *handle, const PmbPlace *places);

/* follow.c */
extern void pmb_redo_in_tree(PmbHandle *handle, const PmbRecord *record);
extern void pmb_redo_forget_stale_trees(void);

#endif /* PMB_CACHE_LOAD_H */
