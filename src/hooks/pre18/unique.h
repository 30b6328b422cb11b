/*
 * unique.h
 *	  The roles that core gives to no unique index but a btree before PostgreSQL 18.
 */
#ifndef PMB_HOOKS_PRE18_UNIQUE_H
#define PMB_HOOKS_PRE18_UNIQUE_H

#include "hooks/obstacles.h"

extern const PmbObstacle *pmb_find_btree_role(Relation table, Relation index);
extern void pmb_check_hypertable_index(Oid relid);
extern bool pmb_explain_btree_role(ErrorData *error);

#endif /* PMB_HOOKS_PRE18_UNIQUE_H */
