/*
 * keys.h
 *	  PRIMARY KEY and UNIQUE constraints on pmbtree: what dispatch.c calls.
 */
#ifndef PMB_HOOKS_KEYS_H
#define PMB_HOOKS_KEYS_H

#include "tcop/utility.h"

extern void pmb_keys_process_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text,
									 bool read_only_tree, ProcessUtilityContext context, ParamListInfo params,
									 QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion);
extern void pmb_keys_after_internal_create(Oid relid);

/* For what older servers need around that. */
extern List *pmb_added_constraints(Node *statement);
extern Oid pmb_keys_lock_table(Node *statement);
extern void pmb_rethrow_explained(MemoryContext caller, bool (*explain)(ErrorData *error));

/* Whether a statement of this kind must go through pmb_keys_process_utility(). */
static inline bool
pmb_keys_handle(NodeTag kind)
{
	return kind == T_CreateStmt || kind == T_AlterTableStmt || kind == T_IndexStmt;
}

#endif /* PMB_HOOKS_KEYS_H */
