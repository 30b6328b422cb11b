/*
 * row_comparison.c
 *	  Getting (a, b) > (x, y) past an executor that gives it only to btree.
 *
 * The planner takes a pmbtree index for a btree, and plans the comparison whole.
 * In the finished plan, the list that scan keys are made from then gets a plain
 * condition for each member, marked so that the scan can put them together again.
 * Those are never evaluated: rechecks have a list of their own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/lsyscache.h"

#include "am/cost.h"
#include "am/identify.h"
#include "hooks/pre18/pre18.h"
#include "read/conditions.h"

static get_relation_info_hook_type next_relation_info;
static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;

/* Where the innermost plan_statement() notes that it has met a pmbtree index. */
static bool *met_index;

static List *
append_members(List *conditions, const RowCompareExpr *row)
{
	for (int i = 0; i < list_length(row->opnos); i++)
	{
		OpExpr *member = (OpExpr *) make_opclause(list_nth_oid(row->opnos, i), BOOLOID, false, list_nth(row->largs, i),
												  list_nth(row->rargs, i), InvalidOid, list_nth_oid(row->inputcollids, i));

		member->opfuncid = i < list_length(row->opnos) - 1 ? PMB_ROW_GOES_ON : get_opcode(member->opno);
		conditions = lappend(conditions, member);
	}
	return conditions;
}

static bool
has_row_comparison(const List *conditions)
{
	ListCell *lc;

	foreach(lc, conditions)
	{
		if (IsA(lfirst(lc), RowCompareExpr))
			return true;
	}
	return false;
}

static void
split_conditions(Oid index, List **conditions)
{
	List *split = NIL;
	ListCell *lc;

	if (!has_row_comparison(*conditions) || !pmb_is_index_oid(index))
		return;
	foreach(lc, *conditions)
		split = IsA(lfirst(lc), RowCompareExpr) ? append_members(split, lfirst(lc)) : lappend(split, lfirst(lc));
	*conditions = split;
}

static void split_in_plan(Plan *plan);

static void
split_in_plans(List *plans)
{
	ListCell *lc;

	foreach(lc, plans)
		split_in_plan(lfirst(lc));
}

static void
split_in_plan(Plan *plan)
{
	if (plan == NULL)
		return;
	check_stack_depth();
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			split_conditions(((IndexScan *) plan)->indexid, &((IndexScan *) plan)->indexqual);
			break;
		case T_IndexOnlyScan:
			split_conditions(((IndexOnlyScan *) plan)->indexid, &((IndexOnlyScan *) plan)->indexqual);
			break;
		case T_BitmapIndexScan:
			split_conditions(((BitmapIndexScan *) plan)->indexid, &((BitmapIndexScan *) plan)->indexqual);
			break;
		case T_Append:
			split_in_plans(((Append *) plan)->appendplans);
			break;
		case T_MergeAppend:
			split_in_plans(((MergeAppend *) plan)->mergeplans);
			break;
		case T_BitmapAnd:
			split_in_plans(((BitmapAnd *) plan)->bitmapplans);
			break;
		case T_BitmapOr:
			split_in_plans(((BitmapOr *) plan)->bitmapplans);
			break;
		case T_CustomScan:
			split_in_plans(((CustomScan *) plan)->custom_plans);
			break;
		case T_SubqueryScan:
			split_in_plan(((SubqueryScan *) plan)->subplan);
			break;
		default:
			break;
	}
	split_in_plan(plan->lefttree);
	split_in_plan(plan->righttree);
}

/* A plan that another extension makes without the planner's hook would not be put right, so it gets no such condition. */
static void
adjust_relation_info(PlannerInfo *root, Oid relid, bool inhparent, RelOptInfo *rel)
{
	ListCell *lc;

	next_relation_info(root, relid, inhparent, rel);
	foreach(lc, rel->indexlist)
	{
		IndexOptInfo *index = lfirst_node(IndexOptInfo, lc);

		if (index->amcostestimate != pmb_cost_estimate)
			continue;
		if (met_index != NULL)
			*met_index = true;
		else
			index->relam = pmb_am_oid();
	}
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	bool *outer = met_index;
	bool met = false;
	PlannedStmt *statement;

	PG_TRY();
	{
		met_index = &met;
		statement = next_planner(query, text, options, params);
	}
	PG_FINALLY();
	{
		met_index = outer;
	}
	PG_END_TRY();

	if (met)
	{
		split_in_plan(statement->planTree);
		split_in_plans(statement->subplans);
	}
	return statement;
}

static bool
has_members(const List *conditions)
{
	ListCell *lc;

	foreach(lc, conditions)
	{
		if (IsA(lfirst(lc), OpExpr) && lfirst_node(OpExpr, lc)->opfuncid == PMB_ROW_GOES_ON)
			return true;
	}
	return false;
}

/* The plan may be cached, so a node that has to change is copied. */
static void *
copy_plan_node(PlanState *state, Size size)
{
	state->plan = memcpy(MemoryContextAlloc(state->state->es_query_cxt, size), state->plan, size);
	return state->plan;
}

static bool
restore_in_state(PlanState *state, void *arg)
{
	planstate_tree_walker(state, restore_in_state, arg);
	if (IsA(state, IndexOnlyScanState) && has_members(((IndexOnlyScan *) state->plan)->indexqual))
	{
		IndexOnlyScan *scan = copy_plan_node(state, sizeof(IndexOnlyScan));

		scan->indexqual = scan->recheckqual;
	}

	/* EXPLAIN names a nested loop's parameters only beneath what it knows as the inner side. */
	if (IsA(state, NestLoopState) && innerPlanState(state)->plan != innerPlan(state->plan))
		innerPlan(copy_plan_node(state, sizeof(NestLoop))) = innerPlanState(state)->plan;
	return false;
}

/*
 * Of an index-only scan, EXPLAIN shows the list that has the members, which would
 * read as another condition.  So give it the original, once a query has run.
 */
void
pmb_restore_row_comparisons(QueryDesc *query)
{
	if (query->instrument_options != 0 || query->totaltime != NULL)
		restore_in_state(query->planstate, NULL);
}

/* The same for a query that will not run. */
static void
start_executor(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		restore_in_state(query->planstate, NULL);
}

/* The hook that describes indexes as btrees must have been installed. */
void
pmb_row_comparison_init(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = adjust_relation_info;
	next_planner = planner_hook;
	planner_hook = plan_statement;
	next_executor_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
}
