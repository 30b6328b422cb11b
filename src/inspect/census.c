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
	census->leaves++;
	census->mirrored += pmb_mirror_page(leaf) != NULL;
	census->pages += 1 + pmb_has_fence_page(leaf->shape.page, leaf->shape.fence_page);
}

/* Counting entries can read leaves, so it is done only if an open index is given. */
PmbCensus
pmb_take_census(PmbTree *tree, PmbHandle *reader)
{
	PmbCensus census = {0};

	for (PmbWalk walk = pmb_walk(tree, PMB_ALL_NODES, LW_SHARED); pmb_walk_next(&walk);)
	{
		PmbNode *node = walk.node;

		census.nodes++;
		census.hot_nodes += pmb_node_is_hot(node);
		census.buffered += node->nbuffered;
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
