/*
 * extras.c
 *	  Cached orders, as in PACTree, and mirrors of hot leaves, as in HBTree.
 */
#include "postgres.h"

#include "cache/extras.h"

static void *
alloc_spare(PmbNode *node, Size size)
{
	node->stub.flags |= PMB_STUB_EXTRAS;
	return pmb_alloc_spare(&node->latch.tree->arena, size);
}

/* Keep the order of a leaf's first slots, unless it has a longer one or memory is short. */
void
pmb_keep_order(PmbTree *tree, PmbPlace place, const uint16 *order, int nordered)
{
	PmbLeaf *leaf = pmb_leaf_at(place);
	PmbExtras *extras;

	Assert(pmb_is_write_locked(place.node) && nordered <= leaf->fill.count);
	if (leaf->extras != NULL && leaf->extras->nordered >= nordered)
		return;
	extras = alloc_spare(place.node, offsetof(PmbExtras, order) + nordered * sizeof(uint16));
	if (extras == NULL)
		return;
	extras->mirror = pmb_mirror_page(leaf);
	extras->nordered = nordered;
	memcpy(extras->order, order, nordered * sizeof(uint16));
	if (leaf->extras != NULL)
		pmb_free(&tree->arena, leaf->extras);
	leaf->extras = extras;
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
	if (mirror != NULL)
		leaf->extras->mirror = memcpy(mirror, page, PMB_PAGE_SIZE);
}

/* Free the order and the mirror of a leaf, whose node is locked exclusively. */
void
pmb_drop_extras(PmbTree *tree, PmbLeaf *leaf)
{
	if (leaf->extras == NULL)
		return;
	if (leaf->extras->mirror != NULL)
		pmb_free(&tree->arena, leaf->extras->mirror);
	pmb_free(&tree->arena, leaf->extras);
	leaf->extras = NULL;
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
