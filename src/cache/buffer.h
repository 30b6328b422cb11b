/*
 * buffer.h
 *	  The surrogate buffer: new entries, in the space that a node's headers leave.
 *
 * An entry already has its slot when it comes here, so a flush only writes
 * dead space: it needs no WAL, waits for none, and never splits a leaf.
 */
#ifndef PMB_CACHE_BUFFER_H
#define PMB_CACHE_BUFFER_H

#include "cache/node.h"

/* A longer item goes straight to its leaf. */
#define PMB_MAX_BUFFERED PG_UINT8_MAX

/* In a cell's version: no older entry has its key, as a unique check has seen. */
#define PMB_CELL_SOLE 0x80

/* Cells are not aligned, hence the bytes. */
typedef struct PmbCell
{
	char older[sizeof(uint16)]; /* the offset of the leaf's previous cell */
	uint8 len;
	uint8 fingerprint;
	uint8 version; /* the paper's buf_ver, modulo PMB_LIVE_COUNTS */
	char item[FLEXIBLE_ARRAY_MEMBER];
} PmbCell;

/* Yields a leaf's buffered slots, newest first. */
typedef struct PmbCellIterator
{
	const PmbNode *node;
	int remaining;
	int width;
	int next;
	const PmbCell *cell;
	PmbSlot slot;
} PmbCellIterator;

extern void pmb_buffer_make_room(PmbHandle *handle, PmbNode *node, Size bytes);
extern void pmb_buffer_add(PmbTree *tree, PmbPlace place, const PmbSlot *slot, uint64 version);
extern void pmb_buffer_mark_sole(PmbTree *tree, PmbPlace place);
extern void pmb_leaf_write_slot(PmbHandle *handle, const PmbLeaf *leaf, const PmbSlot *slot);
extern void pmb_buffer_flush_leaf(PmbHandle *handle, PmbPlace place);
extern void pmb_buffer_flush_node(PmbHandle *handle, PmbNode *node);
extern void pmb_buffer_flush_version(PmbHandle *handle, PmbNode *node, uint64 version);
extern void pmb_buffer_adopt(PmbNode *node, const PmbNode *from);
extern void pmb_buffer_repack(PmbNode *node);

static inline Size
pmb_cell_size(int len)
{
	return offsetof(PmbCell, item) + len;
}

/* Walking a chain takes a cache miss for each cell, which a filter often spares. */
static inline uint8
pmb_filter_bit(uint8 fingerprint)
{
	return 1 << fingerprint % 8;
}

static inline Size
pmb_buffer_room(const PmbNode *node)
{
	return node->buf_start - offsetof(PmbNode, leaves) - node->nleaves * sizeof(PmbLeaf);
}

static inline Size
pmb_buffer_used(const PmbNode *node)
{
	return PMB_NODE_SIZE - node->buf_start;
}

static inline PmbCellIterator
pmb_cells(const PmbNode *node, const PmbLeaf *leaf)
{
	return (PmbCellIterator){.node = node,
							 .remaining = leaf->nbuffered,
							 .width = leaf->shape.width,
							 .next = leaf->chain,
							 .slot = {.number = leaf->fill.count, .offset = leaf->fill.low, .packed = leaf->shape.width > 0}};
}

/* Those that have been flushed and kept too. */
static inline PmbCellIterator
pmb_all_cells(const PmbNode *node, const PmbLeaf *leaf)
{
	PmbCellIterator iter = pmb_cells(node, leaf);

	iter.remaining += leaf->nkept;
	return iter;
}

static inline bool
pmb_next_cell(PmbCellIterator *iter)
{
	PmbSlot *slot = &iter->slot;

	if (iter->remaining-- == 0)
		return false;
	iter->cell = (const PmbCell *) ((const char *) iter->node + iter->next);
	iter->next = pmb_get16(iter->cell->older);

	slot->number--;
	slot->offset = slot->packed ? pmb_packed_offset(iter->width, slot->number) : slot->offset + slot->len;
	slot->item = iter->cell->item;
	slot->len = iter->cell->len;
	slot->fingerprint = iter->cell->fingerprint;
	return true;
}

#endif /* PMB_CACHE_BUFFER_H */
