/*
 * walk.c
 *	  A walk for reading every leaf, which holds no node while it waits for the disk.
 */
#include "postgres.h"

#include "pgstat.h"

#include "cache/absent.h"
#include "cache/boundary.h"
#include "inspect/walk.h"

/* Unlock the walk's node, wait for its absent leaves, and lock the node that now has its lowest key. */
static void
wait_for_leaves(PmbLeafWalk *walk)
{
	PmbHandle *handle = walk->handle;
	PmbPlace place = {walk->nodes.node, 0};
	PmbBookmark near = pmb_bookmark(handle, place);
	PmbBoundary start;

	pmb_boundary_set(&start, pmb_leaf_at(place)->id, pmb_low_fence(place));
	pmb_unlock(place.node);
	for (int n = pmb_await_absent(handle); n > 0; n--)
		pgstat_count_buffer_read(handle->storage.rel);

	walk->was_merged = !pmb_lock_boundary(handle, &start, &near, LW_SHARED, &place);
	if (walk->was_merged)
	{
		PmbProbeSpace space;
		PmbProbe probe;

		pmb_probe_from_fence(handle->desc, &start.fence.fence, &space, &probe);
		place = pmb_lock_by_key(handle, &probe, false, LW_SHARED);
	}
	walk->was_merged |= place.position > 0;
	walk->nodes.node = place.node;
	walk->first = place.position;
}

/* pmb_walk_next, to a node whose leaves are cached. */
bool
pmb_leaf_walk_next(PmbLeafWalk *walk)
{
	walk->first = 0;
	walk->was_merged = false;
	if (!pmb_walk_next(&walk->nodes))
		return false;
	if (pmb_note_absent(walk->handle, walk->nodes.node, PG_UINT64_MAX))
		wait_for_leaves(walk);
	return true;
}
