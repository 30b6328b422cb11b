/*
 * buffer.h
 *	  The surrogate buffer: new entries, which lodge in the node above their leaves.
 *
 * An entry already has its slot when it comes here, so a flush only writes
 * dead space: it needs no WAL, waits for none, and never splits a leaf.  Where
 * memory is short, the older part of a buffer is spilled to the node file.
 */
#ifndef PMB_CACHE_BUFFER_H
#define PMB_CACHE_BUFFER_H

#include "cache/node.h"

/* A longer item goes straight to its leaf. */
#define PMB_MAX_BUFFERED PG_UINT8_MAX

/* The most that a buffer holds, spilled or not.  A cell's offset must fit 16 bits. */
#define PMB_MAX_BUFFER (60 * 1024)

/* Cells are not aligned, hence the bytes. */
typedef struct PmbCell
{
	char older[sizeof(uint16)]; /* the offset of the leaf's previous cell */
	uint8 len;
	uint8 fingerprint;
	uint8 position : 7; /* of its leaf in the node, when it was added */
	uint8 sole : 1;		/* no older entry has its key, as a unique check has seen */
	char item[FLEXIBLE_ARRAY_MEMBER];
} PmbCell;

/* Yields a leaf's buffered slots, newest first. */
typedef struct PmbCellIterator
{
	const char *cells;
	int base; /* the offset of the first of those */
	int remaining;
	int width;
	int next;
	const PmbCell *cell;
	PmbSlot slot;
} PmbCellIterator;

extern uint64 pmb_buffer_would_flush(PmbHandle *handle, PmbPlace place, int len);
extern void pmb_buffer_make_room(PmbHandle *handle, PmbNode *node, Size bytes);
extern void pmb_buffer_reserve(PmbNode *node, Size bytes);
extern void pmb_buffer_add(PmbPlace place, const PmbSlot *slot, uint64 version);
extern void pmb_buffer_mark_sole(PmbTree *tree, PmbPlace place);
extern void pmb_leaf_write_slot(PmbHandle *handle, const PmbLeaf *leaf, const PmbSlot *slot);
extern void pmb_buffer_drop_leaf(PmbPlace place);
extern void pmb_buffer_flush_leaf(PmbHandle *handle, PmbPlace place);
extern void pmb_buffer_flush_node(PmbHandle *handle, PmbNode *node);
extern void pmb_buffer_force_out(PmbHandle *handle, PmbNode *node);
extern void pmb_buffer_recall(PmbNode *node);
extern void pmb_buffer_divide(PmbNode *node, PmbNode *right, char *cells);
extern void pmb_buffer_release(PmbNode *node);
extern void pmb_cells_reach_spill(const PmbNode *node, PmbCellIterator *iter);

static inline Size
pmb_cell_size(int len)
{
	return offsetof(PmbCell, item) + len;
}

/* Walking a chain takes a cache miss for each cell, which a filter often spares. */
static inline uint64
pmb_filter_bit(uint8 fingerprint)
{
	return UINT64CONST(1) << fingerprint % 64;
}

static inline Size
pmb_buffer_room(const PmbNode *node)
{
	return Min(node->buf_spilled + node->buf_size, PMB_MAX_BUFFER) - node->buf_end;
}

static inline Size
pmb_buffer_used(const PmbNode *node)
{
	return node->buf_end - node->buf_flushed;
}

/* Before a leaf takes an item.  Its cells must be its last slots, and one that is stuck takes no more. */
static inline bool
pmb_must_flush_first(const PmbLeaf *leaf, int len)
{
	return unlikely(len > PMB_MAX_BUFFERED || leaf->nbuffered == PG_UINT8_MAX || (leaf->flags & PMB_LEAF_STUCK));
}

/* Make a cell the newest of its leaf. */
static inline void
pmb_leaf_link_cell(PmbLeaf *leaf, int offset, uint8 fingerprint)
{
	leaf->chain = offset;
	leaf->cell_filter |= pmb_filter_bit(fingerprint);
	leaf->nbuffered++;
}

/* The first so many of a leaf's cells, of which only those from the iterator's base on can be read. */
static inline PmbCellIterator
pmb_cells_in_memory(const PmbNode *node, const PmbLeaf *leaf, int n)
{
	return (PmbCellIterator){.cells = node->cells,
							 .base = n > 0 ? node->buf_spilled : 0,
							 .remaining = n,
							 .width = leaf->shape.width,
							 .next = leaf->chain,
							 .slot = {.number = leaf->fill.count, .offset = leaf->fill.low, .packed = leaf->shape.width > 0}};
}

/* The first so many of a leaf's cells.  This may read the node file, and is then good only until the next call. */
static inline PmbCellIterator
pmb_first_cells(const PmbNode *node, const PmbLeaf *leaf, int n)
{
	PmbCellIterator iter = pmb_cells_in_memory(node, leaf, n);

	if (unlikely(iter.base > 0))
		pmb_cells_reach_spill(node, &iter);
	return iter;
}

static inline PmbCellIterator
pmb_cells(const PmbNode *node, const PmbLeaf *leaf)
{
	return pmb_first_cells(node, leaf, leaf->nbuffered);
}

/* Those that have been flushed and kept too. */
static inline PmbCellIterator
pmb_all_cells(const PmbNode *node, const PmbLeaf *leaf)
{
	return pmb_first_cells(node, leaf, leaf->nbuffered + leaf->nkept);
}

static inline bool
pmb_next_cell(PmbCellIterator *iter)
{
	PmbSlot *slot = &iter->slot;

	if (iter->remaining-- == 0)
		return false;
	iter->cell = (const PmbCell *) (iter->cells + (iter->next - iter->base));
	iter->next = pmb_get16(iter->cell->older);

	slot->number--;
	slot->offset = slot->packed ? pmb_packed_offset(iter->width, slot->number) : slot->offset + slot->len;
	slot->item = iter->cell->item;
	slot->len = iter->cell->len;
	slot->fingerprint = iter->cell->fingerprint;
	return true;
}

#endif /* PMB_CACHE_BUFFER_H */
