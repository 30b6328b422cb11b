/*
 * hooks.h
 *	  Hooks that let pmbtree do what core reserves for btree, or has no callback for.
 */
#ifndef PMB_HOOKS_HOOKS_H
#define PMB_HOOKS_HOOKS_H

#include "base/compat.h"

extern void pmb_planner_hooks_init(void);
extern void pmb_statement_hooks_init(void);
extern void pmb_upsert_hook_init(void);
extern void pmb_replident_hook_init(void);

#endif /* PMB_HOOKS_HOOKS_H */
