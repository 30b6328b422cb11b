/*
 * keyset.h
 *	  Index conditions from row comparisons.
 */
#ifndef PMB_AM_KEYSET_H
#define PMB_AM_KEYSET_H

#include "nodes/pathnodes.h"

extern List *pmb_reduce_row_comparisons(PlannerInfo *root, IndexPath *path);

#endif /* PMB_AM_KEYSET_H */
