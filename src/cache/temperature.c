/*
 * temperature.c
 *	  The temperature of key ranges, and the memory that hot ones get.
 *
 * Once a second each node's temperature is halved and its uses are added, as
 * in HBTree.  Where the pool is persistent memory, which is slower than DRAM,
 * the leaves of a hot node are mirrored as they are read.  On the page cache a
 * hot node is divided instead, which gives its keys more surrogate buffer and
 * more locks.  A cold node frees its mirrors, and any node its caches when memory
 * is short.  The parts of a cold node join again if their buffers are empty, and
 * the node that this spares is kept for the tree's next split.
 */
#include "postgres.h"

#include "cache/access.h"
#include "cache/extras.h"
#include "cache/resize.h"
#include "cache/temperature.h"
#include "log/bundle.h"

/* HBTree's A: the share of its temperature that a node keeps at each tick. */
#define COOLING 0.5F

/* A node becomes hot at this many times the mean, and cold again at the mean. */
#define HOT_FACTOR 4

/* Below this nothing would be gained, however idle the other nodes. */
#define MIN_HOT 200

#define COLD 50.0F /* the parts of a divided node join below this */

/* A node with fewer leaves is nearly all buffer already. */
#define MIN_DIVISIBLE 16

static void
drop_extras(PmbTree *tree, PmbNode *node, bool only_mirrored)
{
	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		if (!only_mirrored || pmb_mirror_page(leaf) != NULL)
			pmb_drop_extras(tree, leaf);
	}
}

static void
divide(PmbTree *tree, PmbNode *node)
{
	PmbNode *right;

	pmb_node_divide(tree, node, node->nleaves / 2);
	right = pmb_lock_next(node, LW_EXCLUSIVE);
	right->stub.divided = true;

	/* The walk comes to it next, and has cooled it already. */
	right->stub.temperature /= COOLING;
	pmb_unlock(right);
}

/* Join the parts of a divided node, but only with empty buffers, since the worker may not touch the pool here. */
static void
rejoin(PmbTree *tree, PmbNode *node)
{
	PmbNode *right = node->stub.next;

	if (right == NULL || node->nbuffered > 0 || !LWLockConditionalAcquire(&right->stub.lock, LW_EXCLUSIVE))
		return;
	if (right->stub.divided && right->nbuffered == 0 && right->stub.temperature + right->stub.uses < COLD &&
		node->nleaves + right->nleaves < PMB_NODE_LEAVES && !pmb_bundle_is_open(&tree->log, right->bundle))
		pmb_node_absorb_flushed(tree, node, right);
	else
		pmb_unlock(right);
}

/* On a standby, redo alone may change the nodes. */
static void
give_or_take(PmbTree *tree, PmbNode *node, float mean, bool shed)
{
	bool was_hot = node->stub.hot;

	/* After a pause there is no mean to compare with. */
	node->stub.hot = mean > 0 && node->stub.temperature >= Max(MIN_HOT, was_hot ? mean : HOT_FACTOR * mean) &&
					 !PMB_WITHOUT(PMB_HOT_RANGES);
	if (shed)
		drop_extras(tree, node, false);
	else if (was_hot && !node->stub.hot)
		drop_extras(tree, node, true);

	if (tree->standby || tree->is_pmem || PMB_WITHOUT(PMB_HOT_DIVISION))
		return;
	if (node->stub.hot && node->nleaves >= MIN_DIVISIBLE && node->nbuffered > 0 && pmb_region_has_spare())
		divide(tree, node);
	else if (node->stub.temperature < COLD)
		rejoin(tree, node);
}

/* For the worker, once a second.  It leaves alone a tree that has cooled off. */
void
pmb_temperature_tick(PmbTree *tree)
{
	bool shed = tree->heat.has_extras && pmb_region_is_tight();
	double total = 0;
	uint32 nnodes = 0;

	if (tree->heat.mean_temperature == 0 && *pmb_tick - tree->registration.last_used > 1 && !shed)
		return;
	if (shed)
		tree->heat.has_extras = false;
	for (PmbWalk walk = pmb_walk(tree, PMB_ALL_NODES, LW_EXCLUSIVE); pmb_walk_next(&walk);)
	{
		PmbNode *node = walk.node;

		node->stub.temperature = COOLING * node->stub.temperature + node->stub.uses;
		node->stub.uses = 0;
		give_or_take(tree, node, tree->heat.mean_temperature, shed);
		total += node->stub.temperature;
		nnodes++;
	}
	tree->heat.mean_temperature = total < 1 ? 0 : total / nnodes;
}
