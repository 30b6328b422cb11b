/*
 * hooks.h
 *	  What dispatch.c calls when core announces an event.
 */
#ifndef PMB_HOOKS_HOOKS_H
#define PMB_HOOKS_HOOKS_H

#include "nodes/parsenodes.h"
#include "tcop/utility.h"

#include "base/compat.h"

/* dispatch.c */
extern void pmb_hooks_init(void);

/* planner.c */
extern void pmb_planner_hooks_init(void);

/* cluster.c */
extern void pmb_cluster_before_statement(const Node *statement);
extern void pmb_cluster_after_internal_create(Oid relid);
extern void pmb_cluster_end(void);

/* parallel_vacuum.c */
extern void pmb_vacuum_process_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text,
									   bool read_only_tree, ProcessUtilityContext context, ParamListInfo params,
									   QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion);

/* definition.c */
extern void pmb_definition_after_create(Oid relid);
extern void pmb_definition_check_equality(Oid type, Oid opclass);

/* files.c */
extern void pmb_files_after_alter(Oid relid);
extern void pmb_files_before_drop(Oid relid, int drop_flags);
extern void pmb_files_before_commit(void);
extern void pmb_files_after_commit(void);
extern void pmb_files_at_abort(SubTransactionId aborted);

/* move.c */
extern void pmb_move_before_statement(Node *statement);

/* database.c */
extern void pmb_database_after_create(const CreatedbStmt *statement);
extern void pmb_database_after_alter(Oid database);
extern void pmb_database_before_drop(Oid database);
extern void pmb_database_before_commit(void);
extern void pmb_database_at_abort(void);

#endif /* PMB_HOOKS_HOOKS_H */
