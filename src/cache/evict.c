/*
 * evict.c
 *	  Writing a node's body and cells to the node file, and reading them back.
 *
 * The cells go along, so evicting touches neither the pool nor the log, and any
 * process can do it for any tree.  It holds only the node's lock, which keeps the
 * tree from being removed.
 */
#include "postgres.h"

#include "cache/evict.h"
#include "cache/extras.h"

/* Returns how many parts there are. */
static int
describe(const PmbNode *node, PmbLeaf *leaves, char *cells, struct iovec *parts)
{
	parts[0] = (struct iovec){leaves, node->stub.size};
	if (cells == NULL)
		return 1;
	parts[1] = (struct iovec){cells + node->buf_start, node->buf_size - node->buf_start};
	return 2;
}

/* Free a node's body and cells, after writing them if need be.  Returns false, with errno set, if that fails. */
bool
pmb_node_evict(PmbNode *node)
{
	PmbTree *tree = node->latch.tree;
	struct iovec parts[2];

	Assert(pmb_is_write_locked(node) && node->leaves != NULL);
	pmb_node_drop_extras(node, false);
	if (node->dirty)
	{
		pmb_node_header(node)->epoch = tree->file.lists.epoch;
		pmb_node_header(node)->skip = node->skip;
		if (!pmb_extent_write(&tree->file, &node->stub.extent, parts, describe(node, node->leaves, node->cells, parts)))
			return false;
	}

	pmb_free(&tree->arena, node->leaves);
	if (node->cells != NULL)
		pmb_free(&tree->arena, node->cells);
	node->leaves = NULL;
	node->cells = NULL;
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

/* Bring back the body and cells of an evicted node, which is not a span. */
void
pmb_node_fetch(PmbNode *node)
{
	PmbTree *tree = node->latch.tree;
	PmbLeaf *leaves = pmb_alloc_raw(&tree->arena, node->stub.size);
	char *cells = node->buf_size > 0 ? pmb_alloc_raw(&tree->arena, node->buf_size) : NULL;
	struct iovec parts[2];

	Assert(pmb_is_write_locked(node) && node->leaves == NULL && node->stub.level == 0);
	if (!pmb_extent_read(&tree->file, &node->stub.extent, parts, describe(node, leaves, cells, parts)))
	{
		int error = errno;

		pmb_free(&tree->arena, leaves);
		if (cells != NULL)
			pmb_free(&tree->arena, cells);
		errno = error;
		pmb_node_file_failed(tree);
	}

	node->leaves = leaves;
	node->cells = cells;
	node->dirty = false;
	node->skip = pmb_node_header(node)->skip;
	relocate(node);
	pg_atomic_fetch_add_u32(&tree->chain.nresident, 1);
}
