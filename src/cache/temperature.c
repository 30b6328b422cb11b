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

#include "cache/temperature.h"
#include "log/bundle.h"

/* The paper's A. */
#define COOLING 0.5F

/* A node becomes hot at this many times the mean, and cold again at the mean. */
#define HOT_FACTOR 4

/* Below this nothing would be gained, however idle the other nodes. */
#define MIN_HOT 200

#define COLD 50.0F /* the parts of a divided node join below this */

/* A node with fewer leaves is nearly all buffer already. */
#define MIN_DIVISIBLE 16

static void
drop_caches(PmbTree *tree, PmbNode *node, bool orders_too)
{
	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		if (leaf->order == NULL || !(orders_too || (leaf->flags & PMB_LEAF_MIRRORED)))
			continue;
		pmb_free(&tree->arena, leaf->order);
		leaf->order = NULL;
		leaf->flags &= ~PMB_LEAF_MIRRORED;
	}
}

/* Only with empty buffers, since the worker may not touch the pool here. */
static void
rejoin(PmbTree *tree, PmbNode *node)
{
	PmbNode *right = node->next;

	if (right == NULL || node->nbuffered > 0 || !LWLockConditionalAcquire(&right->lock, LW_EXCLUSIVE))
		return;
	if (right->divided && right->nbuffered == 0 && right->temperature + right->uses < COLD &&
		node->nleaves + right->nleaves < PMB_NODE_LEAVES && !pmb_bundle_is_open(&tree->log, right->bundle))
		pmb_node_absorb(tree, node);
	else
		pmb_unlock(right);
}

/* On a standby, redo alone may change the nodes. */
static void
give_or_take(PmbTree *tree, PmbNode *node, float mean, bool shed)
{
	bool was_hot = node->hot;

	/* After a pause there is no mean to compare with. */
	node->hot = mean > 0 && node->temperature >= Max(MIN_HOT, was_hot ? mean : HOT_FACTOR * mean) &&
				!PMB_WITHOUT(PMB_HOT_RANGES);
	if (shed)
		drop_caches(tree, node, true);
	else if (was_hot && !node->hot)
		drop_caches(tree, node, false);

	if (tree->standby || tree->is_pmem || PMB_WITHOUT(PMB_HOT_DIVISION))
		return;
	if (node->hot && node->nleaves >= MIN_DIVISIBLE && node->nbuffered > 0 && pmb_region_has_spare())
	{
		pmb_node_divide(tree, node, node->nleaves / 2);
		node->next->divided = true;

		/* The walk comes to it next, and has cooled it already. */
		node->next->temperature /= COOLING;
	}
	else if (node->temperature < COLD)
		rejoin(tree, node);
}

/* For the worker, once a second.  It leaves alone a tree that has cooled off. */
void
pmb_temperature_tick(PmbTree *tree)
{
	bool shed = tree->has_caches && pmb_region_is_tight();
	double total = 0;
	uint32 nnodes = 0;

	if (tree->mean_temperature == 0 && *pmb_tick - tree->last_used > 1 && !shed)
		return;
	if (shed)
		tree->has_caches = false;
	for (PmbNode *node = pmb_walk_first(tree, LW_EXCLUSIVE); node != NULL; node = pmb_walk_next(node, LW_EXCLUSIVE))
	{
		node->temperature = COOLING * node->temperature + node->uses;
		node->uses = 0;
		give_or_take(tree, node, tree->mean_temperature, shed);
		total += node->temperature;
		nnodes++;
	}
	tree->mean_temperature = total < 1 ? 0 : total / nnodes;
}

/* Give a leaf, whose node is locked exclusively, a copy in DRAM if there is memory to spare. */
void
pmb_mirror_leaf(PmbHandle *handle, PmbPlace place)
{
	PmbLeaf *leaf = pmb_leaf_at(place);
	char page[PMB_PAGE_SIZE];
	PmbMirror *mirror;

	if (!pmb_wants_mirror(handle, place))
		return;

	/* First, since it can raise an error. */
	memcpy(page, pmb_pool_page(&handle->pool, leaf->shape.page), PMB_PAGE_SIZE);
	mirror = pmb_alloc_cache(handle->tree, sizeof(PmbMirror));
	if (mirror == NULL)
		return;
	memcpy(mirror->page, page, PMB_PAGE_SIZE);
	if (leaf->order != NULL)
		pmb_free(&handle->tree->arena, leaf->order);
	leaf->order = (PmbOrder *) mirror;
	leaf->flags |= PMB_LEAF_MIRRORED;
}
