/*
 * cost.h
 *	  Size and cost estimates for the planner.
 */
#ifndef PMB_AM_COST_H
#define PMB_AM_COST_H

#include "nodes/pathnodes.h"

extern void pmb_estimate_size(IndexOptInfo *index, Oid heapoid);
extern void pmb_cost_estimate(PlannerInfo *root, IndexPath *path,
							  double loop_count, Cost *startup_cost,
							  Cost *total_cost, Selectivity *selectivity,
							  double *correlation, double *pages);

#endif /* PMB_AM_COST_H */
