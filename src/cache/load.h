/*
 * load.h
 *	  Making a tree from the pool and the live log.
 */
#ifndef PMB_CACHE_LOAD_H
#define PMB_CACHE_LOAD_H

#include "postmaster/bgworker.h"

#include "cache/node.h"

/* load.c */
extern PmbMeta pmb_checked_meta(PmbHandle *handle);
extern uint32 pmb_check_pool_files(PmbHandle *handle, const PmbMeta *meta);
extern void pmb_check_key_facts(PmbHandle *handle);
extern void pmb_load(PmbHandle *handle);
extern void pmb_load_finish(PmbHandle *handle);

/* loader.c */
extern BackgroundWorkerHandle *pmb_loader_start(PmbTree *tree, uint64 generation, bool for_query);
extern PGDLLEXPORT void pmb_loader_main(Datum arg);

#endif /* PMB_CACHE_LOAD_H */
