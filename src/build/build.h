/*
 * build.h
 *	  ambuild.
 */
#ifndef PMB_BUILD_BUILD_H
#define PMB_BUILD_BUILD_H

#include "access/genam.h"
#include "nodes/execnodes.h"

extern IndexBuildResult *pmb_build(Relation heap, Relation rel, IndexInfo *info);
extern void pmb_build_empty(Relation rel);
extern char *pmb_build_phase_name(int64 phase);

/* For servers whose sort, or whose planning of a build's workers, serves only btree. */
extern Relation (*pmb_relation_for_sort_hook)(Relation rel);
extern int (*pmb_build_workers_hook)(Relation heap, Relation rel);

#endif /* PMB_BUILD_BUILD_H */
