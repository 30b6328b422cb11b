/*
 * retype.h
 *	  Carrying a pmbtree key through ALTER COLUMN TYPE and SET EXPRESSION.
 */
#ifndef PMB_HOOKS_RETYPE_H
#define PMB_HOOKS_RETYPE_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

extern bool pmb_rebuilds_indexes(const AlterTableCmd *command);
extern bool pmb_index_has_column(Relation index, AttrNumber column);
extern List *pmb_retyped_columns(const AlterTableStmt *statement, Oid relid);
extern List *pmb_retype_loosen_keys(List *columns);
extern void pmb_retype_after_create(List *keys, Oid relid);
extern void pmb_retype_check_done(List *keys);

#endif /* PMB_HOOKS_RETYPE_H */
