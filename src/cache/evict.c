/*
 * evict.c
 *	  Writing a node's body and cells to the node file, and reading them back.
 *
 * The two go separately.  Cells are appended to an extent of their own and stay there,
 * so a body costs one short read however many entries wait.  A body that has only
 * gained cells is not written again: they are linked to it anew when it comes back.
 *
 * Evicting touches neither the pool nor the log, so any process can do it for any
 * tree.  It holds only the node's lock, which keeps the tree from being removed.
 */
#include "postgres.h"

#include "cache/buffer.h"
#include "cache/evict.h"
#include "cache/extras.h"

/* A larger buffer has pages of its own. */
#define LARGE_BUFFER 8192

/* Empty the part of a node's buffer that is in memory.  Returns false, with errno set, if that fails. */
bool
pmb_node_spill(PmbNode *node)
{
	Assert(pmb_is_write_locked(node));
	if (node->buf_end == node->buf_spilled)
		return true;
	if (!pmb_extent_append(&node->latch.tree->file, &node->stub.spill, node->buf_spilled, node->cells, node->buf_end - node->buf_spilled))
		return false;
	node->buf_spilled = node->buf_end;

	/* Until the body is written again, fetching it has to read these cells too. */
	node->dirty = true;
	return true;
}

/* Free a node's buffer, which has no cell in memory. */
void
pmb_node_free_cells(PmbNode *node)
{
	Assert(pmb_is_write_locked(node) && node->buf_end == node->buf_spilled);
	if (node->buf_size > LARGE_BUFFER && node->latch.tree->pace.is_on_disk)
		pmb_free_to_system(&node->latch.tree->arena, node->cells);
	else if (node->cells != NULL)
		pmb_free(&node->latch.tree->arena, node->cells);
	node->cells = NULL;
	node->buf_size = 0;
}

/* Spill a node's cells and free its buffer.  Returns false, with errno set, if that fails. */
bool
pmb_node_evict_cells(PmbNode *node)
{
	if (!pmb_node_spill(node))
		return false;
	pmb_node_free_cells(node);
	return true;
}

/* Free a node's body, after writing it if need be.  Returns false, with errno set, if that fails. */
bool
pmb_node_evict(PmbNode *node)
{
	PmbTree *tree = node->latch.tree;
	PmbBodyHeader *header = pmb_node_header(node);

	Assert(pmb_is_write_locked(node) && node->leaves != NULL);
	pmb_node_drop_extras(node, false);
	if (node->dirty)
	{
		header->epoch = tree->file.lists.epoch;
		header->skip = node->skip;
		header->buf_end = node->buf_end;
		if (!pmb_extent_write(&tree->file, &node->stub.extent, node->leaves, node->stub.size))
			return false;
	}

	pmb_free(&tree->arena, node->leaves);
	node->leaves = NULL;
	node->dirty = false;
	node->stub.flags = 0;
	pmb_stub_unlist(node, PMB_WATCHED);
	pg_atomic_fetch_sub_u32(&tree->chain.nresident, 1);
	return true;
}

/* Report that a read of the node file has failed.  If the file is at fault, the next use loads the tree again. */
void
pmb_node_file_failed(PmbTree *tree)
{
	int error = errno;
	char path[MAXPGPATH];

	if (error != EMFILE && error != ENFILE && error != ENOMEM)
		pmb_registry_condemn(tree);
	pmb_node_file_path(&tree->file.id, "", path);
	errno = error;
	ereport(ERROR,
			(errcode_for_file_access(),
			 errmsg("could not read file \"%s\": %m", path),
			 errdetail("The file only caches an index, which is not damaged."),
			 errhint("Try again.")));
}

/* A private copy of a locked node's whole buffer, until the next call.  A pass over its leaves reads the file once. */
const char *
pmb_node_copy_cells(const PmbNode *node)
{
	static char cells[PMB_MAX_BUFFER];
	static const PmbNode *owner;
	static uint32 crc;
	static int len;

	Assert(pmb_is_locked(node));
	if (owner != node || len != node->buf_spilled || crc != node->stub.spill.crc)
	{
		owner = NULL;
		if (node->buf_spilled > 0 && !pmb_extent_read_appended(&node->latch.tree->file, &node->stub.spill, cells, node->buf_spilled))
			pmb_node_file_failed(node->latch.tree);
		owner = node;
		crc = node->stub.spill.crc;
		len = node->buf_spilled;
	}
	if (node->buf_end > len)
		memcpy(cells + len, node->cells, node->buf_end - len);
	return cells;
}

/* Point the leaves at their fences again.  Files can have changed while the tree was saved, so its leaves are then verified anew. */
static void
relocate(PmbNode *node)
{
	const PmbBodyHeader *header = pmb_node_header(node);
	const PmbLeaf *first = node->leaves;
	int nbitmaps = ((first->flags & PMB_LEAF_HAS_DEAD) != 0) + ((first->flags & PMB_LEAF_HAS_HINTS) != 0);
	char *fences = (char *) (header + 1) + (Size) nbitmaps * PMB_BITMAP_BYTES;
	uintptr_t old_fences = (uintptr_t) first->fence;
	int lost = header->epoch != node->latch.tree->file.lists.epoch ? PMB_LEAF_VERIFIED : 0;

	for (PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		leaf->fence = (PmbFence *) (fences + ((uintptr_t) leaf->fence - old_fences));
		leaf->flags &= ~lost;
	}
}

/* Do to a body again what the inserts did that came after it was written.  The cells begin at an offset. */
static void
catch_up(PmbNode *node, const char *cells, int base)
{
	for (int offset = pmb_node_header(node)->buf_end; offset < node->buf_end;)
	{
		const PmbCell *cell = (const PmbCell *) (cells + (offset - base));
		PmbLeaf *leaf = &node->leaves[cell->position];

		Assert(cell->position < node->nleaves);
		leaf->fill.checksum += pmb_slot_checksum(cell->item, cell->len, leaf->fill.count++, cell->fingerprint);
		leaf->fill.low -= leaf->shape.width > 0 ? 0 : cell->len;
		pmb_leaf_link_cell(leaf, offset, cell->fingerprint);
		offset += pmb_cell_size(cell->len);
	}
}

/* Bring back the body of an evicted node, which is not a span. */
void
pmb_node_fetch(PmbNode *node)
{
	PmbTree *tree = node->latch.tree;

	/* A spill since the body went has left it dirty, and lagging by more than what is in memory. */
	bool lags_far = node->dirty && node->buf_spilled > 0;
	const char *cells = lags_far ? pmb_node_copy_cells(node) : node->cells;
	PmbLeaf *leaves = pmb_alloc_raw(&tree->arena, node->stub.size);

	Assert(pmb_is_write_locked(node) && node->leaves == NULL && node->stub.level == 0);
	if (!pmb_extent_read(&tree->file, &node->stub.extent, leaves, node->stub.size))
	{
		int error = errno;

		pmb_free(&tree->arena, leaves);
		errno = error;
		pmb_node_file_failed(tree);
	}

	node->leaves = leaves;
	node->skip = pmb_node_header(node)->skip;
	relocate(node);
	Assert(lags_far || pmb_node_header(node)->buf_end >= node->buf_spilled);
	catch_up(node, cells, lags_far ? 0 : node->buf_spilled);
	pg_atomic_fetch_add_u32(&tree->chain.nresident, 1);
}
