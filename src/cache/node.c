/*
 * node.c
 *	  The memory of last-level nodes.
 *
 * None of this is logged.  Each load, and each standby, makes its own nodes.
 */
#include "postgres.h"

#include "cache/node.h"

StaticAssertDecl(offsetof(PmbStub, lock) == 64, "what every use of a node needs begins a cache line");
StaticAssertDecl(PMB_NODE_LEAVES % PMB_HEAD_STRIDE == 0, "heads are read in strides");
StaticAssertDecl(offsetof(PmbNode, leaves) + PMB_NODE_LEAVES * sizeof(PmbLeaf) + 1024 <= PMB_NODE_SIZE,
				 "even a full node has a surrogate buffer");

/* Unlock an unlinked node, and keep it for reuse.  Whoever still has a pointer to it will see that it is dead. */
void
pmb_node_put_aside(PmbTree *tree, PmbNode *node)
{
	Assert(pmb_is_write_locked(node));
	node->stub.born = node->stub.resized = node->stub.changed = PMB_DEAD_NODE;
	SpinLockAcquire(&tree->chain.mutex);
	node->stub.next = tree->chain.spare_nodes;
	tree->chain.spare_nodes = node;
	SpinLockRelease(&tree->chain.mutex);
	LWLockRelease(&node->stub.lock);
}

/*
 * An empty node, locked exclusively.  Short of memory this raises an error if
 * the node is a must, and otherwise returns NULL.
 */
PmbNode *
pmb_node_new(PmbTree *tree, bool must)
{
	PmbNode *node;

	SpinLockAcquire(&tree->chain.mutex);
	node = tree->chain.spare_nodes;
	if (node != NULL)
		tree->chain.spare_nodes = node->stub.next;
	SpinLockRelease(&tree->chain.mutex);

	if (node == NULL)
	{
		node = must ? pmb_alloc(&tree->arena, PMB_NODE_SIZE) : pmb_try_alloc(&tree->arena, PMB_NODE_SIZE);
		if (node == NULL)
			return NULL;
		LWLockInitialize(&node->stub.lock, pmb_tranche(PMB_LOCK_NODE));
	}

	/* Whoever else locks a dead node lets go at once, so this may come out of order. */
	LWLockAcquire(&node->stub.lock, LW_EXCLUSIVE);
	node->stub.born = node->stub.resized = node->stub.changed = pmb_new_stamp(tree);
	node->stub.prev = node->stub.next = NULL;
	node->stub.thinned_at = InvalidXLogRecPtr;
	node->high = NULL;
	node->nleaves = 0;
	node->nbuffered = 0;
	node->buf_start = PMB_NODE_SIZE;
	node->stub.uses = 0;
	node->stub.hot = false;
	node->stub.divided = false;
	node->bundle = 0;
	node->stub.temperature = 0;
	node->stub.hotness = (PmbHotness){.fanout = 2};
	return node;
}

/* Call after a change to the node's leaves or to its high fence. */
void
pmb_node_refresh(PmbTree *tree, PmbNode *node)
{
	Assert(pmb_is_write_locked(node) && node->nleaves > 0);
	node->stub.changed = pmb_new_stamp(tree);
	node->skip = pmb_heads_skip(node->leaves[0].fence, node->high);
	for (int i = 0; i < PMB_NODE_LEAVES; i++)
		node->heads[i] = i < node->nleaves ? pmb_fence_head(node->leaves[i].fence, node->skip) : PG_UINT64_MAX;
}
