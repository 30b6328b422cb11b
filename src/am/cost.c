/*
 * cost.c
 *	  Size and cost estimates for the planner.
 *
 * A scan is a series of probes, each a descent in memory followed by a run of
 * leaves.  Leading equalities and one range or row comparison bound a single
 * probe.  An array takes a probe for each element, and of several on a column the
 * shortest counts.  A condition on a later column takes one for each distinct value
 * of the columns that it skips.  Probes that fall into one leaf count as one.
 *
 * The units are those of btree's estimate, so that the two are chosen in the
 * same places.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/index_selfuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"
#include "utils/syscache.h"

#include "am/cost.h"
#include "cache/handle.h"

/*
 * Operators charged for opening a leaf: what btree is charged for a page.  That
 * makes a descent 2.4 times cheaper than one of three levels, and lookups were
 * measured at 1.8 to 3.  Further entries, and blocks from disk, cost as in btree.
 */
#define LEAF_VISIT_OPERATORS 50.0

/* A small pool counts as half empty, and one of this many blocks as full. */
#define FULL_POOL_BLOCKS 2048.0

/* A probe of a skip scan reads about two 4 kB leaves. */
#define SKIP_PROBE_BLOCKS 1.0

/* The conditions on one key column. */
typedef struct ColumnQuals
{
	List *quals;   /* RestrictInfos */
	List *limits;  /* the inequalities among them */
	bool equality; /* =, = ANY or IS NULL is among them */
	bool null_test;
	double values; /* how many values the equality admits */
} ColumnQuals;

typedef struct ScanShape
{
	double probes;
	double entries; /* within the bounds of all the probes */
	double blocks;	/* read by all the probes */
} ScanShape;

/* The share of the table's rows that a partial index held when last counted. */
static double
indexed_fraction(Relation index, Oid heapoid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(heapoid));
	double heap_tuples;
	double index_tuples = index->rd_rel->reltuples;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", heapoid);
	heap_tuples = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
	ReleaseSysCache(tuple);

	if (heap_tuples <= 0 || index_tuples < 0)
		return 1.0;
	return Min(index_tuples / heap_tuples, 1.0);
}

/*
 * Core has judged the index by its main fork, which holds only the log.  The
 * leaves are in the pool.
 */
void
pmb_estimate_size(IndexOptInfo *index, Oid heapoid)
{
	Relation rel = index_open(index->indexoid, NoLock);
	uint64 blocks = pmb_index_pool_bytes(rel) / BLCKSZ;

	index->pages = (BlockNumber) Min(Max(blocks, 1), MaxBlockNumber);
	if (index->indpred != NIL)
		index->tuples = rint(index->rel->tuples * indexed_fraction(rel, heapoid));
	index_close(rel, NoLock);
}

static void
add_equality(ColumnQuals *column, double values)
{
	column->values = column->equality ? Min(column->values, values) : values;
	column->equality = true;
}

static void
add_qual(PlannerInfo *root, ColumnQuals *column, RestrictInfo *qual, Oid family)
{
	Expr *expr = qual->clause;

	column->quals = lappend(column->quals, qual);
	if (IsA(expr, OpExpr))
	{
		if (get_op_opfamily_strategy(((OpExpr *) expr)->opno, family) ==
			BTEqualStrategyNumber)
			add_equality(column, 1.0);
		else
			column->limits = lappend(column->limits, qual);
	}
	else if (IsA(expr, RowCompareExpr))
		column->limits = lappend(column->limits, qual);
	else if (IsA(expr, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) expr;

		/* "< ANY" and its kin come down to one bound. */
		if (get_op_opfamily_strategy(any->opno, family) == BTEqualStrategyNumber)
		{
			double length = pmb_estimate_array_length(root, lsecond(any->args));

			add_equality(column, Max(length, 1.0));
		}
	}
	else if (IsA(expr, NullTest) && ((NullTest *) expr)->nulltesttype == IS_NULL)
	{
		add_equality(column, 1.0);
		column->null_test = true;
	}
}

/* Sorts a path's conditions by column; returns the columns up to the last. */
static int
group_quals(PlannerInfo *root, IndexPath *path, ColumnQuals *columns)
{
	int ncolumns = 0;
	ListCell *lc;

	foreach(lc, path->indexclauses)
	{
		IndexClause *clause = lfirst_node(IndexClause, lc);
		ListCell *qual;

		while (ncolumns <= clause->indexcol)
			columns[ncolumns++] = (ColumnQuals){.values = 1.0};
		foreach(qual, clause->indexquals)
			add_qual(root, &columns[clause->indexcol],
					 lfirst_node(RestrictInfo, qual),
					 path->indexinfo->opfamily[clause->indexcol]);
	}
	return ncolumns;
}

static Selectivity
quals_selectivity(PlannerInfo *root, IndexOptInfo *index, List *quals)
{
	return clauselist_selectivity(root, quals, (int) index->rel->relid,
								  JOIN_INNER, NULL);
}

/* The share of the table's rows that are in the index and pass the quals. */
static Selectivity
index_selectivity(PlannerInfo *root, IndexOptInfo *index, List *quals)
{
	return quals_selectivity(root, index,
							 add_predicate_to_index_quals(index, quals));
}

/* How many values a skip scan meets in a column; 0 without statistics. */
static double
skipped_values(PlannerInfo *root, IndexOptInfo *index, int column, List *quals)
{
	TargetEntry *key = list_nth_node(TargetEntry, index->indextlist, column);
	VariableStatData stats;
	bool is_guess;
	double distinct;

	examine_variable(root, (Node *) key->expr, 0, &stats);
	distinct = get_variable_numdistinct(&stats, &is_guess);
	ReleaseVariableStats(stats);

	if (is_guess)
		return 0;
	return clamp_row_est(distinct * quals_selectivity(root, index, quals));
}

/* Each probe reads its share of the entries, and at least one block. */
static ScanShape
make_shape(IndexOptInfo *index, double probes, double entries)
{
	ScanShape shape;
	double blocks_per_probe = 1.0;

	/* Probes that fall into one leaf need no descent of their own. */
	shape.probes = Max(Min(probes, ceil(index->pages / 3.0)), 1.0);
	shape.entries = Max(Min(rint(entries), index->tuples), shape.probes);
	if (index->tuples > 1)
		blocks_per_probe = ceil(shape.entries / shape.probes *
								index->pages / index->tuples);
	shape.blocks = shape.probes * Max(blocks_per_probe, 1.0);
	return shape;
}

/*
 * Conditions beyond the bounds, starting at column "next", narrow the scan
 * for as long as probing for them reads less than passing over everything.
 */
static ScanShape
apply_skips(PlannerInfo *root, IndexOptInfo *index, ColumnQuals *columns,
			int next, int ncolumns, List *quals, double probes, ScanShape shape)
{
	for (int i = next; i < ncolumns; i++)
	{
		double entries;
		double blocks;

		if (i > 0 && !columns[i - 1].equality)
			probes *= skipped_values(root, index, i - 1, columns[i - 1].quals);
		probes *= columns[i].values;
		if (probes == 0 || probes * SKIP_PROBE_BLOCKS >= shape.blocks)
			break;
		if (columns[i].quals == NIL)
			continue;

		quals = list_concat(quals, columns[i].quals);
		entries = index_selectivity(root, index, quals) * index->rel->tuples;
		blocks = probes * SKIP_PROBE_BLOCKS +
				 floor(entries * index->pages / Max(index->tuples, 1.0));
		if (blocks < shape.blocks)
			shape = (ScanShape){probes, Max(entries, probes), blocks};
	}
	return shape;
}

/* "selectivity" is that of all the path's conditions together. */
static ScanShape
estimate_shape(PlannerInfo *root, IndexPath *path, Selectivity selectivity)
{
	IndexOptInfo *index = path->indexinfo;
	ColumnQuals columns[INDEX_MAX_KEYS];
	int ncolumns = group_quals(root, path, columns);
	int nbounded = 0;
	List *quals = NIL;
	double probes = 1.0;
	bool unique = index->unique;
	double entries;

	/* A list loses the values outside its column's limits before the scan. */
	for (ColumnQuals *column = columns; column < columns + ncolumns; column++)
	{
		if (column->values > 1 && column->limits != NIL)
			column->values = clamp_row_est(column->values * quals_selectivity(root, index, column->limits));
	}

	/* Leading equalities, with at most one array, and then one range. */
	while (nbounded < ncolumns && (probes == 1 || columns[nbounded].values == 1))
	{
		ColumnQuals *column = &columns[nbounded++];

		quals = list_concat(quals, column->quals);
		probes *= column->values;
		unique = unique && column->equality && !column->null_test;
		if (!column->equality)
			break;
	}

	if (nbounded < ncolumns)
		selectivity = index_selectivity(root, index, quals);
	entries = selectivity * index->rel->tuples;
	if (unique && nbounded == index->nkeycolumns)
		entries = Min(entries, probes);

	return apply_skips(root, index, columns, nbounded, ncolumns, quals, probes,
					   make_shape(index, probes, entries));
}

/* The cost of one scan's reads, when it is repeated loop_count times. */
static Cost
read_cost(PlannerInfo *root, IndexOptInfo *index, ScanShape shape,
		  double loop_count)
{
	double in_use = 0.5 + 0.5 * Min(index->pages / FULL_POOL_BLOCKS, 1.0);
	double blocks = shape.probes + (shape.blocks - shape.probes) * in_use;
	double block_cost;

	get_tablespace_page_costs(index->reltablespace, &block_cost, NULL);

	/* Later probes find some of their blocks in the cache. */
	if (shape.probes * loop_count > 1)
		blocks *= index_pages_fetched(shape.blocks * loop_count, index->pages,
									  index->pages, root) /
				  (shape.blocks * loop_count);
	return blocks * block_cost;
}

/* Inner nodes are in memory, so the levels cost only their comparisons. */
static Cost
descent_cost(IndexOptInfo *index)
{
	double comparisons = floor(log2(Max(index->tuples, 1.0)));

	return (comparisons + LEAF_VISIT_OPERATORS) * cpu_operator_cost;
}

/* Entries are in btree's order, so its figure holds whatever the conditions. */
static double
heap_correlation(PlannerInfo *root, IndexPath *path)
{
	IndexPath full_scan = *path;
	Cost startup;
	Cost total;
	Selectivity selectivity;
	double correlation;
	double pages;

	full_scan.indexclauses = NIL;
	btcostestimate(root, &full_scan, 1.0, &startup, &total, &selectivity,
				   &correlation, &pages);
	return correlation;
}

/*
 * Operators charged for returning an entry, which btree has ready as a tuple.  With
 * a column of varying length, whole scans were measured to take up to a fifth longer.
 */
static int
decoding_operators(const IndexPath *path)
{
	ListCell *lc;

	if (path->path.pathtype != T_IndexOnlyScan)
		return 0;
	foreach(lc, path->indexinfo->indextlist)
	{
		if (get_typlen(exprType((Node *) lfirst_node(TargetEntry, lc)->expr)) < 0)
			return 1;
	}
	return 0;
}

/* amcostestimate */
void
pmb_cost_estimate(PlannerInfo *root, IndexPath *path, double loop_count,
				  Cost *startup_cost, Cost *total_cost,
				  Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	List *quals = get_quals_from_indexclauses(path->indexclauses);
	Cost arguments = index_other_operands_eval_cost(root, quals);
	ScanShape shape;

	*selectivity = index_selectivity(root, index, quals);
	*correlation = heap_correlation(root, path);
	shape = estimate_shape(root, path, *selectivity);
	*pages = Min(shape.blocks, index->pages);

	*startup_cost = arguments + descent_cost(index);
	*total_cost = arguments + shape.probes * descent_cost(index) +
				  read_cost(root, index, shape, loop_count) +
				  shape.entries * (cpu_index_tuple_cost +
								   (list_length(quals) + decoding_operators(path)) * cpu_operator_cost);
}
