/*
 * census.c
 *	  Totals over the nodes of a loaded tree.
 */
#include "postgres.h"

#include "cache/buffer.h"
#include "cache/extras.h"
#include "inspect/census.h"
#include "read/leaf_copy.h"

static void
count_leaf(PmbCensus *census, const PmbLeaf *leaf)
{
	census->mirrored += pmb_mirror_page(leaf) != NULL;
	census->pages += 1 + pmb_has_fence_page(leaf->shape.page, leaf->shape.fence_page);
}

/* Counting entries and pages can read leaves and bring nodes back, so it is done only if an open index is given. */
PmbCensus
pmb_take_census(PmbTree *tree, PmbHandle *reader)
{
	PmbTotals totals = pmb_tree_totals(tree);
	PmbCensus census = {.nodes = totals.nodes, .leaves = totals.leaves, .buffered = totals.buffered};

	for (PmbWalk walk = pmb_walk(tree, reader != NULL ? PMB_ALL_NODES : PMB_RESIDENT_NODES, LW_SHARED); pmb_walk_next(&walk);)
	{
		PmbNode *node = walk.node;

		census.resident_nodes++;
		census.hot_nodes += pmb_node_is_hot(node);
		census.buffer_used += pmb_buffer_used(node);
		census.buffer_bytes += pmb_buffer_used(node) + pmb_buffer_room(node);
		for (int i = 0; i < node->nleaves; i++)
		{
			count_leaf(&census, &node->leaves[i]);
			if (reader != NULL)
				census.entries += pmb_leaf_entries(reader, (PmbPlace){node, i});
		}
	}
	return census;
}
