/*
 * extras.c
 *	  Cached orders, as in PACTree, and mirrors of hot leaves, as in HBTree.
 */
#include "postgres.h"

#include "cache/extras.h"

static void *
alloc_spare(PmbTree *tree, Size size)
{
	tree->heat.has_extras = true;
	return pmb_alloc_spare(&tree->arena, size);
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
	extras = alloc_spare(tree, offsetof(PmbExtras, order) + nordered * sizeof(uint16));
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
		leaf->extras = alloc_spare(handle->tree, sizeof(PmbExtras));
	mirror = leaf->extras != NULL ? alloc_spare(handle->tree, PMB_PAGE_SIZE) : NULL;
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
