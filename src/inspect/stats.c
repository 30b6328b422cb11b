/*
 * stats.c
 *	  pmbtree_stats, pmbtree_shared_bytes and pmbtree_flush.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"

#include "cache/node.h"
#include "inspect/census.h"
#include "inspect/open.h"
#include "retire/retire.h"

PG_FUNCTION_INFO_V1(pmbtree_stats);
PG_FUNCTION_INFO_V1(pmbtree_shared_bytes);
PG_FUNCTION_INFO_V1(pmbtree_flush);

#define SIZE_COLUMNS 9

/* The later counters are only in pg_stat_pmbtree. */
#define COUNTER_COLUMNS (PMB_COUNT_RETIRED_VERSIONS + 1)

/* Counted from the leaves, so that what a live version has freed is included. */
static int64
unused_pages(const PmbTree *tree, const PmbCensus *census)
{
	return Max((int64) pmb_leaf_numbers(tree->space.layout, tree->space.npages) - census->pages, 0);
}

Datum
pmbtree_stats(PG_FUNCTION_ARGS)
{
	Relation rel = pmb_open_argument(PG_GETARG_OID(0), AccessShareLock);
	PmbHandle *handle = pmb_handle_open(rel);
	Datum values[SIZE_COLUMNS + COUNTER_COLUMNS];
	bool nulls[SIZE_COLUMNS + COUNTER_COLUMNS] = {0};
	Datum *next = values;
	PmbCensus census;
	TupleDesc tupdesc;
	PmbTree *tree;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE || tupdesc->natts > lengthof(values))
		elog(ERROR, "unexpected result type of pmbtree_stats");
	pmb_require_readable(rel);

	pmb_enter(handle);
	tree = handle->tree;
	census = pmb_take_census(tree, handle);

	*next++ = Int64GetDatum(census.entries);
	*next++ = Int64GetDatum(census.leaves);
	*next++ = Int64GetDatum(census.nodes);
	*next++ = Int64GetDatum(census.buffered);
	*next++ = Int64GetDatum((int64) tree->space.npages * PMB_PAGE_SIZE);
	*next++ = Int64GetDatum(unused_pages(tree, &census) * PMB_PAGE_SIZE);
	*next++ = Int64GetDatum(pmb_tree_bytes(tree));
	nulls[next - values] = tree->standby;
	*next++ = Int64GetDatum((int64) tree->log.nlive * BLCKSZ);
	*next++ = BoolGetDatum(tree->is_pmem);
	for (int i = 0; i < COUNTER_COLUMNS; i++)
		*next++ = Int64GetDatum(pg_atomic_read_u64(&tree->counters.values[i]));
	pmb_leave(handle);

	relation_close(rel, NoLock);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}

Datum
pmbtree_shared_bytes(PG_FUNCTION_ARGS)
{
	pmb_require_preload();
	PG_RETURN_INT64(pmb_region_used());
}

Datum
pmbtree_flush(PG_FUNCTION_ARGS)
{
	Relation rel;
	PmbHandle *handle;

	PreventCommandDuringRecovery("pmbtree_flush()");
	rel = pmb_open_argument(PG_GETARG_OID(0), RowExclusiveLock);
	handle = pmb_handle_open(rel);

	pmb_enter(handle);
	pmb_retire_all(handle);
	pmb_leave(handle);

	relation_close(rel, NoLock);
	PG_RETURN_VOID();
}
