/*
 * temperature.c
 *	  The memory that hot key ranges get.
 *
 * Each second halves a node's temperature and each use adds one, as in HBTree.
 * Where the pool is persistent memory, which is slower than DRAM, the leaves of a
 * hot node are mirrored as they are read.  On the page cache a hot node is divided
 * instead, which gives its keys more surrogate buffer and more locks.  A cold node
 * frees its mirrors, and its parts join again if their buffers are empty.
 */
#include "postgres.h"

#include "cache/access.h"
#include "cache/extras.h"
#include "cache/heat.h"
#include "cache/resize.h"
#include "cache/temperature.h"
#include "cache/upper.h"
#include "log/bundle.h"

#define COLD 50 /* the parts of a divided node join below this */

/* A node with fewer leaves is nearly all buffer already. */
#define MIN_DIVISIBLE 16

static void
divide(PmbNode *node)
{
	PmbNode *right;

	pmb_node_divide(node, node->nleaves / 2);
	right = pmb_lock_next(node, LW_EXCLUSIVE);
	right->stub.flags |= PMB_STUB_DIVIDED;
	pmb_stub_list(right, PMB_WATCHED);
	pmb_unlock(right);
}

/* The worker may not touch the pool here, so only empty buffers will do. */
static inline bool
is_idle(const PmbNode *node)
{
	return node->leaves != NULL && node->nbuffered == 0 && pmb_node_temperature(node) < COLD;
}

/* Join a part of a divided node to the one on its left, if both are idle.  Unlocks it in any case. */
static void
rejoin(PmbTree *tree, PmbNode *node)
{
	PmbNode *left = node->stub.prev;

	if (!is_idle(node) || pmb_bundle_is_open(&tree->log, node->bundle) || !pmb_try_lock_stub(left))
	{
		pmb_unlock(node);
		return;
	}
	if (is_idle(left) && left->nleaves + node->nleaves < PMB_NODE_LEAVES)
		pmb_node_absorb_flushed(left, node);
	else
	{
		/* One that can never join is a node like any other. */
		if (left->leaves == NULL || left->nleaves + node->nleaves >= PMB_NODE_LEAVES)
			node->stub.flags &= ~PMB_STUB_DIVIDED;
		pmb_unlock(node);
	}
	pmb_unlock(left);
}

/* Unlocks the node.  On a standby, redo alone may move leaves. */
static void
give_or_take(PmbTree *tree, PmbNode *node, uint32 mean)
{
	bool was_hot = pmb_node_is_hot(node);
	bool is_hot = pmb_node_temperature(node) >= Max(PMB_MIN_HOT, (was_hot ? 1 : PMB_HOT_FACTOR) * (uint64) mean) &&
				  !PMB_WITHOUT(PMB_HOT_RANGES);

	node->stub.flags = (node->stub.flags & ~PMB_STUB_HOT) | (is_hot ? PMB_STUB_HOT : 0);
	if (was_hot && !is_hot)
		pmb_node_drop_extras(node, true);

	if (is_hot && !tree->standby && !tree->is_pmem && node->nleaves >= MIN_DIVISIBLE && node->nbuffered > 0 &&
		!PMB_WITHOUT(PMB_HOT_DIVISION) && pmb_region_has_spare())
		divide(node);
	if (!is_hot && (node->stub.flags & PMB_STUB_DIVIDED))
	{
		rejoin(tree, node);
		return;
	}
	if (!is_hot)
		pmb_stub_unlist(node, PMB_WATCHED);
	pmb_unlock(node);
}

/* For the worker, once a second.  It looks only at the nodes that have asked for it. */
void
pmb_temperature_tick(PmbTree *tree)
{
	PmbNode **nodes;
	int n;

	if (tree->chain.lengths[PMB_WATCHED] == 0)
		return;
	tree->heat = (PmbHeat){pmb_upper_mean_temperature(), *pmb_tick};
	n = pmb_stubs_listed(tree, PMB_WATCHED, PG_UINT64_MAX, &nodes);
	for (int i = 0; i < n; i++)
	{
		pmb_lock_stub(nodes[i], LW_EXCLUSIVE);
		if (nodes[i]->latch.tree == tree && (nodes[i]->stub.listed & 1 << PMB_WATCHED))
			give_or_take(tree, nodes[i], tree->heat.mean);
		else
			pmb_unlock(nodes[i]);
	}
	pfree(nodes);
}
