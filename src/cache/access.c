/*
 * access.c
 *	  Reaching nodes without comparing keys.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cache/access.h"
#include "cache/leaf_map.h"

/* Lock the leaf that has an id.  Returns false if none has.  The caller holds no node. */
bool
pmb_lock_by_id(PmbTree *tree, uint32 id, LWLockMode mode, PmbPlace *place)
{
	Assert(pmb_is_inside(tree));
	while ((place->node = pmb_leaf_map_node(tree, id)) != NULL)
	{
		const PmbNode *node = place->node;

		LWLockAcquire(&place->node->stub.lock, mode);
		for (place->position = 0; node->stub.born != PMB_DEAD_NODE && place->position < node->nleaves; place->position++)
		{
			if (node->leaves[place->position].id == id)
				return true;
		}
		pmb_unlock(place->node);
	}
	return false;
}

/*
 * Move to the leaf on the left, which must exist.  Returns false, holding
 * nothing, if the neighbouring node changed while neither was locked.
 */
bool
pmb_step_left(PmbPlace *place, LWLockMode mode)
{
	PmbNode *prev = place->node->stub.prev;
	uint32 id = pmb_leaf_at(*place)->id;
	uint64 born;

	Assert(pmb_leaf_at(*place)->fence->natts > 0);
	if (place->position-- > 0)
		return true;

	/* It cannot die while this node points back at it. */
	born = prev->stub.born;
	pmb_unlock(place->node);
	LWLockAcquire(&prev->stub.lock, mode);
	if (prev->stub.born != born || prev->leaves[prev->nleaves - 1].shape.next != id)
	{
		pmb_unlock(prev);
		return false;
	}
	*place = (PmbPlace){prev, prev->nleaves - 1};
	return true;
}

/* Move to the leaf on the right, which must exist. */
void
pmb_step_right(PmbPlace *place, LWLockMode mode)
{
	PmbNode *node = place->node;

	Assert(pmb_high_fence(node, place->position) != NULL);
	if (++place->position < node->nleaves)
		return;
	*place = (PmbPlace){pmb_lock_next(node, mode), 0};
	pmb_unlock(node);
}

/* A walk always holds a lock, which would hold off a cancel to its end. */
static void
allow_cancel(PmbWalk *walk)
{
	PmbNode *node = walk->node;
	uint64 born = node->stub.born;

	pmb_unlock(node);
	CHECK_FOR_INTERRUPTS();
	LWLockAcquire(&node->stub.lock, walk->mode);
	if (node->stub.born != born)
		elog(ERROR, "walk over a pmbtree index lost its place during an interrupt");
}

/* Go to the walk's next node, locking it before unlocking this one.  Returns false, holding none, at the end. */
bool
pmb_walk_next(PmbWalk *walk)
{
	do
	{
		PmbNode *node = walk->node;

		if (node == NULL)
		{
			walk->node = walk->tree->chain.first;
			LWLockAcquire(&walk->node->stub.lock, walk->mode);
		}
		else
		{
			walk->node = pmb_lock_next(node, walk->mode);
			pmb_unlock(node);
			if (walk->node == NULL)
				return false;
		}
		if (unlikely(QueryCancelPending || ProcDiePending) && InterruptHoldoffCount == 1)
			allow_cancel(walk);
	} while (walk->scope == PMB_NODES_WITH_CELLS && walk->node->nbuffered == 0);
	return true;
}
