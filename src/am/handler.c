/*
 * handler.c
 *	  The access method's handler.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "commands/vacuum.h"

#include "am/callbacks.h"
#include "am/cost.h"
#include "am/validate.h"
#include "build/build.h"
#include "read/scan.h"

PG_FUNCTION_INFO_V1(pmbtree_handler);

static bool
can_return(Relation index, int column)
{
	return true;
}

#if !PMB_PRE18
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
#if !PMB_PRE18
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
	am->ambuildempty = pmb_build_empty;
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
