/*
 * pre18.h
 *	  What only servers before PostgreSQL 18 need.
 *
 * This folder is not compiled for 18.  When 17 is no longer supported, delete it
 * with the lines that PMB_PRE18 guards.
 */
#ifndef PMB_HOOKS_PRE18_PRE18_H
#define PMB_HOOKS_PRE18_PRE18_H

#include "catalog/objectaccess.h"
#include "executor/execdesc.h"
#include "tcop/utility.h"

#include "base/compat.h"

/* pre18.c: all that dispatch.c calls */
extern void pmb_pre18_obstacles_init(void);
extern void pmb_pre18_init(void);
extern void pmb_pre18_keys_process_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text,
										   bool read_only_tree, ProcessUtilityContext context, ParamListInfo params,
										   QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion);
extern void pmb_pre18_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg);
extern void pmb_pre18_after_statement(Node *statement);

/* build.c */
extern void pmb_pre18_build_init(void);

/* later_lists.c */
extern void pmb_later_lists_init(void);

/* row_comparison.c */
extern void pmb_row_comparison_init(void);
extern void pmb_restore_row_comparisons(QueryDesc *query);

/* upsert.c */
extern void pmb_upsert_hook_init(void);

#endif /* PMB_HOOKS_PRE18_PRE18_H */
