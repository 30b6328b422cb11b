/*
 * dispatch.c
 *	  The one function for each of core's hooks on objects, statements and transactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/utility.h"

#include "am/identify.h"
#include "hooks/hooks.h"
#include "hooks/key_parameter.h"
#include "hooks/keys.h"
#include "hooks/obstacles.h"
#include "hooks/relpages.h"
#include "switch/command.h"
#include "write/bundling.h"

#if PMB_PRE18
#include "hooks/pre18/pre18.h"
#define process_keys pmb_pre18_keys_process_utility
#else
#define process_keys pmb_keys_process_utility
#endif

static object_access_hook_type next_object_access;
static ProcessUtility_hook_type next_process_utility;
static ExecutorFinish_hook_type next_executor_finish;
static bool preloaded;

static void
at_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	bool is_relation = catalog == RelationRelationId && column == 0;

	if (next_object_access != NULL)
		next_object_access(access, catalog, object, column, arg);

	/* Also without preloading, so that a move is refused and does not lose the pool. */
	if (is_relation && access == OAT_POST_ALTER && pmb_is_index_oid(object))
	{
		pmb_key_parameter_after_alter(object);
		pmb_files_after_alter(object);
	}
	if (is_relation && access == OAT_POST_CREATE)
		pmb_definition_after_create(object);
	if (!preloaded)
		return;

	if (is_relation && access == OAT_DROP)
		pmb_files_before_drop(object, ((ObjectAccessDrop *) arg)->dropflags);
	else if (is_relation && access == OAT_POST_CREATE && ((ObjectAccessPostCreate *) arg)->is_internal)
	{
		pmb_keys_after_internal_create(object);
		pmb_cluster_after_internal_create(object);
	}
	else if (catalog == DatabaseRelationId && access == OAT_POST_ALTER)
		pmb_database_after_alter(object);
	else if (catalog == DatabaseRelationId && access == OAT_DROP)
		pmb_database_before_drop(object);
#if PMB_PRE18
	pmb_pre18_object_access(access, catalog, object, column, arg);
#endif
}

/*
 * Might a command drop or copy files, so that bundles must be written first?  What
 * the others run comes through the hook again.  A commit writes bundles anyway,
 * and a rollback must not risk an error.
 */
static bool
may_touch_files(NodeTag kind)
{
	switch (kind)
	{
		case T_CallStmt:
		case T_ClosePortalStmt:
		case T_ConstraintsSetStmt:
		case T_CopyStmt:
		case T_DeallocateStmt:
		case T_DeclareCursorStmt:
		case T_DoStmt:
		case T_ExecuteStmt:
		case T_FetchStmt:
		case T_LockStmt:
		case T_NotifyStmt:
		case T_PrepareStmt:
		case T_TransactionStmt:
		case T_VariableSetStmt:
		case T_VariableShowStmt:
			return false;
		default:
			return true;
	}
}

static void
run_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
			ParamListInfo params, QueryEnvironment *environment, DestReceiver *receiver,
			QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	NodeTag kind = nodeTag(statement);

	if (may_touch_files(kind))
		pmb_bundling_finish();
	pmb_cluster_before_statement(statement);
	pmb_move_before_statement(statement);
	if (pmb_is_switch(statement))
		pmb_run_switch((ReindexStmt *) statement, text, context == PROCESS_UTILITY_TOPLEVEL, pmb_find_obstacle);
	else if (pmb_keys_handle(kind))
		process_keys(next_process_utility, planned, text, read_only_tree, context, params, environment, receiver, completion);
	else if (kind == T_VacuumStmt)
		pmb_vacuum_process_utility(next_process_utility, planned, text, read_only_tree, context, params, environment, receiver, completion);
	else
		next_process_utility(planned, text, read_only_tree, context, params, environment, receiver, completion);
	pmb_cluster_end();
#if PMB_PRE18
	if (kind != T_TransactionStmt && context != PROCESS_UTILITY_SUBCOMMAND)
		pmb_pre18_after_statement(statement);
#endif
	if (kind == T_CreatedbStmt)
		pmb_database_after_create((CreatedbStmt *) statement);
	if (kind == T_CopyStmt)
		pmb_bundling_after_statement();
}

static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *receiver,
				QueryCompletion *completion)
{
	bool was_watching;

	if (context == PROCESS_UTILITY_SUBCOMMAND || !pmb_may_set_relpages(nodeTag(planned->utilityStmt)))
	{
		run_utility(planned, text, read_only_tree, context, params, environment, receiver, completion);
		return;
	}
	was_watching = pmb_relpages_watch(true);
	PG_TRY();
	{
		run_utility(planned, text, read_only_tree, context, params, environment, receiver, completion);
		pmb_relpages_correct();
	}
	PG_FINALLY();
	{
		pmb_relpages_watch(was_watching);
	}
	PG_END_TRY();
}

/* aminsertcleanup would do, but PostgreSQL 15 and 16 lack it. */
static void
finish_executor(QueryDesc *query)
{
	next_executor_finish(query);
#if PMB_PRE18
	pmb_restore_row_comparisons(query);
#endif

	/* An insert may run a SELECT for each row, which need not cut its bundles short. */
	if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
		pmb_bundling_after_statement();
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			pmb_relpages_correct();
			pmb_bundling_before_commit();
			pmb_files_before_commit();
			pmb_database_before_commit();

			/* A prepared transaction may go either way, and is not heard of again. */
			if (event == XACT_EVENT_PRE_PREPARE)
				pmb_files_at_abort(TopSubTransactionId);
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
			pmb_visit_end_all();
			pmb_bundling_after_transaction();
			pmb_files_at_abort(TopSubTransactionId);
			pmb_database_at_abort();
			pmb_cluster_end();
			pmb_handle_close_stale();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			pmb_files_after_commit();
			pmb_bundling_after_transaction();
			pmb_handle_close_stale();
			break;
		default:
			break;
	}
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	pmb_visit_abort_subtransaction();
	pmb_bundling_abandon(self);
	pmb_files_at_abort(self);
	pmb_cluster_end();
}

/* Install the hooks.  A library that is not preloaded needs only the first. */
void
pmb_hooks_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = at_object_access;
#if PMB_PRE18
	pmb_pre18_obstacles_init();
#endif
	preloaded = process_shared_preload_libraries_in_progress;
	if (!preloaded)
		return;

	next_process_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_executor_finish = ExecutorFinish_hook != NULL ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_executor;
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	pmb_planner_hooks_init();
	pmb_relpages_init();
#if PMB_PRE18
	pmb_pre18_init();
#endif
}
