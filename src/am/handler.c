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

static const IndexAmRoutine routine = {
	.type = T_IndexAmRoutine,
	.amstrategies = BTMaxStrategyNumber,
	.amsupport = BTNProcs,
	.amoptsprocnum = BTOPTIONS_PROC,
	.amcanorder = true,
	.amcanbackward = true,
	.amcanunique = true,
	.amcanmulticol = true,
	.amoptionalkey = true,
	.amsearcharray = true,
	.amsearchnulls = true,
	.amstorage = true, /* for name_ops, which stores cstrings */
	.amclusterable = true,
	.ampredlocks = true,
	.amcanparallel = true,
	.amcaninclude = true,
	.amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL,
#if PMB_CORE_PLANS_BUILD_WORKERS
	.amcanbuildparallel = true,
#endif
#if !PMB_PRE18
	.amconsistentequality = true,
	.amconsistentordering = true,
	.amtranslatestrategy = translate_strategy,
	.amtranslatecmptype = translate_compare_type,
#endif

	.ambuild = pmb_build,
	.ambuildempty = pmb_build_empty,
	.ambuildphasename = pmb_build_phase_name,
	.aminsert = pmb_insert,
	.ambulkdelete = pmb_bulk_delete,
	.amvacuumcleanup = pmb_vacuum_cleanup,
	.amcanreturn = can_return,
	.amcostestimate = pmb_cost_estimate,
	.amoptions = pmb_parse_options,
	.amvalidate = pmb_validate,
	.amadjustmembers = pmb_adjust_members,
	.ambeginscan = pmb_begin_scan,
	.amrescan = pmb_rescan,
	.amgettuple = pmb_get_tuple,
	.amgetbitmap = pmb_get_bitmap,
	.amendscan = pmb_end_scan,
	.ammarkpos = pmb_mark_position,
	.amrestrpos = pmb_restore_position,
	.amestimateparallelscan = pmb_estimate_parallel_scan,
	.aminitparallelscan = pmb_init_parallel_scan,
	.amparallelrescan = pmb_parallel_rescan,
};

Datum
pmbtree_handler(PG_FUNCTION_ARGS)
{
#if PG_VERSION_NUM >= 190000
	PG_RETURN_POINTER(&routine);
#else
	/* The caller frees it. */
	PG_RETURN_POINTER(memcpy(palloc(sizeof(routine)), &routine, sizeof(routine)));
#endif
}
