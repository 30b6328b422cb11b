/*
 * walk.h
 *	  A walk for reading every leaf, which holds no node while it waits for the disk.
 */
#ifndef PMB_INSPECT_WALK_H
#define PMB_INSPECT_WALK_H

#include "cache/access.h"

typedef struct PmbLeafWalk
{
	PmbHandle *handle;
	PmbWalk nodes;
	int first;		 /* the node's leaves before this one have been met */
	bool was_merged; /* with those before it during a wait, so that the node may not begin where the last one ended */
} PmbLeafWalk;

extern bool pmb_leaf_walk_next(PmbLeafWalk *walk);

/* Use as pmb_walk. */
static inline PmbLeafWalk
pmb_leaf_walk(PmbHandle *handle)
{
	return (PmbLeafWalk){handle, pmb_walk(handle->tree, PMB_ALL_NODES, LW_SHARED)};
}

#endif /* PMB_INSPECT_WALK_H */
