/*
 * leaf.h
 *	  How often the btree leaf of a row is written.
 */
#ifndef PMB_ADVISOR_LEAF_H
#define PMB_ADVISOR_LEAF_H

#include "access/itup.h"

#include "advisor/timeline.h"

typedef struct PmbLeafUse
{
	double gap;		 /* the table takes this many rows for each that the leaf does */
	double burst;	 /* the leaf takes this many at a time */
	int image_bytes; /* of WAL, for the leaf's first change after a checkpoint */
} PmbLeafUse;

extern PmbLeafUse pmb_leaf_use(PmbTimeline *timeline, Relation btree, const PmbRow *row, IndexTuple entry);

#endif /* PMB_ADVISOR_LEAF_H */
