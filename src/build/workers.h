/*
 * workers.h
 *	  Scanning and sorting a table in several processes, for a build.
 */
#ifndef PMB_BUILD_WORKERS_H
#define PMB_BUILD_WORKERS_H

#include "access/genam.h"
#include "access/parallel.h"

#include "build/spool.h"

typedef struct PmbBuildTeam PmbBuildTeam;

/* Returns NULL if no worker is planned or can be had. */
extern PmbBuildTeam *pmb_team_begin(PmbHandle *handle, Relation heap, IndexInfo *info);
extern PmbSpool *pmb_team_scan(PmbBuildTeam *build, IndexInfo *info, IndexBuildResult *result);
extern bool pmb_team_next(PmbBuildTeam *build, PmbEntry *entry, bool *alive);
extern void pmb_team_end(PmbBuildTeam *build);

extern PGDLLEXPORT void pmb_build_worker_main(dsm_segment *segment, shm_toc *toc);

#endif /* PMB_BUILD_WORKERS_H */
