/*
 * arbiter.h
 *	  ON CONFLICT targets that name an operator class.
 */
#ifndef PMB_HOOKS_ARBITER_H
#define PMB_HOOKS_ARBITER_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* The arbiter indexes for one INSERT of a statement. */
typedef struct PmbArbiters
{
	Bitmapset *epq_params; /* one for each of its paths, which the plan node will have too */
	List *indexes;		   /* OIDs */
} PmbArbiters;

extern PmbArbiters *pmb_choose_arbiters(PlannerInfo *root, List *paths);
extern void pmb_install_arbiters(PlannedStmt *statement, const PmbArbiters *arbiters);

#endif /* PMB_HOOKS_ARBITER_H */
