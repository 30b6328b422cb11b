/*
 * relpages.h
 *	  Keeping the pool in pg_class.relpages.
 */
#ifndef PMB_HOOKS_RELPAGES_H
#define PMB_HOOKS_RELPAGES_H

#include "nodes/nodes.h"

extern void pmb_relpages_init(void);
extern bool pmb_relpages_watch(bool on);
extern bool pmb_may_set_relpages(NodeTag kind);
extern void pmb_relpages_correct(void);

#endif /* PMB_HOOKS_RELPAGES_H */
