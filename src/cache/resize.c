/*
 * resize.c
 *	  Splitting and joining last-level nodes.
 *
 * None of this is logged.  Each load, and each standby, makes its own nodes.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "cache/access.h"
#include "cache/buffer.h"
#include "cache/leaf_map.h"
#include "cache/resize.h"
#include "cache/upper.h"
#include "log/bundle.h"

/* LodgeTree's t: how much shorter or longer the interval between splits must be to count. */
#define HOTNESS_FACTOR 2

/* Make a node's right neighbour, if it has one, point back at it. */
static void
link_back(PmbNode *node)
{
	PmbNode *next = pmb_lock_next(node, LW_EXCLUSIVE);

	if (next == NULL)
		return;
	next->stub.prev = node;
	pmb_unlock(next);
}

/* Move the leaves from a position on, and their cells, to a new right sibling, and unlock that. */
static void
split_off(PmbTree *tree, PmbNode *node, int position, PmbNode *right)
{
	Assert(pmb_is_write_locked(node) && position > 0 && position < node->nleaves);
	right->nleaves = node->nleaves - position;
	memcpy(right->leaves, &node->leaves[position], right->nleaves * sizeof(PmbLeaf));
	pmb_buffer_adopt(right, node);
	right->stub.prev = node;
	right->stub.next = node->stub.next;
	right->stub.hotness = node->stub.hotness;
	right->stub.hot = node->stub.hot;
	right->stub.temperature = node->stub.temperature /= 2;
	right->stub.thinned_at = node->stub.thinned_at;
	right->high = node->high;
	right->bundle = node->bundle;
	pmb_node_refresh(tree, right);

	node->nleaves = position;
	node->stub.next = right;
	node->high = right->leaves[0].fence;
	link_back(right);
	pmb_leaf_map_note_node(tree, right);
	pmb_unlock(right);
}

static void
finish_resize(PmbTree *tree, PmbNode *node, int nodes_changed)
{
	pmb_buffer_repack(node);
	pmb_node_refresh(tree, node);
	node->stub.resized = node->stub.changed;
	pg_atomic_fetch_add_u64(&tree->chain.resizes, nodes_changed);
	if (pmb_upper_lags(tree, true))
		pmb_wake_worker();
}

/* Split an exclusively locked node in two, before a position. */
void
pmb_node_divide(PmbTree *tree, PmbNode *node, int position)
{
	split_off(tree, node, position, pmb_node_new(tree, true));
	finish_resize(tree, node, 1);
}

/*
 * LodgeTree's M: how many nodes a split should make.  A node that filled much faster than last time splits into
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
	uint64 global_counter = pg_atomic_read_u64(&tree->chain.age);
	PmbCounter kind;
	int wanted = wanted_fanout(&node->stub.hotness, global_counter, &kind);
	int free_slots = pmb_upper_free_slots(tree);
	int limit = wanted < free_slots ? wanted : Max(free_slots, 2); /* formula 1 */
	int nleaves = node->nleaves;
	PmbNode *siblings[PMB_MAX_FANOUT];
	int fanout = 1;

	Assert(pmb_is_write_locked(node) && nleaves >= PMB_MAX_FANOUT);

	/* Short of memory, two will do. */
	while (fanout < limit && (siblings[fanout] = pmb_node_new(tree, fanout == 1)) != NULL)
		fanout++;

	node->stub.hotness = (PmbHotness){node->stub.hotness.ls_counter, global_counter, fanout};
	for (int i = fanout - 1; i > 0; i--)
		split_off(tree, node, nleaves * i / fanout, siblings[i]);
	PMB_CRASH_POINT("split-node");
	finish_resize(tree, node, fanout - 1);
	pmb_count(tree, kind, 1);
}

/*
 * Take over the leaves of the next node, and unlock that.  Both are locked and
 * have empty buffers, and the next has no record in an open bundle.
 */
void
pmb_node_absorb_flushed(PmbTree *tree, PmbNode *node, PmbNode *right)
{
	Assert(pmb_is_write_locked(node) && pmb_is_write_locked(right) && right == node->stub.next);
	Assert(node->nleaves + right->nleaves <= PMB_NODE_LEAVES);
	Assert(node->nbuffered == 0 && right->nbuffered == 0);

	memcpy(&node->leaves[node->nleaves], right->leaves, right->nleaves * sizeof(PmbLeaf));
	node->nleaves += right->nleaves;
	for (int i = 0; i < node->nleaves; i++)
		node->leaves[i].nkept = 0;
	node->stub.next = right->stub.next;
	node->stub.hot |= right->stub.hot;
	node->stub.temperature += right->stub.temperature;
	node->stub.thinned_at = Max(node->stub.thinned_at, right->stub.thinned_at);
	node->high = right->high;
	finish_resize(tree, node, 1);
	link_back(node);
	pmb_leaf_map_note_node(tree, node);
	pmb_node_put_aside(tree, right);
}

/* Take over the leaves of the next node, which must fit, and unlock that.  Both are locked exclusively. */
void
pmb_node_absorb(PmbHandle *handle, PmbNode *node, PmbNode *right)
{
	pmb_buffer_flush_node(handle, node);
	pmb_buffer_flush_node(handle, right);
	pmb_bundle_write(&handle->tree->log, &handle->storage, right->bundle);
	pmb_node_absorb_flushed(handle->tree, node, right);
}
