/*
 * body.c
 *	  Making the body of a node: its leaves' headers, bitmaps and fences, packed tightly.
 *
 * Most leaves have no dead slots and a short fence, so reserving room for the
 * worst case would more than double what a tree takes.
 */
#include "postgres.h"

#include "cache/node.h"

/* When so many leaves of a node have needed a bitmap, the others probably will, and get theirs at once. */
#define SINGLE_BITMAPS 4

StaticAssertDecl(sizeof(PmbLeaf) == 64, "a leaf's header is one cache line");

const uint8 pmb_no_slots[PMB_BITMAP_BYTES];

static inline Size
bitmaps_size(int flags)
{
	return (Size) (((flags & PMB_LEAF_HAS_DEAD) != 0) + ((flags & PMB_LEAF_HAS_HINTS) != 0)) * PMB_BITMAP_BYTES;
}

static inline Size
fixed_size(int nleaves)
{
	return nleaves * sizeof(PmbLeaf) + TYPEALIGN(PMB_HEAD_STRIDE, nleaves) * sizeof(uint64) + sizeof(PmbBodyHeader);
}

/* Copy what a leaf has beyond its header, for a leaf that may have more bitmaps.  Returns the end. */
static inline char *
copy_rest(PmbLeaf *leaf, const PmbLeaf *from, char *to)
{
	if (leaf->flags & PMB_LEAF_HAS_HINTS)
		to = (char *) memcpy(to, pmb_hinted_slots(from), PMB_BITMAP_BYTES) + PMB_BITMAP_BYTES;
	if (leaf->flags & PMB_LEAF_HAS_DEAD)
		to = (char *) memcpy(to, pmb_dead_slots(from), PMB_BITMAP_BYTES) + PMB_BITMAP_BYTES;
	leaf->fence = (PmbFence *) to;
	pmb_fence_copy(leaf->fence, from->fence);
	return to + SHORTALIGN(leaf->fence->size);
}

/* The leaves that a mask names get a flag, and an empty bitmap for it unless they have one. */
static PmbBody
make(PmbTree *tree, const PmbLeaf *leaves, int nleaves, const PmbBodyHeader *header, uint64 mask, int flag)
{
	PmbBody body = {.size = fixed_size(nleaves) + PMB_KEY_SLACK, .nleaves = nleaves};
	char *next;

	Assert(nleaves > 0 && nleaves <= PMB_NODE_LEAVES);
	for (int i = 0; i < nleaves; i++)
		body.size += bitmaps_size(leaves[i].flags | (mask >> i & 1 ? flag : 0)) + SHORTALIGN(leaves[i].fence->size);
	body.leaves = pmb_alloc_raw(&tree->arena, body.size);

	memcpy(body.leaves, leaves, nleaves * sizeof(PmbLeaf));
	next = (char *) body.leaves + fixed_size(nleaves);
	memcpy(next - sizeof(PmbBodyHeader), header, sizeof(PmbBodyHeader));
	for (int i = 0; i < nleaves; i++)
	{
		body.leaves[i].flags |= mask >> i & 1 ? flag : 0;
		next = copy_rest(&body.leaves[i], &leaves[i], next);
	}
	return body;
}

/* A body with copies of some leaves, wherever those and their fences are.  The caller gives it to a node, or frees it. */
PmbBody
pmb_body_make(PmbTree *tree, const PmbLeaf *leaves, int nleaves, const PmbBodyHeader *header)
{
	return make(tree, leaves, nleaves, header, 0, 0);
}

/* Put a body in place of a node's own, if it has one.  Its fences must be set.  This cannot fail. */
void
pmb_node_take_body(PmbNode *node, PmbBody body)
{
	PmbTree *tree = node->latch.tree;
	uint64 *heads;

	Assert(pmb_is_write_locked(node) && node->stub.level == 0);
	if (node->leaves != NULL)
		pmb_free(&tree->arena, node->leaves);
	else
		pg_atomic_fetch_add_u32(&tree->chain.nresident, 1);
	node->leaves = body.leaves;
	node->nleaves = body.nleaves;
	node->stub.size = body.size;
	node->dirty = true;

	node->skip = pmb_heads_skip(node->stub.low, node->high);
	heads = pmb_node_heads(node);
	for (int i = 0; i < TYPEALIGN(PMB_HEAD_STRIDE, body.nleaves); i++)
		heads[i] = i < body.nleaves ? pmb_fence_head(node->leaves[i].fence, node->skip) : PG_UINT64_MAX;
}

static int
count_flagged(const PmbNode *node, int flag)
{
	int n = 0;

	for (int i = 0; i < node->nleaves; i++)
		n += (node->leaves[i].flags & flag) != 0;
	return n;
}

/* The bitmap of a leaf that a flag stands for, to be changed.  If the leaf has none yet, the node gets a new body. */
uint8 *
pmb_leaf_bitmap(PmbPlace place, int flag)
{
	PmbNode *node = place.node;

	Assert(pmb_is_write_locked(node) && (flag == PMB_LEAF_HAS_DEAD || flag == PMB_LEAF_HAS_HINTS));
	if (!(pmb_leaf_at(place)->flags & flag))
	{
		uint64 mask = count_flagged(node, flag) < SINGLE_BITMAPS ? pmb_leaf_bit(place.position) : PG_UINT64_MAX;

		pmb_node_take_body(node, make(node->latch.tree, node->leaves, node->nleaves, pmb_node_header(node), mask, flag));
	}
	node->dirty = true;
	return unconstify(uint8 *, flag == PMB_LEAF_HAS_DEAD ? pmb_dead_slots(pmb_leaf_at(place)) : pmb_hinted_slots(pmb_leaf_at(place)));
}
