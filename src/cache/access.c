/*
 * access.c
 *	  Reaching nodes without comparing keys.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cache/access.h"
#include "cache/evict.h"
#include "cache/leaf_map.h"

#define POLL_US 100

/* Any stub that a tree has now will do. */
#define ANY_STAMP PG_UINT64_MAX

/*
 * Wait for the lock of a stub that may have gone to another tree.  A comparison
 * function that searches an index does so under a node of the outer tree, which
 * the stub may have become, or whose lock its holder may want.  So such a search
 * waits only for as long as the stub is its own tree's, and else returns false.
 */
bool
pmb_await_stub(PmbNode *node, const PmbTree *tree, LWLockMode mode)
{
	if (!pmb_visit_is_nested())
	{
		pmb_lock_stub(node, mode);
		return true;
	}
	while (node->latch.tree == tree)
	{
		if (LWLockConditionalAcquire(&node->latch.lock, mode))
			return true;
		pg_usleep(POLL_US);
	}
	return false;
}

/* See that a locked stub's lock is exclusive.  Returns false, holding nothing, if it is by then newer than a stamp. */
static bool
relock(PmbNode *node, uint64 stamp)
{
	PmbTree *tree = node->latch.tree;

	if (pmb_is_write_locked(node))
		return true;
	pmb_unlock(node);
	return pmb_lock_if_lasted(node, tree, stamp, LW_EXCLUSIVE);
}

/* Bring back the first node of a locked stub.  Unless its lock is exclusive, the caller holds the node on its left. */
void
pmb_make_resident(PmbNode *node)
{
	if (!relock(node, ANY_STAMP))
		elog(ERROR, "node of a pmbtree index was freed while its neighbour was locked");
	while (node->stub.level > 0)
		pmb_span_open(node, false);
	if (node->leaves == NULL)
		pmb_node_fetch(node);
}

/* pmb_make_resident, for a caller that holds no other node.  Returns false as relock does. */
bool
pmb_make_resident_if_lasted(PmbNode *node, uint64 stamp)
{
	if (!relock(node, stamp))
		return false;
	pmb_make_resident(node);
	return true;
}

/* Lock exclusively the leaf of a standby's tree that has an id.  Returns false if none has.  The caller holds no node. */
bool
pmb_lock_by_id(PmbTree *tree, uint32 id, PmbPlace *place)
{
	PmbNode *node;

	Assert(pmb_is_inside(tree) && tree->standby);
	while ((node = pmb_leaf_map_stub(tree, id)) != NULL)
	{
		if (!pmb_lock_if_lasted(node, tree, ANY_STAMP, LW_EXCLUSIVE))
			continue;
		if (node->stub.level > 0)
			pmb_span_open(node, false);
		else
		{
			if (node->leaves == NULL)
				pmb_node_fetch(node);
			for (*place = (PmbPlace){node, 0}; place->position < node->nleaves; place->position++)
			{
				if (node->leaves[place->position].id == id)
					return true;
			}
		}
		pmb_unlock(node);
	}
	return false;
}

/* Lock the last node of a stub that a tree had at a stamp.  Returns NULL if it is gone. */
static PmbNode *
lock_last_of(PmbNode *node, PmbTree *tree, uint64 stamp, LWLockMode mode)
{
	if (!pmb_lock_if_lasted(node, tree, stamp, mode) || (node->leaves == NULL && !relock(node, stamp)))
		return NULL;
	while (node->stub.level > 0)
		node = pmb_span_open(node, true);
	if (node->leaves == NULL)
		pmb_node_fetch(node);
	return node;
}

/*
 * Move to the leaf on the left, which must exist.  Returns false, holding
 * nothing, if the neighbouring node changed while neither was locked.
 */
bool
pmb_step_left(PmbPlace *place, LWLockMode mode)
{
	PmbTree *tree = place->node->latch.tree;
	PmbNode *prev = place->node->stub.prev;
	uint32 id = pmb_leaf_at(*place)->id;
	uint64 born;

	Assert(pmb_leaf_at(*place)->fence->natts > 0);
	if (place->position-- > 0)
		return true;

	/* It cannot die while this node points back at it. */
	born = prev->stub.born;
	pmb_unlock(place->node);
	prev = lock_last_of(prev, tree, born, mode);
	if (prev == NULL)
		return false;
	if (prev->leaves[prev->nleaves - 1].shape.next != id)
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

/* A walk always holds a lock, which would hold off a cancel, a recovery conflict or a barrier to its end. */
static void
allow_cancel(PmbWalk *walk)
{
	PmbNode *node = walk->node;
	uint64 resized = node->latch.resized;

	pmb_unlock(node);
	CHECK_FOR_INTERRUPTS();
	if (!pmb_lock_if_lasted(node, walk->tree, resized, LW_EXCLUSIVE))
		elog(ERROR, "walk over a pmbtree index lost its place during an interrupt");
}

/* Make a locked stub a node of the walk's scope, if it has one first. */
static bool
take_into_scope(const PmbWalk *walk, PmbNode *node)
{
	if (walk->scope == PMB_RESIDENT_NODES)
		return node->leaves != NULL;
	if (walk->scope == PMB_ALL_NODES)
	{
		if (node->leaves == NULL)
			pmb_make_resident(node);
		return true;
	}

	Assert(pmb_is_write_locked(node));
	while (node->stub.level > 0 && (node->stub.flags & PMB_STUB_WARM))
		pmb_span_open(node, false);
	if (!(node->stub.flags & PMB_STUB_WARM))
		return false;
	pmb_make_resident(node);
	return true;
}

/* Go to the walk's next node, locking it before unlocking this one.  Returns false, holding none, at the end. */
bool
pmb_walk_next(PmbWalk *walk)
{
	bool in_scope;

	do
	{
		PmbNode *left = walk->node;

		walk->node = left != NULL ? left->stub.next : walk->tree->chain.first;
		if (walk->node != NULL)
			pmb_lock_stub(walk->node, walk->mode);

		/* The first stub of a chain never dies, and another not while the one on its left is held. */
		in_scope = walk->node != NULL && take_into_scope(walk, walk->node);
		if (left != NULL)
			pmb_unlock(left);
		if (walk->node == NULL)
			return false;
		if (unlikely(InterruptPending) && InterruptHoldoffCount == 1)
		{
			allow_cancel(walk);
			in_scope = take_into_scope(walk, walk->node);
		}
	} while (!in_scope);
	return true;
}

/* Count all that a tree has, without bringing any of it back. */
PmbTotals
pmb_tree_totals(PmbTree *tree)
{
	PmbTotals sum = {0};
	PmbNode *node = tree->chain.first;

	pmb_lock_stub(node, LW_SHARED);
	while (node != NULL)
	{
		PmbNode *next = node->stub.next;

		pmb_totals_add(&sum, pmb_stub_totals(node));
		if (next != NULL)
			pmb_lock_stub(next, LW_SHARED);
		pmb_unlock(node);
		node = next;
	}
	return sum;
}

static int
compare_addresses(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t) * (PmbNode *const *) left;
	uintptr_t b = (uintptr_t) * (PmbNode *const *) right;

	return (a > b) - (a < b);
}

/*
 * List the nodes with cells of a version, without a walk.  Splits and spans can
 * move cells to nodes that it lacks, so only an empty list shows that there are
 * none.  Stubs are mostly made in key order, which that of the pool follows.
 */
PmbWaiting
pmb_list_waiting(PmbTree *tree, uint64 version)
{
	PmbWaiting waiting = {tree, version};

	Assert(pmb_is_inside(tree));
	waiting.n = pmb_stubs_listed(tree, PMB_WAITING, version, &waiting.stubs);
	qsort(waiting.stubs, waiting.n, sizeof(PmbNode *), compare_addresses);
	return waiting;
}

static inline bool
is_waiting(const PmbWaiting *waiting, const PmbNode *node)
{
	return node->stub.oldest != 0 && node->stub.oldest <= waiting->version;
}

/* Lock a node of such a list, or for a span the first that has such cells.  Returns NULL if it has none any more. */
PmbNode *
pmb_lock_waiting(const PmbWaiting *waiting, int i, LWLockMode mode)
{
	PmbNode *node = waiting->stubs[i];

	if (!pmb_lock_if_lasted(node, waiting->tree, ANY_STAMP, mode) || (node->leaves == NULL && !relock(node, ANY_STAMP)))
		return NULL;
	while (is_waiting(waiting, node) && node->stub.level > 0)
	{
		pmb_span_open(node, false);
		for (int left = PMB_SPAN_STUBS; --left > 0 && !is_waiting(waiting, node) && node->stub.next != NULL;)
		{
			PmbNode *next = node->stub.next;

			pmb_lock_stub(next, LW_EXCLUSIVE);
			pmb_unlock(node);
			node = next;
		}
	}
	if (!is_waiting(waiting, node))
	{
		pmb_unlock(node);
		return NULL;
	}
	if (node->leaves == NULL)
		pmb_node_fetch(node);
	return node;
}
