/*
 * later_lists.c
 *	  Lists on later columns in ordered scans, before PostgreSQL 17.
 *
 * The btree of 15 and 16 loses its order with "= ANY" on any column but the first.
 * So their planner leaves such a condition out of each path that has an order.
 * A pmbtree scan keeps its order whatever the conditions, and takes them back.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "am/cost.h"
#include "hooks/pre18/pre18.h"

static get_relation_info_hook_type next_relation_info;

/* Can a scan take the restriction as a list on that column? */
static bool
is_list_on(PlannerInfo *root, RestrictInfo *restriction, IndexOptInfo *index, int column)
{
	ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) restriction->clause;
	Oid collation = index->indexcollations[column];

	return IsA(any, ScalarArrayOpExpr) && any->useOr && !restriction->pseudoconstant &&
		   restriction_is_securely_promotable(restriction, index->rel) &&
		   match_index_to_operand(linitial(any->args), column, index) &&
		   (!OidIsValid(collation) || collation == any->inputcollid) &&
		   op_in_opfamily(any->opno, index->opfamily[column]) &&
		   !bms_is_member((int) index->rel->relid, pull_varnos(root, lsecond(any->args))) &&
		   !contain_volatile_functions(lsecond(any->args));
}

/* Add a condition to a path that lacks it, keeping them in the order of the columns. */
static void
add_condition(IndexPath *path, RestrictInfo *restriction, int column)
{
	IndexClause *clause;
	int position = 0;
	ListCell *lc;

	foreach(lc, path->indexclauses)
	{
		clause = lfirst_node(IndexClause, lc);
		if (clause->rinfo == restriction)
			return;
		position += clause->indexcol <= column;
	}
	clause = makeNode(IndexClause);
	clause->rinfo = restriction;
	clause->indexquals = list_make1(restriction);
	clause->indexcol = (AttrNumber) column;

	/* Other paths share the list. */
	path->indexclauses = list_insert_nth(list_copy(path->indexclauses), position, clause);
}

/* An amcostestimate, since that is the only call that each path passes through before it competes. */
static void
estimate_with_lists(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
					Cost *total_cost, Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *index = path->indexinfo;

	for (int column = 1; path->path.pathkeys != NIL && column < index->nkeycolumns; column++)
	{
		ListCell *lc;

		foreach(lc, index->indrestrictinfo)
		{
			if (is_list_on(root, lfirst_node(RestrictInfo, lc), index, column))
				add_condition(path, lfirst(lc), column);
		}
	}
	pmb_cost_estimate(root, path, loop_count, startup_cost, total_cost, selectivity, correlation, pages);
}

static void
adjust_relation_info(PlannerInfo *root, Oid relid, bool inhparent, RelOptInfo *rel)
{
	ListCell *lc;

	next_relation_info(root, relid, inhparent, rel);
	foreach(lc, rel->indexlist)
	{
		IndexOptInfo *index = lfirst_node(IndexOptInfo, lc);

		if (index->amcostestimate == pmb_cost_estimate)
			index->amcostestimate = estimate_with_lists;
	}
}

/* The hooks that know a pmbtree index by its estimator must have been installed. */
void
pmb_later_lists_init(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = adjust_relation_info;
}
