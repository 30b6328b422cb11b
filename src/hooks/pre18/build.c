/*
 * build.c
 *	  Lending a build core's sort and its planning of workers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/optimizer.h"

#include "am/identify.h"
#include "build/build.h"
#include "hooks/pre18/pre18.h"

/* Before 17, core plans workers only for btree. */
static int
plan_workers(Relation heap, Relation rel)
{
	if (IsInParallelMode() || RelationGetNumberOfBlocks(heap) == 0)
		return 0;
	return plan_create_index_workers(RelationGetRelid(heap), RelationGetRelid(rel));
}

void
pmb_pre18_build_init(void)
{
	pmb_relation_for_sort_hook = pmb_disguise_as_btree;
	if (!PMB_CORE_PLANS_BUILD_WORKERS)
		pmb_build_workers_hook = plan_workers;
}
