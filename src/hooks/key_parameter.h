/*
 * key_parameter.h
 *	  Keeping the storage parameter "pmbtree" and an index's method in agreement.
 */
#ifndef PMB_HOOKS_KEY_PARAMETER_H
#define PMB_HOOKS_KEY_PARAMETER_H

#include "nodes/parsenodes.h"

extern Oid pmb_key_of_index(Oid index);
extern void pmb_key_parameter_choose_method(Constraint *key);
extern void pmb_key_parameter_check(const char *method, List *options);
extern void pmb_key_parameter_normalize(List *options);
extern void pmb_key_parameter_record(Oid index, AlterTableStmt *cause);
extern void pmb_key_parameter_after_alter(Oid index);

#endif /* PMB_HOOKS_KEY_PARAMETER_H */
