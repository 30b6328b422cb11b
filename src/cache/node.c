/*
 * node.c
 *	  Last-level nodes: walking, splitting and joining them.
 *
 * None of this is logged.  Each load, and each standby, makes its own nodes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/buffer.h"

/* The paper's t: how much shorter or longer an interval must be to count. */
#define HOTNESS_FACTOR 2

StaticAssertDecl(sizeof(PmbLeaf) == 128, "a working header is two cache lines");
StaticAssertDecl(PMB_NODE_LEAVES % PMB_HEAD_STRIDE == 0, "heads are read in strides");
StaticAssertDecl(offsetof(PmbNode, leaves) + PMB_NODE_LEAVES * sizeof(PmbLeaf) + 1024 <= PMB_NODE_SIZE,
				 "even a full node has a surrogate buffer");

/* A search that still finds it in old upper levels will see that it is dead. */
static void
put_aside(PmbTree *tree, PmbNode *node)
{
	node->born = node->resized = node->changed = PMB_DEAD_NODE;
	SpinLockAcquire(&tree->mutex);
	node->next = tree->spare_nodes;
	tree->spare_nodes = node;
	SpinLockRelease(&tree->mutex);
}

static PmbNode *
try_new_node(PmbTree *tree, bool must)
{
	PmbNode *node;

	SpinLockAcquire(&tree->mutex);
	node = tree->spare_nodes;
	if (node != NULL)
		tree->spare_nodes = node->next;
	SpinLockRelease(&tree->mutex);

	if (node == NULL)
	{
		node = must ? pmb_alloc(&tree->arena, PMB_NODE_SIZE) : pmb_try_alloc(&tree->arena, PMB_NODE_SIZE);
		if (node == NULL)
			return NULL;
		LWLockInitialize(&node->lock, pmb_tranche(PMB_LOCK_NODE));
	}
	node->born = node->resized = node->changed = pmb_new_stamp(tree);
	node->next = NULL;
	node->high = NULL;
	node->nleaves = 0;
	node->nbuffered = 0;
	node->buf_start = PMB_NODE_SIZE;
	node->uses = 0;
	node->hot = false;
	node->divided = false;
	node->bundle = 0;
	node->temperature = 0;
	node->hotness = (PmbHotness){.fanout = 2};
	return node;
}

/* An empty node.  It needs no lock until it is linked. */
PmbNode *
pmb_node_new(PmbTree *tree)
{
	return try_new_node(tree, true);
}

/* Call after a change to the node's leaves or to its high fence. */
void
pmb_node_refresh(PmbTree *tree, PmbNode *node)
{
	node->changed = pmb_new_stamp(tree);
	node->skip = pmb_heads_skip(node->leaves[0].fence, node->high);
	for (int i = 0; i < PMB_NODE_LEAVES; i++)
		node->heads[i] = i < node->nleaves ? pmb_fence_head(node->leaves[i].fence, node->skip) : PG_UINT64_MAX;
}

/* Move the leaves from a position on, and their cells, to a new right sibling. */
static void
split_off(PmbTree *tree, PmbNode *node, int position, PmbNode *right)
{
	right->nleaves = node->nleaves - position;
	memcpy(right->leaves, &node->leaves[position], right->nleaves * sizeof(PmbLeaf));
	pmb_buffer_adopt(right, node);
	right->next = node->next;
	right->high = node->high;
	right->hotness = node->hotness;
	right->bundle = node->bundle;
	right->hot = node->hot;
	right->temperature = node->temperature /= 2;
	pmb_node_refresh(tree, right);

	node->nleaves = position;
	node->next = right;
	node->high = right->leaves[0].fence;
}

static void
finish_resize(PmbTree *tree, PmbNode *node, int nodes_changed)
{
	pmb_buffer_repack(node);
	pmb_node_refresh(tree, node);
	node->resized = node->changed;
	pg_atomic_fetch_add_u64(&tree->resizes, nodes_changed);
	if (pmb_upper_lags(tree, true))
		pmb_wake_worker();
}

/* Split an exclusively locked node in two, before a position. */
void
pmb_node_divide(PmbTree *tree, PmbNode *node, int position)
{
	split_off(tree, node, position, pmb_node_new(tree));
	finish_resize(tree, node, 1);
}

/*
 * The paper's M.  A node that filled much faster than last time splits into
 * one more node than then, and one that filled much slower into one less.
 */
static int
wanted_fanout(const PmbHotness *hotness, uint64 global_counter, PmbCounter *kind)
{
	uint64 interval_lp = hotness->ls_counter - hotness->ps_counter;
	uint64 interval_nl = global_counter - hotness->ls_counter;

	*kind = PMB_COUNT_NORMAL_SPLITS;
	if (!pmb_multiple_split)
		return 2;
	if (interval_lp > HOTNESS_FACTOR * interval_nl)
	{
		*kind = PMB_COUNT_ADDING_SPLITS;
		return Min(hotness->fanout + 1, PMB_MAX_FANOUT);
	}
	if (hotness->ls_counter > 0 && interval_nl > HOTNESS_FACTOR * interval_lp)
	{
		*kind = PMB_COUNT_REDUCING_SPLITS;
		return Max(hotness->fanout - 1, 2);
	}
	return hotness->fanout;
}

/* The hotness-aware multiple split, of an exclusively locked node. */
void
pmb_node_split(PmbTree *tree, PmbNode *node)
{
	/* New leaves are the clock: they follow the inserts, and are cheap to count. */
	uint64 global_counter = pg_atomic_read_u64(&tree->age);
	PmbCounter kind;
	int wanted = wanted_fanout(&node->hotness, global_counter, &kind);
	int free_slots = pmb_upper_free_slots(tree);
	int limit = wanted < free_slots ? wanted : Max(free_slots, 2); /* formula 1 */
	int nleaves = node->nleaves;
	PmbNode *siblings[PMB_MAX_FANOUT];
	int fanout = 1;

	/* Short of memory, two will do. */
	while (fanout < limit && (siblings[fanout] = try_new_node(tree, fanout == 1)) != NULL)
		fanout++;

	node->hotness = (PmbHotness){node->hotness.ls_counter, global_counter, fanout};
	for (int i = fanout - 1; i > 0; i--)
		split_off(tree, node, nleaves * i / fanout, siblings[i]);
	PMB_CRASH_POINT("split-node");
	finish_resize(tree, node, fanout - 1);
	pmb_count(tree, kind, 1);
}

/*
 * Take over the leaves of the next node.  Both are locked and have empty
 * buffers, and that one has no record in an open bundle.  It is unlocked.
 */
void
pmb_node_absorb(PmbTree *tree, PmbNode *node)
{
	PmbNode *right = node->next;

	Assert(node->nleaves + right->nleaves <= PMB_NODE_LEAVES);
	Assert(node->nbuffered == 0 && right->nbuffered == 0);

	memcpy(&node->leaves[node->nleaves], right->leaves, right->nleaves * sizeof(PmbLeaf));
	node->nleaves += right->nleaves;
	for (int i = 0; i < node->nleaves; i++)
		node->leaves[i].nkept = 0;
	node->next = right->next;
	node->high = right->high;
	node->hot |= right->hot;
	node->temperature += right->temperature;
	finish_resize(tree, node, 1);

	put_aside(tree, right);
	pmb_unlock(right);
}

PmbNode *
pmb_walk_first(PmbTree *tree, LWLockMode mode)
{
	LWLockAcquire(&tree->first->lock, mode);
	return tree->first;
}

/*
 * Step to the next node, locking it before unlocking this one, so that no leaf
 * is missed or met twice.  Returns NULL at the end.
 */
PmbNode *
pmb_walk_next(PmbNode *node, LWLockMode mode)
{
	PmbNode *next = node->next;

	/* A walk always holds a lock, which would hold off a cancel to its end. */
	if (unlikely(QueryCancelPending || ProcDiePending) && InterruptHoldoffCount == 1)
	{
		pmb_unlock(node);
		CHECK_FOR_INTERRUPTS();
		ereport(ERROR,
				(errcode(ERRCODE_QUERY_CANCELED),
				 errmsg("canceling statement due to user request")));
	}
	if (next != NULL)
		LWLockAcquire(&next->lock, mode);
	pmb_unlock(node);
	return next;
}
