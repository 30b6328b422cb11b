/*
 * workers.h
 *	  Scanning and sorting a table in several processes, for a build.
 */
#ifndef PMB_BUILD_WORKERS_H
#define PMB_BUILD_WORKERS_H

#include "access/genam.h"
#include "access/parallel.h"

#include "build/spool.h"

typedef struct PmbParallelBuild PmbParallelBuild;

/* Returns NULL if no worker is planned or can be had. */
extern PmbParallelBuild *pmb_parallel_begin(PmbIndex *index, Relation heap, IndexInfo *info);
extern PmbSpool *pmb_parallel_scan(PmbParallelBuild *build, IndexInfo *info, IndexBuildResult *result);
extern bool pmb_parallel_next(PmbParallelBuild *build, PmbEntry *entry, bool *alive);
extern void pmb_parallel_end(PmbParallelBuild *build);

extern PGDLLEXPORT void pmb_parallel_main(dsm_segment *segment, shm_toc *toc);

#endif /* PMB_BUILD_WORKERS_H */
