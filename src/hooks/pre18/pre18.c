/*
 * pre18.c
 *	  The entry points of this folder.
 */
#include "postgres.h"

#include "catalog/pg_class.h"

#include "hooks/keys.h"
#include "hooks/pre18/foreign_keys.h"
#include "hooks/pre18/pre18.h"
#include "hooks/pre18/replident.h"
#include "hooks/pre18/unique.h"

/* Also without preloading, so that the advisor's answers do not depend on it. */
void
pmb_pre18_obstacles_init(void)
{
	pmb_role_obstacle_hook = pmb_find_btree_role;
}

void
pmb_pre18_init(void)
{
	pmb_pre18_build_init();
	pmb_upsert_hook_init();
	pmb_foreign_keys_init();
	pmb_row_comparison_init();
	if (!PMB_CORE_ORDERS_LATER_LISTS)
		pmb_later_lists_init();
}

void
pmb_pre18_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (access == OAT_POST_CREATE && catalog == RelationRelationId && column == 0 &&
		!((ObjectAccessPostCreate *) arg)->is_internal)
		pmb_check_hypertable_index(object);
	pmb_replident_object_access(access, catalog, object, column, arg);
}

/* Takes the place of pmb_keys_process_utility(). */
void
pmb_pre18_keys_process_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text, bool read_only_tree,
							   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
							   DestReceiver *receiver, QueryCompletion *completion)
{
	MemoryContext caller = CurrentMemoryContext;
	List *outer = pmb_foreign_keys_watched();

	PG_TRY();
	{
		pmb_foreign_keys_begin(planned->utilityStmt);
		pmb_keys_process_utility(next, planned, text, read_only_tree, context, params, environment, receiver, completion);
	}
	PG_CATCH();
	{
		pmb_foreign_keys_end(outer);
		pmb_rethrow_explained(caller, pmb_explain_btree_role);
	}
	PG_END_TRY();
	pmb_foreign_keys_end(outer);
}

/* For a whole statement, other than one that controls the transaction. */
void
pmb_pre18_after_statement(Node *statement)
{
	pmb_replident_after_statement(statement);
}
