/*
 * upsert.c
 *	  INSERT ... ON CONFLICT before PostgreSQL 18.
 *
 * When such a statement opens a table's indexes, core looks up the equality
 * operators of each unique one, and fails if it is not a btree.  It opens them
 * at the first row and only if they are not open yet, so we get there first.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "hooks/pre18/pre18.h"
#include "hooks/pre18/routing.h"

static ExecutorStart_hook_type prev_executor_start_hook;

static void
set_unique_operators(Relation index, IndexInfo *info)
{
	int ncolumns = IndexRelationGetNumberOfKeyAttributes(index);

	info->ii_UniqueOps = palloc(ncolumns * sizeof(Oid));
	info->ii_UniqueProcs = palloc(ncolumns * sizeof(Oid));
	info->ii_UniqueStrats = palloc(ncolumns * sizeof(uint16));

	for (int i = 0; i < ncolumns; i++)
	{
		Oid family = index->rd_opfamily[i];
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(family, type, type,
										 BTEqualStrategyNumber);

		if (!OidIsValid(equals))
			elog(ERROR, "missing operator %d(%u,%u) in opfamily %u",
				 BTEqualStrategyNumber, type, type, family);
		info->ii_UniqueOps[i] = equals;
		info->ii_UniqueProcs[i] = get_opcode(equals);
		info->ii_UniqueStrats[i] = BTEqualStrategyNumber;
	}
}

/* Does the work that the first row would, so nothing is done twice. */
static void
open_indexes(ResultRelInfo *target)
{
	if (target->ri_IndexRelationDescs != NULL)
		return;

	ExecOpenIndices(target, false);
	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		Relation index = target->ri_IndexRelationDescs[i];
		IndexInfo *info = target->ri_IndexRelationInfo[i];

		if (pmb_is_unique_index(index))
			set_unique_operators(index, info);
		else if (info->ii_Unique)
			BuildSpeculativeIndexInfo(index, info);
	}
}

static void
prepare_if_upsert(PlanState *node)
{
	ModifyTableState *upsert = (ModifyTableState *) node;
	MemoryContext caller;

	if (!IsA(node, ModifyTableState) ||
		((ModifyTable *) node->plan)->onConflictAction == ONCONFLICT_NONE ||
		!OidIsValid(pmb_am_oid()))
		return;

	caller = MemoryContextSwitchTo(node->state->es_query_cxt);
	if (upsert->mt_partition_tuple_routing != NULL)
		pmb_prepare_routed_upsert(upsert);
	else
		open_indexes(upsert->resultRelInfo);
	MemoryContextSwitchTo(caller);
}

static void
start_executor(QueryDesc *query, int eflags)
{
	ListCell *lc;

	if (prev_executor_start_hook)
		prev_executor_start_hook(query, eflags);
	else
		standard_ExecutorStart(query, eflags);

	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	prepare_if_upsert(query->planstate);

	/* Those in WITH.  A statement added by a rule is listed here too. */
	foreach(lc, query->estate->es_auxmodifytables)
	{
		if (lfirst(lc) != query->planstate)
			prepare_if_upsert(lfirst(lc));
	}
}

void
pmb_upsert_hook_init(void)
{
	pmb_routing_init();
	prev_executor_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
