/*
 * handler.c
 *	  Loading the library, and the access method's handler.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "am/callbacks.h"
#include "am/cost.h"
#include "am/validate.h"
#include "base/numa.h"
#include "hooks/hooks.h"
#include "hooks/tablespace.h"
#include "maintain/worker.h"
#include "redo/redo.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); /* NOLINT: the name is core's */
PG_FUNCTION_INFO_V1(pmbtree_handler);

static shmem_startup_hook_type previous_startup_hook;

static void
start_shared_memory(void)
{
	if (previous_startup_hook != NULL)
		previous_startup_hook();
	pmb_locks_init();
	pmb_region_init(pmb_evict_one);
	pmb_registry_init();
}

/* Without preloading, indexes can still be dropped.  Any use of one is an error. */
void
_PG_init(void) /* NOLINT: the name is core's */
{
	pmb_copy_hooks_init();
	if (!process_shared_preload_libraries_in_progress)
		return;

	pmb_settings_init();
	pmb_numa_init();
	pmb_vector_init();
	pmb_leaf_format_init();
	pmb_register_rmgr();
	pmb_register_worker();

	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_shared_memory;
	pmb_index_hooks_init();
	pmb_planner_hooks_init();
	pmb_statement_hooks_init();
	pmb_upsert_hook_init();
	pmb_replident_hook_init();
}

static bool
can_return(Relation index, int column)
{
	return true;
}

#if PMB_CORE_TRANSLATES_STRATEGIES
/* The strategy numbers are btree's, which the comparison types equal. */
static CompareType
translate_strategy(StrategyNumber strategy, Oid family)
{
	return strategy <= BTMaxStrategyNumber ? (CompareType) strategy : COMPARE_INVALID;
}

static StrategyNumber
translate_compare_type(CompareType type, Oid family)
{
	return type <= COMPARE_GT ? (StrategyNumber) type : InvalidStrategy;
}
#endif

static void
set_properties(IndexAmRoutine *am)
{
	am->amstrategies = BTMaxStrategyNumber;
	am->amsupport = BTNProcs;
	am->amoptsprocnum = BTOPTIONS_PROC;
	am->amcanorder = true;
	am->amcanbackward = true;
	am->amcanunique = true;
	am->amcanmulticol = true;
	am->amoptionalkey = true;
	am->amsearcharray = true;
	am->amsearchnulls = true;
	am->amstorage = true; /* for name_ops, which stores cstrings */
	am->amclusterable = true;
	am->ampredlocks = true;
	am->amcanparallel = true;
	am->amcaninclude = true;
	am->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;
#if PMB_CORE_PLANS_BUILD_WORKERS
	am->amcanbuildparallel = true;
#endif
#if PMB_CORE_TRANSLATES_STRATEGIES
	am->amconsistentequality = true;
	am->amconsistentordering = true;
	am->amtranslatestrategy = translate_strategy;
	am->amtranslatecmptype = translate_compare_type;
#endif
}

Datum
pmbtree_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *am = makeNode(IndexAmRoutine);

	set_properties(am);
	am->ambuild = pmb_build;
	am->ambuildempty = pmb_fork_create_init;
	am->ambuildphasename = pmb_build_phase_name;
	am->aminsert = pmb_insert;
	am->ambulkdelete = pmb_bulk_delete;
	am->amvacuumcleanup = pmb_vacuum_cleanup;
	am->amcanreturn = can_return;
	am->amcostestimate = pmb_cost_estimate;
	am->amoptions = pmb_parse_options;
	am->amvalidate = pmb_validate;
	am->amadjustmembers = pmb_adjust_members;
	am->ambeginscan = pmb_begin_scan;
	am->amrescan = pmb_rescan;
	am->amgettuple = pmb_get_tuple;
	am->amgetbitmap = pmb_get_bitmap;
	am->amendscan = pmb_end_scan;
	am->ammarkpos = pmb_mark_position;
	am->amrestrpos = pmb_restore_position;
	am->amestimateparallelscan = pmb_estimate_parallel_scan;
	am->aminitparallelscan = pmb_init_parallel_scan;
	am->amparallelrescan = pmb_parallel_rescan;
	PG_RETURN_POINTER(am);
}
