/*
 * buffer.c
 *	  The surrogate buffer and its leaf-count flush.
 *
 * A buffer takes memory only while entries wait in it, and grows while there is
 * some to spare.  After that it spills.  Changes need the node's exclusive lock.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "cache/buffer.h"
#include "cache/evict.h"
#include "cache/extras.h"
#include "cache/saved.h"
#include "pool/usage.h"

/* Any node may have the least buffer.  With memory to spare it begins with more. */
#define MIN_BUFFER	 288
#define FIRST_BUFFER 1024

/* The most, where versions are short.  It holds the entries of two or three. */
#define SHORT_BUFFER 4096

StaticAssertDecl(MIN_BUFFER >= offsetof(PmbCell, item) + PMB_MAX_BUFFERED, "the least buffer holds any cell");

static inline PmbCell *
cell_at(const PmbNode *node, int offset)
{
	Assert(offset >= node->buf_spilled);
	return (PmbCell *) (node->cells + (offset - node->buf_spilled));
}

/* Pass the cells of an iterator that are in memory.  Returns their bytes. */
static Size
pass_unspilled(PmbCellIterator *iter)
{
	Size bytes = 0;

	while (iter->remaining > 0 && iter->next >= iter->base && pmb_next_cell(iter))
		bytes += pmb_cell_size(iter->slot.len);
	return bytes;
}

/* Point a new iterator at a private copy of the whole buffer, if it will come to spilled cells. */
void
pmb_cells_reach_spill(const PmbNode *node, PmbCellIterator *iter)
{
	PmbCellIterator ahead = *iter;

	pass_unspilled(&ahead);
	if (ahead.remaining == 0)
		return;
	iter->cells = pmb_node_copy_cells(node);
	iter->base = 0;
}

/* The caller has made room, and sets the leaf's fill. */
void
pmb_buffer_add(PmbPlace place, const PmbSlot *slot, uint64 version)
{
	PmbNode *node = place.node;
	PmbLeaf *leaf = pmb_leaf_at(place);
	PmbCell *cell;

	Assert(pmb_is_write_locked(node) && slot->len <= PMB_MAX_BUFFERED);
	Assert(pmb_buffer_room(node) >= pmb_cell_size(slot->len) && leaf->nbuffered < PG_UINT8_MAX);
	cell = cell_at(node, node->buf_end);
	pmb_put16(cell->older, leaf->chain);
	cell->len = slot->len;
	cell->fingerprint = slot->fingerprint;
	cell->position = place.position;
	cell->sole = false;
	memcpy(cell->item, slot->item, slot->len);
	pmb_leaf_link_cell(leaf, node->buf_end, slot->fingerprint);
	node->buf_end += pmb_cell_size(slot->len);

	/* A standby's node may join several of the primary's, whose versions then come in any order. */
	if (unlikely(node->nbuffered++ == 0 || version < node->stub.oldest))
		pmb_stub_set_oldest(node, version);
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
		cell_at(place.node, leaf->chain)->sole = true;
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

/* This reads no file, so it leaves out spilled cells whose size their leaf does not tell. */
static Size
chain_bytes(const PmbNode *node, const PmbLeaf *leaf)
{
	PmbCellIterator iter = pmb_cells_in_memory(node, leaf, leaf->nbuffered + leaf->nkept);

	return iter.width > 0 ? iter.remaining * pmb_cell_size(iter.width) : pass_unspilled(&iter);
}

/* Drop a leaf's cells, buffered or kept, without writing them. */
void
pmb_buffer_drop_leaf(PmbPlace place)
{
	PmbNode *node = place.node;
	PmbLeaf *leaf = pmb_leaf_at(place);

	Assert(pmb_is_write_locked(node));
	node->dirty = true;
	node->buf_flushed += chain_bytes(node, leaf);
	node->nbuffered -= leaf->nbuffered;
	if (node->nbuffered == 0 && leaf->nbuffered > 0)
		pmb_stub_set_oldest(node, 0);
	leaf->cell_filter = leaf->nbuffered = leaf->nkept = 0;
}

/* Write a leaf's cells in one system call.  It writes the other slots' bytes too, as they are. */
static pg_noinline Size
write_cells_explicitly(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	char page[PMB_PAGE_SIZE];
	Size bytes = 0;

	Assert(pmb_mirror_page(leaf) == NULL);
	if (pmb_pool_get_if_uncached(&handle->pool, leaf->shape.page, page))
		pmb_leaf_doubt(place.node, leaf);
	else
		pmb_pool_get(&handle->pool, leaf->shape.page, page);
	for (PmbCellIterator iter = pmb_cells(place.node, leaf); pmb_next_cell(&iter);)
	{
		pmb_slot_put(page, &iter.slot);
		bytes += pmb_cell_size(iter.slot.len);
	}
	pmb_pool_put(&handle->pool, leaf->shape.page, 0, page, PMB_PAGE_SIZE);
	return bytes;
}

/* Wait for an uncached leaf in a system call, which has a wait event, and not in a store to the mapping. */
static pg_noinline void
bring_in(PmbHandle *handle, PmbPlace place)
{
	char page[PMB_PAGE_SIZE];

	if (pmb_pool_get_if_uncached(&handle->pool, pmb_leaf_at(place)->shape.page, page))
		pmb_leaf_doubt(place.node, pmb_leaf_at(place));
}

/* Returns the bytes of the cells. */
static inline Size
write_cells(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	Size bytes = 0;
	PmbStopwatch watch;

	PMB_COUNT_PAGE(&handle->pool, dirtied);
	if (handle->pool.explicit_io)
		return write_cells_explicitly(handle, place);
	if (unlikely(handle->pool.wary > 0))
		bring_in(handle, place);
	watch = pmb_stopwatch_start();
	for (PmbCellIterator iter = pmb_cells(place.node, leaf); pmb_next_cell(&iter);)
	{
		pmb_leaf_write_slot(handle, leaf, &iter.slot);
		bytes += pmb_cell_size(iter.slot.len);
	}
	if (pmb_stopwatch_saw_read(&handle->pool, watch))
		pmb_leaf_doubt(place.node, leaf);
	return bytes;
}

/* Write a leaf's cells to their slots.  Their space waits for the next repack. */
void
pmb_buffer_flush_leaf(PmbHandle *handle, PmbPlace place)
{
	PmbNode *node = place.node;
	PmbLeaf *leaf = pmb_leaf_at(place);
	Size bytes;

	Assert(pmb_is_write_locked(node));
	if (leaf->nbuffered == 0)
		return;

	/* If the page cannot be read, the error leaves this flag, and others' flushes pass the leaf by. */
	node->dirty = true;
	leaf->flags |= PMB_LEAF_STUCK;
	pg_compiler_barrier();
	bytes = write_cells(handle, place);
	pg_compiler_barrier();
	leaf->flags &= ~PMB_LEAF_STUCK;
	PMB_CRASH_POINT("flush-after-write");

	node->nbuffered -= leaf->nbuffered;
	if (handle->tree->keeps_cells)
		leaf->nkept = Min(leaf->nkept + leaf->nbuffered, PG_UINT8_MAX);
	else
	{
		node->buf_flushed += bytes;
		leaf->cell_filter = 0;
	}
	leaf->nbuffered = 0;
	if (node->nbuffered == 0)
		pmb_stub_set_oldest(node, 0);
}

/* Pack the cells of a node's leaves into its buffer, from a whole one that lies elsewhere. */
static void
pack(PmbNode *node, const char *from)
{
	node->buf_end = node->buf_spilled = node->buf_flushed = 0;
	node->nbuffered = 0;
	node->dirty = true;
	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		PmbCellIterator iter = pmb_all_cells(node, leaf);
		char *link = (char *) &leaf->chain;

		leaf->cell_filter = 0;
		for (iter.cells = from; pmb_next_cell(&iter);)
		{
			PmbCell *cell = pmb_copy_few(cell_at(node, node->buf_end), iter.cell, pmb_cell_size(iter.slot.len));

			pmb_put16(link, node->buf_end);
			link = cell->older;
			leaf->cell_filter |= pmb_filter_bit(cell->fingerprint);
			node->buf_end += pmb_cell_size(iter.slot.len);
		}
		node->nbuffered += leaf->nbuffered;
	}
}

/* Move a node's unspilled cells to an allocation of another size. */
static void
resize(PmbNode *node, Size size)
{
	PmbArena *arena = &node->latch.tree->arena;
	char *cells = pmb_alloc_raw(arena, size);

	Assert(size >= node->buf_end - node->buf_spilled);
	if (node->cells != NULL)
	{
		memcpy(cells, node->cells, node->buf_end - node->buf_spilled);
		pmb_free(arena, node->cells);
	}
	node->cells = cells;
	node->buf_size = size;
}

/* Close the gaps that flushed cells have left, and bring spilled ones back. */
static void
repack(PmbNode *node)
{
	if (node->buf_size < pmb_buffer_used(node))
		resize(node, Min(pmb_buffer_used(node) + MIN_BUFFER, PMB_MAX_BUFFER));
	pack(node, pmb_node_copy_cells(node));
}

/* Have all of a node's cells in memory, until it is unlocked. */
void
pmb_buffer_recall(PmbNode *node)
{
	Assert(pmb_is_write_locked(node));
	if (node->buf_spilled > 0)
		repack(node);
}

/* Give a new node room for the cells that a load is about to add, as far as it can have that. */
void
pmb_buffer_reserve(PmbNode *node, Size bytes)
{
	Assert(pmb_is_write_locked(node) && node->cells == NULL);
	resize(node, Min(Max(bytes, MIN_BUFFER), PMB_MAX_BUFFER));
}

/* Give the right part of a divided node the cells of its leaves, in a buffer as large as the node's. */
void
pmb_buffer_divide(PmbNode *node, PmbNode *right, char *cells)
{
	Assert(pmb_is_write_locked(node) && pmb_is_write_locked(right) && node->buf_spilled == 0);
	right->cells = cells;
	right->buf_size = node->buf_size;
	pack(right, node->cells);
	repack(node);
	if (right->nbuffered > 0)
		pmb_stub_set_oldest(right, node->stub.oldest);
	if (node->nbuffered == 0)
		pmb_stub_set_oldest(node, 0);
}

/* Free the buffer of a node that has no entries waiting. */
void
pmb_buffer_release(PmbNode *node)
{
	Assert(pmb_is_write_locked(node) && node->nbuffered == 0);
	if (node->cells == NULL && node->buf_end == 0)
		return;
	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
		leaf->cell_filter = leaf->nkept = 0;
	node->buf_end = node->buf_spilled = node->buf_flushed = 0;
	pmb_node_free_cells(node);
	node->dirty = true;
}

/* Overlap the cache misses of leaves that are about to be written. */
static void
prefetch_slots(PmbHandle *handle, const PmbLeaf *leaf)
{
	const char *page = pmb_pool_address(&handle->pool, leaf->shape.page);
	int width = leaf->shape.width;
	int last = leaf->fill.count - 1;

	__builtin_prefetch(page + pmb_fingerprint_offset(width > 0, last), 1);
	__builtin_prefetch(page + (width > 0 ? pmb_packed_offset(width, last) : leaf->fill.low), 1);
}

/* Flush the leaves that a mask names. */
static void
flush_leaves(PmbHandle *handle, PmbNode *node, uint64 chosen)
{
	for (int i = 0; i < node->nleaves && !handle->pool.explicit_io; i++)
	{
		if ((chosen >> i & 1) && node->leaves[i].nbuffered > 0)
			prefetch_slots(handle, &node->leaves[i]);
	}
	for (int i = 0; i < node->nleaves; i++)
	{
		if (chosen >> i & 1)
			pmb_buffer_flush_leaf(handle, (PmbPlace){node, i});
	}
}

typedef struct Flush
{
	PmbHandle *handle;
	PmbNode *node;
	uint64 chosen;
} Flush;

static void
run_flush(void *arg)
{
	const Flush *flush = arg;

	flush_leaves(flush->handle, flush->node, flush->chosen);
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
			if (node->leaves[i].nbuffered > most && !(chosen >> i & 1) && !(node->leaves[i].flags & PMB_LEAF_STUCK))
			{
				best = i;
				most = node->leaves[i].nbuffered;
			}
		}
		if (most == 0)
			break;
		chosen |= pmb_leaf_bit(best);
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
		repack(node);
	return any;
}

static inline Size
most_bytes(const PmbTree *tree)
{
	return tree->log.long_pages > 0 ? PMB_MAX_BUFFER : SHORT_BUFFER;
}

/* The mask of the leaves whose pages adding an item will probably write. */
uint64
pmb_buffer_would_flush(PmbHandle *handle, PmbPlace place, int len)
{
	const PmbNode *node = place.node;

	if (pmb_must_flush_first(pmb_leaf_at(place), len))
		return pmb_leaf_bit(place.position);
	if (pmb_buffer_room(node) >= pmb_cell_size(len) || pmb_buffer_used(node) + pmb_cell_size(len) <= most_bytes(handle->tree) / 4 * 3 ||
		node->buf_end + pmb_cell_size(len) <= most_bytes(handle->tree))
		return 0;
	return fullest_leaves(node, pmb_handle_options(handle)->t_node);
}

/* Let a buffer hold more, if it may: in spare memory, or else by spilling.  A small pool is as good a place as the node file. */
static bool
extend(PmbTree *tree, PmbNode *node, Size bytes)
{
	Size most = most_bytes(tree);
	Size size = node->buf_size < SHORT_BUFFER ? 2 * node->buf_size : node->buf_size + node->buf_size / 3;

	if (node->buf_end + bytes > most)
		return false;
	if (pmb_region_has_spare())
	{
		resize(node, Min(Max(size, FIRST_BUFFER), most - node->buf_spilled));
		return true;
	}
	if (node->buf_end == node->buf_spilled)
	{
		resize(node, MIN_BUFFER);
		return true;
	}
	return !tree->is_pmem && tree->space.npages >= PMB_SLOW_POOL && pmb_node_spill(node);
}

/* Make room for so many bytes: by a repack, by extending, or by the leaf-count flush, as often as that takes. */
void
pmb_buffer_make_room(PmbHandle *handle, PmbNode *node, Size bytes)
{
	Assert(pmb_is_write_locked(node) && bytes <= MIN_BUFFER);
	if (node->buf_flushed > (node->buf_spilled + node->buf_size) / 4 && (node->buf_spilled == 0 || node->buf_end + bytes > PMB_MAX_BUFFER))
		repack(node);
	while (pmb_buffer_room(node) < bytes && !extend(handle->tree, node, bytes))
	{
		uint64 chosen;

		if (trim_read_cache(node))
			continue;
		chosen = fullest_leaves(node, pmb_handle_options(handle)->t_node);
		if (chosen != 0)
		{
			/* A leaf that proves stuck must not fail an insert into another. */
			(void) pmb_pool_attempt(&handle->pool, run_flush, &(Flush){handle, node, chosen});
			pmb_count(handle->tree, PMB_COUNT_FLUSHES, 1);
			repack(node);
		}
		else if (node->buf_end + MIN_BUFFER <= PMB_MAX_BUFFER)
			resize(node, node->buf_end - node->buf_spilled + MIN_BUFFER);
		else if (node->buf_flushed > 0)
			repack(node);
		else
		{
			/* It is full of stuck leaves' cells, or of dropped ones that were not counted. */
			flush_leaves(handle, node, PG_UINT64_MAX);
			repack(node);
		}
	}
}

/* Empty a node's surrogate buffer, and free it unless it keeps cells as a read cache. */
void
pmb_buffer_flush_node(PmbHandle *handle, PmbNode *node)
{
	flush_leaves(handle, node, PG_UINT64_MAX);
	if (!handle->tree->keeps_cells)
		pmb_buffer_release(node);
}

/* pmb_buffer_flush_node, even at the cost of the leaves whose pages cannot be read. */
void
pmb_buffer_force_out(PmbHandle *handle, PmbNode *node)
{
	for (int i = 0; i < node->nleaves; i++)
	{
		if (node->leaves[i].nbuffered == 0)
			continue;
		pmb_pool_insist(&handle->pool, node->leaves[i].shape.page);
		pmb_buffer_flush_leaf(handle, (PmbPlace){node, i});
		pmb_pool_relent(&handle->pool);
	}
	pmb_buffer_flush_node(handle, node);
}
