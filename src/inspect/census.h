/*
 * census.h
 *	  Totals over the nodes of a loaded tree.
 */
#ifndef PMB_INSPECT_CENSUS_H
#define PMB_INSPECT_CENSUS_H

#include "cache/handle.h"

typedef struct PmbCensus
{
	int64 nodes;
	int64 resident_nodes;
	int64 hot_nodes;
	int64 leaves;
	int64 mirrored;
	int64 pages; /* of leaves and long fences */
	int64 entries;
	int64 buffered;
	int64 buffer_bytes;
	int64 buffer_used;
} PmbCensus;

extern PmbCensus pmb_take_census(PmbTree *tree, PmbHandle *reader);

#endif /* PMB_INSPECT_CENSUS_H */
