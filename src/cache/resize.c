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
#include "cache/stub.h"
#include "cache/upper.h"
#include "log/bundle.h"

/* LodgeTree's t: how much shorter or longer the interval between splits must be to count. */
#define HOTNESS_FACTOR 2

static void
finish_resize(PmbNode *node)
{
	pmb_stub_note_resized(node, 1);
	if (pmb_upper_lags(node->latch.tree, true))
		pmb_wake_worker();
}

/* Move the leaves of a node from a position on, and their cells, to a new right sibling. */
void
pmb_node_divide(PmbNode *node, int position)
{
	PmbTree *tree = node->latch.tree;
	PmbBody left_body;
	PmbBody right_body;
	PmbFence *middle;
	char *cells;
	PmbNode *right;

	Assert(pmb_is_write_locked(node) && position > 0 && position < node->nleaves);
	pmb_leaf_map_reserve(tree, 0);
	pmb_buffer_recall(node);
	left_body = pmb_body_make(tree, node->leaves, position, pmb_node_header(node));
	right_body = pmb_body_make(tree, node->leaves + position, node->nleaves - position, pmb_node_header(node));
	middle = pmb_stub_fence(tree, right_body.leaves->fence);
	cells = node->cells != NULL ? pmb_alloc_raw(&tree->arena, node->buf_size) : NULL;
	pmb_stubs_take(tree, &right, 1);

	pmb_stub_link(node, right, middle, node->high);
	pmb_node_take_body(right, right_body);
	pmb_node_take_body(node, left_body);
	if (cells != NULL)
		pmb_buffer_divide(node, right, cells);
	right->stub.flags = node->stub.flags & (PMB_STUB_HOT | PMB_STUB_EXTRAS);
	if (pmb_node_is_hot(right))
		pmb_stub_list(right, PMB_WATCHED);
	right->temperature = node->temperature /= 2;
	right->tick = node->tick;
	right->bundle = node->bundle;
	right->turn = node->turn;

	pmb_stub_link_back(right);
	pmb_leaf_map_note_node(right);
	pmb_unlock(right);
	finish_resize(node);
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
	PmbHotness *hotness = &pmb_node_header(node)->hotness;

	/* New leaves are the clock: they follow the inserts, and are cheap to count. */
	uint64 global_counter = pg_atomic_read_u64(&tree->chain.age);
	PmbCounter kind;
	int wanted = wanted_fanout(hotness, global_counter, &kind);
	int free_slots = pmb_upper_free_slots(tree);
	int fanout = wanted < free_slots ? wanted : Max(free_slots, 2); /* formula 1 */
	int nleaves = node->nleaves;

	Assert(pmb_is_write_locked(node) && nleaves >= PMB_MAX_FANOUT);
	*hotness = (PmbHotness){hotness->ls_counter, global_counter, fanout};
	for (int i = fanout - 1; i > 0; i--)
		pmb_node_divide(node, nleaves * i / fanout);
	PMB_CRASH_POINT("split-node");
	pmb_count(tree, kind, 1);
}

/*
 * Take over the leaves of the next node, and unlock that.  Both are locked and
 * have empty buffers, and the next has no record in an open bundle.
 */
void
pmb_node_absorb_flushed(PmbNode *node, PmbNode *right)
{
	PmbTree *tree = node->latch.tree;
	PmbBodyHeader header = *pmb_node_header(node);
	PmbLeaf leaves[PMB_NODE_LEAVES];
	PmbBody body;

	Assert(pmb_is_write_locked(node) && pmb_is_write_locked(right) && right == node->stub.next);
	Assert(node->nleaves + right->nleaves <= PMB_NODE_LEAVES);

	pmb_buffer_release(node);
	pmb_buffer_release(right);
	memcpy(leaves, node->leaves, node->nleaves * sizeof(PmbLeaf));
	memcpy(leaves + node->nleaves, right->leaves, right->nleaves * sizeof(PmbLeaf));
	header.thinned_at = Max(header.thinned_at, pmb_node_thinned_at(right));
	body = pmb_body_make(tree, leaves, node->nleaves + right->nleaves, &header);

	node->stub.next = right->stub.next;
	node->high = right->high;
	node->turn = pmb_turn_after_both(node->turn, right->turn);
	pmb_node_take_body(node, body);
	node->stub.flags |= right->stub.flags & PMB_STUB_EXTRAS;
	node->temperature = pmb_node_temperature(node) + pmb_node_temperature(right);
	node->tick = *pmb_tick;
	finish_resize(node);
	pmb_stub_link_back(node);
	pmb_leaf_map_note_node(node);
	pmb_leaf_map_forget(right);
	pmb_extent_free(&tree->file, &right->stub.extent);
	pmb_extent_free(&tree->file, &right->stub.spill);
	pmb_stub_free(right);
}

/* Take over the leaves of the next node, which must fit, and unlock that.  Both are locked exclusively. */
void
pmb_node_absorb(PmbHandle *handle, PmbNode *node, PmbNode *right)
{
	pmb_buffer_flush_node(handle, node);
	pmb_buffer_flush_node(handle, right);
	pmb_bundle_write(&handle->tree->log, &handle->storage, right->bundle);
	pmb_node_absorb_flushed(node, right);
}
