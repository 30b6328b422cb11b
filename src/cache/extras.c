/*
 * extras.c
 *	  Cached orders, as in PACTree, mirrors of hot leaves, as in HBTree, and filters.
 */
#include "postgres.h"

#include "cache/extras.h"

static void *
alloc_spare(PmbNode *node, Size size)
{
	node->stub.flags |= PMB_STUB_EXTRAS;
	return pmb_alloc_spare(&node->latch.tree->arena, size);
}

static inline int
kept_slots(const PmbLeaf *leaf)
{
	return leaf->extras != NULL ? leaf->extras->nordered : 0;
}

/* Give a leaf new extras with this filter and this order, either of which may be its own, unless memory is short. */
static void
replace(PmbPlace place, const uint64 *words, int nwords, const uint16 *order, int nordered)
{
	PmbLeaf *leaf = pmb_leaf_at(place);
	PmbExtras *old = leaf->extras;
	PmbExtras *extras = alloc_spare(place.node, offsetof(PmbExtras, words) + nwords * sizeof(uint64) + nordered * sizeof(uint16));

	Assert(pmb_is_write_locked(place.node));
	if (extras == NULL)
		return;
	extras->mirror = pmb_mirror_page(leaf);
	extras->nordered = nordered;
	leaf->extras = extras;
	leaf->nwords = nwords;
	if (words != NULL)
		memcpy(extras->words, words, nwords * sizeof(uint64));
	if (order != NULL)
		memcpy(pmb_kept_order(leaf), order, nordered * sizeof(uint16));
	if (old != NULL)
		pmb_free(&place.node->latch.tree->arena, old);
}

/* Keep the order of a leaf's first slots, unless it has a longer one or memory is short. */
void
pmb_keep_order(PmbPlace place, const uint16 *order, int nordered)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);

	Assert(nordered <= leaf->fill.count);
	if (kept_slots(leaf) < nordered)
		replace(place, leaf->nwords > 0 ? leaf->extras->words : NULL, leaf->nwords, order, nordered);
}

/* Keep a filter for a leaf that has none, unless memory is short. */
void
pmb_keep_filter(PmbPlace place, const uint64 *words, int nwords)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);

	replace(place, words, nwords, kept_slots(leaf) > 0 ? pmb_kept_order(leaf) : NULL, kept_slots(leaf));
}

/* Give a leaf a copy in DRAM, if it wants one and there is memory to spare. */
void
pmb_mirror_leaf(PmbHandle *handle, PmbPlace place)
{
	PmbLeaf *leaf = pmb_leaf_at(place);
	char page[PMB_PAGE_SIZE];
	char *mirror;

	Assert(pmb_is_write_locked(place.node));
	if (!pmb_wants_mirror(handle, place))
		return;

	/* First, since it can raise an error. */
	memcpy(page, pmb_pool_page(&handle->pool, leaf->shape.page), PMB_PAGE_SIZE);
	if (leaf->extras == NULL)
		leaf->extras = alloc_spare(place.node, sizeof(PmbExtras));
	mirror = leaf->extras != NULL ? alloc_spare(place.node, PMB_PAGE_SIZE) : NULL;
	if (mirror == NULL)
		return;
	leaf->extras->mirror = memcpy(mirror, page, PMB_PAGE_SIZE);
	leaf->flags |= PMB_LEAF_MIRRORED;
}

/* Free the extras of a leaf, whose node is locked exclusively. */
void
pmb_drop_extras(PmbTree *tree, PmbLeaf *leaf)
{
	if (leaf->extras == NULL)
		return;
	if (leaf->extras->mirror != NULL)
		pmb_free(&tree->arena, leaf->extras->mirror);
	pmb_free(&tree->arena, leaf->extras);
	leaf->extras = NULL;
	leaf->nwords = 0;
	leaf->flags &= ~PMB_LEAF_MIRRORED;
}

/* Free the extras of all a node's leaves, or of those that have a mirror. */
void
pmb_node_drop_extras(PmbNode *node, bool only_mirrored)
{
	Assert(pmb_is_write_locked(node));
	if (!(node->stub.flags & PMB_STUB_EXTRAS))
		return;
	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		if (!only_mirrored || pmb_mirror_page(leaf) != NULL)
			pmb_drop_extras(node->latch.tree, leaf);
	}
	if (!only_mirrored)
		node->stub.flags &= ~PMB_STUB_EXTRAS;
}
