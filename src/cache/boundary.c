/*
 * boundary.c
 *	  Finding a boundary between leaves again, whatever the comparison function does.
 *
 * An upgrade of libc or ICU can change the order under an index.  A search by key
 * may then go astray, as it does in a btree, but a pass over all leaves must not.
 * So a pass knows its next leaf by its id and the bytes of its fence, and takes a
 * search only as a guess.
 */
#include "postgres.h"

#include "cache/boundary.h"

/* How many nodes from a bookmark's on are tried.  Splits move leaves only to the right. */
#define NEAR_NODES 4

static inline bool
begins_at(PmbPlace place, const PmbBoundary *boundary)
{
	const PmbFence *fence;

	if (pmb_leaf_at(place)->id != boundary->id)
		return false;
	fence = pmb_low_fence(place);
	return fence->size == boundary->fence.fence.size && memcmp(fence, &boundary->fence, fence->size) == 0;
}

/* Each leaf that is tried costs a cache line, so this goes round from a guess. */
static bool
find_in_node(PmbNode *node, const PmbBoundary *boundary, int guess, PmbPlace *place)
{
	for (int i = 0; i < node->nleaves; i++)
	{
		*place = (PmbPlace){node, (guess + i) % node->nleaves};
		if (begins_at(*place, boundary))
			return true;
	}
	return false;
}

static bool
lock_near(PmbHandle *handle, const PmbBoundary *boundary, const PmbBookmark *near, LWLockMode mode, PmbPlace *place)
{
	PmbNode *node = pmb_lock_marked_node(handle, near, mode);

	for (int tries = NEAR_NODES; node != NULL && !find_in_node(node, boundary, tries == NEAR_NODES ? near->position : 0, place);)
	{
		PmbNode *next = --tries > 0 ? pmb_lock_next(node, mode) : NULL;

		pmb_unlock(node);
		node = next;
	}
	return node != NULL;
}

static bool
lock_anywhere(PmbHandle *handle, const PmbBoundary *boundary, LWLockMode mode, PmbPlace *place)
{
	for (PmbWalk walk = pmb_walk(handle->tree, PMB_ALL_NODES, mode); pmb_walk_next(&walk);)
	{
		if (find_in_node(walk.node, boundary, 0, place))
			return true;
	}
	return false;
}

/* Does a search that has missed a boundary show that it is gone? */
static bool
miss_is_proof(const PmbHandle *handle, const PmbBookmark *near)
{
	/* VACUUM merges only after it has found the fences in order.  But a standby may sort otherwise. */
	return pmb_is_ordered_by_bytes(handle->desc) ||
		   (pmb_is_current(handle, near) && !handle->tree->standby && handle->tree->chain.last_merge > near->stamp);
}

/*
 * Lock the leaf that begins at a boundary.  The bookmark is of that leaf, or of
 * the one before.  Returns false, holding nothing, if a merge has removed the
 * boundary; a search for its fence can then be trusted.
 */
bool
pmb_lock_boundary(PmbHandle *handle, const PmbBoundary *boundary, const PmbBookmark *near, LWLockMode mode,
				  PmbPlace *place)
{
	PmbProbeSpace space;
	PmbProbe probe;

	if (lock_near(handle, boundary, near, mode, place))
		return true;

	pmb_probe_from_fence(handle->desc, &boundary->fence.fence, &space, &probe);
	*place = pmb_lock_by_key(handle, &probe, false, mode);
	if (begins_at(*place, boundary))
		return true;
	pmb_unlock(place->node);

	if (miss_is_proof(handle, near))
		return false;
	if (lock_anywhere(handle, boundary, mode, place))
		return true;
	if (!pmb_fences_are_in_order(handle))
		pmb_corrupt(&handle->storage, "Its keys are out of order, perhaps because a collation has changed.");
	return false;
}

/* Does today's comparison function order the fences as they lie?  The caller holds no node. */
bool
pmb_fences_are_in_order(PmbHandle *handle)
{
	if (pmb_is_ordered_by_bytes(handle->desc))
		return true;
	for (PmbWalk walk = pmb_walk(handle->tree, PMB_ALL_NODES, LW_SHARED); pmb_walk_next(&walk);)
	{
		for (PmbPlace place = {walk.node, 0}; place.position < walk.node->nleaves; place.position++)
		{
			if (!pmb_fence_precedes(handle->desc, pmb_low_fence(place), pmb_high_fence(place.node, place.position)))
			{
				pmb_unlock(walk.node);
				return false;
			}
		}
	}
	return true;
}
