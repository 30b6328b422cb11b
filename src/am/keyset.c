/*
 * keyset.c
 *	  Index conditions from row comparisons.
 *
 * The planner, taking the index for a btree, hands it (a, b) > (x, y) whole.
 * Before PostgreSQL 18 the executor would refuse that, so the scan is given
 * a >= x, and the comparison stays in the plan as a filter.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "am/keyset.h"

/* The planner has already put the index's columns on the left. */
static Expr *
first_column_bound(RowCompareExpr *comparison, Oid family)
{
	int strategy;
	Oid lefttype;
	Oid righttype;
	Oid inclusive;

	get_op_opfamily_properties(linitial_oid(comparison->opnos), family, false,
							   &strategy, &lefttype, &righttype);
	strategy = strategy < BTEqualStrategyNumber ?
				   BTLessEqualStrategyNumber :
				   BTGreaterEqualStrategyNumber;
	inclusive = get_opfamily_member(family, lefttype, righttype,
									(int16) strategy);
	if (!OidIsValid(inclusive))
		elog(ERROR, "missing operator %d(%u,%u) in opfamily %u",
			 strategy, lefttype, righttype, family);

	return make_opclause(inclusive, BOOLOID, false,
						 copyObjectImpl(linitial(comparison->largs)),
						 copyObjectImpl(linitial(comparison->rargs)),
						 InvalidOid, linitial_oid(comparison->inputcollids));
}

static IndexClause *
reduce_clause(PlannerInfo *root, IndexOptInfo *index, IndexClause *clause,
			  RowCompareExpr *comparison)
{
	IndexClause *reduced = makeNode(IndexClause);
	Expr *bound = first_column_bound(comparison,
									 index->opfamily[clause->indexcol]);

	reduced->rinfo = clause->rinfo;
	reduced->indexquals = list_make1(make_simple_restrictinfo(root, bound));
	reduced->lossy = true;
	reduced->indexcol = clause->indexcol;
	return reduced;
}

/*
 * Replaces each row comparison among a path's conditions with a bound on its
 * first column.  Returns the RestrictInfos that thereby become filters.
 *
 * The cost estimator calls this, since every index path, be it parameterized,
 * partial or one arm of an OR, passes through there before it is used.
 */
List *
pmb_reduce_row_comparisons(PlannerInfo *root, IndexPath *path)
{
	List *filters = NIL;

	for (int i = 0; i < list_length(path->indexclauses); i++)
	{
		IndexClause *clause = list_nth_node(IndexClause, path->indexclauses, i);
		Expr *qual = linitial_node(RestrictInfo, clause->indexquals)->clause;

		if (!IsA(qual, RowCompareExpr))
			continue;
		if (!clause->lossy)
			filters = lappend(filters, clause->rinfo);

		/* Other paths share the list and its clauses. */
		path->indexclauses = list_copy(path->indexclauses);
		lfirst(list_nth_cell(path->indexclauses, i)) =
			reduce_clause(root, path->indexinfo, clause, (RowCompareExpr *) qual);
	}
	return filters;
}
