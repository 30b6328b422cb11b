/*
 * routing.h
 *	  INSERT ... ON CONFLICT into a partitioned table before PostgreSQL 18.
 */
#ifndef PMB_HOOKS_PRE18_ROUTING_H
#define PMB_HOOKS_PRE18_ROUTING_H

#include "nodes/execnodes.h"

extern void pmb_routing_init(void);
extern void pmb_prepare_routed_upsert(ModifyTableState *upsert);

#endif /* PMB_HOOKS_PRE18_ROUTING_H */
