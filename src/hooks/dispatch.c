/*
 * dispatch.c
 *	  Writing a statement's bundles when it ends.
 *
 * aminsertcleanup would do, but PostgreSQL 15 and 16 lack it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "tcop/utility.h"

#include "cache/bundling.h"
#include "hooks/hooks.h"

static ExecutorFinish_hook_type prev_executor_finish_hook;
static ProcessUtility_hook_type prev_process_utility_hook;

static void
finish_executor(QueryDesc *query)
{
	if (prev_executor_finish_hook)
		prev_executor_finish_hook(query);
	else
		standard_ExecutorFinish(query);

	/* An insert may run a SELECT for each row, which need not cut its bundles short. */
	if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
		pmb_bundling_finish();
}

/* COPY ends here.  And a command that an insert's trigger runs may drop or copy files. */
static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *receiver,
				QueryCompletion *completion)
{
	ProcessUtility_hook_type next = prev_process_utility_hook ? prev_process_utility_hook : standard_ProcessUtility;

	/* A commit writes the bundles anyway, and a rollback must not risk an error. */
	bool writes = !IsA(planned->utilityStmt, TransactionStmt);

	if (writes)
		pmb_bundling_finish();
	next(planned, text, read_only_tree, context, params, environment, receiver, completion);
	if (writes)
		pmb_bundling_finish();
}

void
pmb_statement_hooks_init(void)
{
	prev_executor_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = finish_executor;
	prev_process_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
