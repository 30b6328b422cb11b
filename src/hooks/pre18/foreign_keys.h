/*
 * foreign_keys.h
 *	  Lets a foreign key find its btree beside a unique pmbtree on the same columns.
 */
#ifndef PMB_HOOKS_PRE18_FOREIGN_KEYS_H
#define PMB_HOOKS_PRE18_FOREIGN_KEYS_H

#include "nodes/pg_list.h"

extern void pmb_foreign_keys_init(void);
extern List *pmb_referenced_tables(List *constraints, List *retyped_columns);
extern void pmb_watch_referenced_tables(List *tables);
extern void pmb_reorder_referenced_tables(void);

#endif /* PMB_HOOKS_PRE18_FOREIGN_KEYS_H */
