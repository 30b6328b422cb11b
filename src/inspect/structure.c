/*
 * structure.c
 *	  Checking the loaded tree: its nodes, its leaves and the order of their keys.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cache/buffer.h"
#include "inspect/check.h"
#include "inspect/progress.h"
#include "inspect/walk.h"
#include "write/rewrite.h"

static bool
has_right_fingerprint(const PmbKeyDesc *desc, const PmbEntry *entry)
{
	PmbDatums row;
	PmbKeyBuffer formed;

	pmb_key_decode_row(desc, &entry->key, &row);
	pmb_key_form_match(desc, row.values, row.isnull, &formed);
	return formed.fingerprint == entry->fingerprint && formed.match_len <= entry->key.len &&
		   memcmp(formed.data, entry->key.data, formed.match_len) == 0;
}

/* The order is the one that a scan would get, so this checks the run and the cache too. */
static void
check_entries(PmbHandle *handle, PmbPlace place)
{
	const PmbKeyDesc *desc = handle->desc;
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const PmbFence *high = pmb_high_fence(place.node, place.position);
	PmbContents contents = pmb_read_contents(handle, place, 1);
	const PmbEntry *entries = contents.entries;
	const char *problem;

	for (int i = 0; i < contents.n; i++)
	{
		if (!has_right_fingerprint(desc, &entries[i]))
			pmb_leaf_corrupt(handle, leaf, "has a wrong fingerprint");
	}
	problem = pmb_find_disorder(desc, &contents, leaf->fence, high);
	if (problem != NULL)
		pmb_leaf_corrupt(handle, leaf, problem);
}

static void
check_header(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const PmbFence *high = pmb_high_fence(place.node, place.position);
	PmbSpace *space = &handle->tree->space;

	if (!pmb_fence_precedes(handle->desc, leaf->fence, high))
		pmb_leaf_corrupt(handle, leaf, "has its fences out of order");
	if (leaf->shape.prefix != pmb_leaf_prefix(leaf->fence, high))
		pmb_leaf_corrupt(handle, leaf, "has a prefix that its fences do not share");
	if (pmb_node_heads(place.node)[place.position] != pmb_fence_head(leaf->fence, place.node->skip))
		pmb_leaf_corrupt(handle, leaf, "has a wrong head in its node");
	if (leaf->nbuffered > leaf->fill.count - leaf->shape.nsorted)
		pmb_leaf_corrupt(handle, leaf, "has more entries buffered than appended");
	if (pmb_space_is_free(space, &space->ids, leaf->id) || pmb_space_is_free(space, &space->pages, leaf->shape.page))
		pmb_leaf_corrupt(handle, leaf, "counts as free space");
}

static void
check_leaf(PmbHandle *handle, PmbPlace place)
{
	MemoryContext caller = pmb_scratch_begin();

	check_header(handle, place);
	pmb_leaf_check(handle, place);
	check_entries(handle, place);
	pmb_scratch_end(caller);
}

/* Returns the id of the leaf that should come next. */
static uint32
check_node(PmbHandle *handle, PmbNode *node, uint32 expected, const PmbFence *previous_high)
{
	int nbuffered = 0;

	if (node->nleaves == 0 || node->nleaves > PMB_NODE_LEAVES ||
		(previous_high->size != node->leaves[0].fence->size || memcmp(previous_high, node->leaves[0].fence, previous_high->size) != 0) ||
		(node->leaves[node->nleaves - 1].shape.next == 0) != (node->high == NULL) ||
		node->skip != pmb_heads_skip(node->leaves[0].fence, node->high))
		pmb_corrupt(&handle->storage, "The node that should begin with leaf %u is malformed.", expected);

	for (int i = 0; i < node->nleaves; i++)
	{
		const PmbLeaf *leaf = &node->leaves[i];

		if (leaf->id != expected)
			pmb_leaf_corrupt(handle, leaf, "is not the one that its left sibling names");
		check_leaf(handle, (PmbPlace){node, i});
		expected = leaf->shape.next;
		nbuffered += leaf->nbuffered;
	}
	if (nbuffered != node->nbuffered || (nbuffered > 0) != pmb_node_is_waiting(node))
		pmb_corrupt(&handle->storage, "The surrogate buffer of the node with leaf %u is miscounted.", node->leaves[0].id);
	return expected;
}

/* A search from the top must reach the leaf that a fence lies in. */
static void
check_searches(PmbHandle *handle, const List *fences)
{
	const PmbKeyDesc *desc = handle->desc;
	ListCell *lc;

	foreach(lc, fences)
	{
		PmbProbeSpace space;
		PmbProbe probe;
		PmbPlace place;
		const PmbFence *high;

		CHECK_FOR_INTERRUPTS();
		pmb_probe_from_fence(desc, lfirst(lc), &space, &probe);
		place = pmb_lock_by_key(handle, &probe, false, LW_SHARED);
		high = pmb_high_fence(place.node, place.position);
		if (pmb_compare_fence(desc, &probe, pmb_leaf_at(place)->fence) < 0 ||
			(high != NULL && pmb_compare_fence(desc, &probe, high) >= 0))
			pmb_leaf_corrupt(handle, pmb_leaf_at(place), "is reached by a search for a key outside it");
		pmb_unlock(place.node);
	}
}

void
pmb_check_structure(PmbHandle *handle)
{
	uint32 expected = pmb_first_leaf(handle->tree->space.layout);
	PmbFenceBuffer high;
	List *fences = NIL;

	pmb_progress()->leaves_total = (int64) pmb_tree_totals(handle->tree).leaves;
	pmb_fence_lowest(&high.fence);
	for (PmbLeafWalk walk = pmb_leaf_walk(handle); pmb_leaf_walk_next(&walk);)
	{
		PmbNode *node = walk.nodes.node;
		const PmbFence *sample;

		if (walk.was_merged)
		{
			expected = node->leaves[0].id;
			pmb_fence_copy(&high.fence, node->leaves[0].fence);
		}
		expected = check_node(handle, node, expected, &high.fence);
		pmb_progress()->leaves_done += node->nleaves - walk.first;
		if (node->high != NULL)
			pmb_fence_copy(&high.fence, node->high);
		sample = node->leaves[list_length(fences) % node->nleaves].fence;
		fences = lappend(fences, memcpy(palloc(sample->size + PMB_KEY_SLACK), sample, sample->size));
	}
	if (expected != 0)
		pmb_corrupt(&handle->storage, "The last leaf names leaf %u as its sibling.", expected);

	check_searches(handle, fences);
	list_free_deep(fences);
}
