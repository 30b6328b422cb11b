/*
 * buffer.c
 *	  The surrogate buffer and its leaf-count flush.
 *
 * All of this needs the node's exclusive lock.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "cache/buffer.h"
#include "cache/extras.h"

/* The caller has made room, and sets the leaf's fill. */
void
pmb_buffer_add(PmbTree *tree, PmbPlace place, const PmbSlot *slot, uint64 version)
{
	PmbNode *node = place.node;
	PmbLeaf *leaf = pmb_leaf_at(place);
	PmbCell *cell;

	Assert(pmb_is_write_locked(node) && slot->len <= PMB_MAX_BUFFERED);
	Assert(pmb_buffer_room(node) >= pmb_cell_size(slot->len) && leaf->nbuffered < PG_UINT8_MAX);
	node->buf_start -= pmb_cell_size(slot->len);
	cell = (PmbCell *) ((char *) node + node->buf_start);
	pmb_put16(cell->older, leaf->chain);
	cell->len = slot->len;
	cell->fingerprint = slot->fingerprint;
	cell->version = version % PMB_LIVE_COUNTS;
	memcpy(cell->item, slot->item, slot->len);

	leaf->chain = node->buf_start;
	leaf->cell_filter |= pmb_filter_bit(slot->fingerprint);
	leaf->nbuffered++;
	node->nbuffered++;
	pg_atomic_fetch_add_u32(pmb_live_count(&tree->log, version), 1);
}

/*
 * Note that no other entry has the key of the one just added, so that a lookup
 * which meets it need not read the leaf.  Where that read is slower than DRAM,
 * cells are from now on worth keeping after their flush.
 */
void
pmb_buffer_mark_sole(PmbTree *tree, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);

	Assert(pmb_is_write_locked(place.node));
	if (leaf->nbuffered > 0)
		((PmbCell *) ((char *) place.node + leaf->chain))->version |= PMB_CELL_SOLE;
	if (unlikely(tree->is_pmem && !tree->keeps_cells) && !PMB_WITHOUT(PMB_READ_CACHE))
		tree->keeps_cells = true;
}

/* Store a slot in a leaf's page, and in its mirror. */
void
pmb_leaf_write_slot(PmbHandle *handle, const PmbLeaf *leaf, const PmbSlot *slot)
{
	pmb_slot_write(&handle->pool, leaf->shape.page, slot);
	if (unlikely(pmb_mirror_page(leaf) != NULL))
		pmb_slot_put(pmb_mirror_page(leaf), slot);
}

/* Write a leaf's cells to their slots.  Their space waits for the next repack. */
void
pmb_buffer_flush_leaf(PmbHandle *handle, PmbPlace place)
{
	PmbLeaf *leaf = pmb_leaf_at(place);
	uint32 flushed[PMB_LIVE_COUNTS] = {0};

	Assert(pmb_is_write_locked(place.node));
	if (leaf->nbuffered == 0)
		return;
	for (PmbCellIterator iter = pmb_cells(place.node, leaf); pmb_next_cell(&iter);)
	{
		pmb_leaf_write_slot(handle, leaf, &iter.slot);
		flushed[iter.cell->version % PMB_LIVE_COUNTS]++;
	}
	PMB_CRASH_POINT("flush-after-write");

	/* Only now, since a write may have raised an error. */
	for (int i = 0; i < PMB_LIVE_COUNTS; i++)
	{
		if (flushed[i] > 0)
			pg_atomic_fetch_sub_u32(pmb_live_count(&handle->tree->log, i), flushed[i]);
	}
	place.node->nbuffered -= leaf->nbuffered;
	leaf->nkept = handle->tree->keeps_cells ? Min(leaf->nkept + leaf->nbuffered, PG_UINT8_MAX) : 0;
	leaf->nbuffered = 0;
}

/* Pack the cells of the node's leaves, now in another node, into its own buffer. */
void
pmb_buffer_adopt(PmbNode *node, const PmbNode *from)
{
	Assert(pmb_is_write_locked(node));
	node->buf_start = PMB_NODE_SIZE;
	node->nbuffered = 0;
	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		char *link = (char *) &leaf->chain;

		leaf->cell_filter = 0;
		for (PmbCellIterator iter = pmb_all_cells(from, leaf); pmb_next_cell(&iter);)
		{
			PmbCell *cell;

			node->buf_start -= pmb_cell_size(iter.slot.len);
			cell = memcpy((char *) node + node->buf_start, iter.cell, pmb_cell_size(iter.slot.len));
			pmb_put16(link, node->buf_start);
			link = cell->older;
			leaf->cell_filter |= pmb_filter_bit(cell->fingerprint);
		}
		node->nbuffered += leaf->nbuffered;
	}
}

/* Close the gaps that flushed cells have left. */
void
pmb_buffer_repack(PmbNode *node)
{
	char old[PMB_NODE_SIZE] pg_attribute_aligned(64);

	memcpy(old + node->buf_start, (char *) node + node->buf_start, PMB_NODE_SIZE - node->buf_start);
	pmb_buffer_adopt(node, (const PmbNode *) old);
}

/* Overlap the cache misses of leaves that are about to be written. */
static void
prefetch_slots(PmbHandle *handle, const PmbLeaf *leaf)
{
	const char *page = pmb_pool_page(&handle->pool, leaf->shape.page);
	int width = leaf->shape.width;
	int last = leaf->fill.count - 1;

	__builtin_prefetch(page + pmb_fingerprint_offset(width > 0, last), 1);
	__builtin_prefetch(page + (width > 0 ? pmb_packed_offset(width, last) : leaf->fill.low), 1);
}

/* Flush the leaves that a mask names. */
static void
flush_leaves(PmbHandle *handle, PmbNode *node, uint64 chosen)
{
	for (int i = 0; i < node->nleaves; i++)
	{
		if ((chosen >> i & 1) && node->leaves[i].nbuffered > 0)
			prefetch_slots(handle, &node->leaves[i]);
	}
	for (int i = 0; i < node->nleaves; i++)
	{
		if (chosen >> i & 1)
			pmb_buffer_flush_leaf(handle, (PmbPlace){node, i});
	}
	pmb_buffer_repack(node);
}

/* The t_node leaves with the most cells, so that each write carries many. */
static uint64
fullest_leaves(const PmbNode *node, int t_node)
{
	uint64 chosen = 0;

	while (t_node-- > 0)
	{
		int best = 0;
		int most = 0;

		for (int i = 0; i < node->nleaves; i++)
		{
			if (node->leaves[i].nbuffered > most && !(chosen >> i & 1))
			{
				best = i;
				most = node->leaves[i].nbuffered;
			}
		}
		if (most == 0)
			break;
		chosen |= UINT64CONST(1) << best;
	}
	return chosen;
}

/* Drop the older half of the kept cells.  Returns false if there were none. */
static bool
trim_read_cache(PmbNode *node)
{
	bool any = false;

	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		any |= leaf->nkept > 0;
		leaf->nkept /= 2;
	}
	if (any)
		pmb_buffer_repack(node);
	return any;
}

/* The leaf-count flush, as often as it takes to free so many bytes. */
void
pmb_buffer_make_room(PmbHandle *handle, PmbNode *node, Size bytes)
{
	Assert(pmb_is_write_locked(node));
	while (pmb_buffer_room(node) < bytes)
	{
		if (trim_read_cache(node))
			continue;
		flush_leaves(handle, node, fullest_leaves(node, pmb_handle_options(handle)->t_node));
		pmb_count(handle->tree, PMB_COUNT_FLUSHES, 1);
	}
}

/* Empty a node's surrogate buffer, but for what it keeps as a read cache. */
void
pmb_buffer_flush_node(PmbHandle *handle, PmbNode *node)
{
	flush_leaves(handle, node, PG_UINT64_MAX);
}

/* Flush the leaves that have a cell which counts as live in a version. */
void
pmb_buffer_flush_version(PmbHandle *handle, PmbNode *node, uint64 version)
{
	uint64 chosen = 0;

	Assert(pmb_is_write_locked(node));
	for (int i = 0; node->nbuffered > 0 && i < node->nleaves; i++)
	{
		for (PmbCellIterator iter = pmb_cells(node, &node->leaves[i]); pmb_next_cell(&iter);)
			chosen |= (uint64) (iter.cell->version % PMB_LIVE_COUNTS == version % PMB_LIVE_COUNTS) << i;
	}
	if (chosen != 0)
		flush_leaves(handle, node, chosen);
}
