/*
 * foreign_keys.h
 *	  Lets a foreign key find its btree beside a unique pmbtree on the same columns.
 */
#ifndef PMB_HOOKS_PRE18_FOREIGN_KEYS_H
#define PMB_HOOKS_PRE18_FOREIGN_KEYS_H

#include "nodes/pg_list.h"

extern void pmb_foreign_keys_init(void);
extern List *pmb_foreign_keys_watched(void);
extern void pmb_foreign_keys_begin(Node *statement);
extern void pmb_foreign_keys_end(List *outer);

#endif /* PMB_HOOKS_PRE18_FOREIGN_KEYS_H */
