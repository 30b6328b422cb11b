/*
 * node.h
 *	  A last-level node, as whoever has locked it sees it.
 *
 * Nodes form a chain in key order, and are locked from left to right.  A pointer
 * to one is good only while it is locked; access.h has the ways to get there.
 */
#ifndef PMB_CACHE_NODE_H
#define PMB_CACHE_NODE_H

#include "access/xlog.h"

#include "cache/handle.h"

#define PMB_NODE_LEAVES 40

/* How many leaves a node starts with. */
#define PMB_LOADED_LEAVES 30

/* The stamps of a node that is out of use. */
#define PMB_DEAD_NODE PG_UINT64_MAX

/* What a leaf may keep in spare memory.  extras.c alone makes and frees these. */
typedef struct PmbExtras
{
	char *mirror;						 /* a copy in DRAM of a hot leaf's page, or NULL */
	uint16 nordered;					 /* the slots whose order it keeps, where sorting is dear */
	uint64 words[FLEXIBLE_ARRAY_MEMBER]; /* of its filter, which the order follows */
} PmbExtras;

#define PMB_LEAF_VERIFIED  0x01 /* its page has passed its checksum since it last came from the device */
#define PMB_LEAF_HAS_DEAD  0x02 /* a bitmap of deleted slots precedes its fence */
#define PMB_LEAF_HAS_HINTS 0x04 /* and before that, one of slots that are dead to all but not logged as such */
#define PMB_LEAF_STUCK	   0x08 /* the last flush of it failed */
#define PMB_LEAF_AWAITED   0x10 /* the device has been asked for its page, and nobody has read it since */
#define PMB_LEAF_MIRRORED  0x20 /* its extras have a mirror; asking them would be a cache miss */

/* The working header of a leaf: one cache line. */
typedef struct PmbLeaf
{
	PmbFence *fence;
	PmbExtras *extras;
	uint32 id;
	PmbLeafShape shape;
	PmbLeafFill fill; /* counting what is buffered */
	uint16 chain;	  /* its newest cell in the surrogate buffer */
	uint8 nbuffered;  /* always its last slots */
	uint8 flags;
	uint8 nkept;		/* flushed cells that its chain goes on to, as a read cache */
	uint8 nwords;		/* of the filter in its extras: see write/newness.c */
	uint64 cell_filter; /* has the pmb_filter_bit of each cell in the chain */
	uint64 thinned;		/* a stamp: when entries last left it, or a leaf that it was split from */
} PmbLeaf;

/* What the hotness-aware multiple split remembers. */
typedef struct PmbHotness
{
	uint64 ps_counter; /* the tree's age at the split before the last */
	uint64 ls_counter; /* and at the last */
	int fanout;		   /* how many nodes that made */
} PmbHotness;

/* What a body holds about its node as a whole. */
typedef struct PmbBodyHeader
{
	PmbHotness hotness;
	XLogRecPtr thinned_at; /* for old_snapshot_threshold: when entries last went or were hinted */
	uint32 epoch;		   /* of the node file, when it was last written there */
	uint16 skip;		   /* the node's, then */
	uint16 buf_end;		   /* likewise: the leaves know nothing of later cells */
} PmbBodyHeader;

/*
 * The part of a node that can be evicted, in one allocation:
 *		leaves | heads | header | each leaf's bitmaps and fence
 * It is made anew whenever one of those changes in size.
 */
typedef struct PmbBody
{
	PmbLeaf *leaves;
	uint32 size;
	int nleaves;
} PmbBody;

/* All that a stub stands for. */
typedef struct PmbTotals
{
	uint32 nodes;
	uint32 leaves;
	uint32 buffered;
} PmbTotals;

/* What every use of a node needs, beyond its leaves.  Only cache/ may look inside. */
typedef struct PmbLatch
{
	LWLock lock;
	PmbTree *volatile tree; /* NULL while the stub is free */
	uint64 resized;			/* a stamp: when its range of keys last changed */
} PmbLatch;

/* Where a node is in the chain and in the node file.  Only cache/ may look inside. */
typedef struct PmbStub
{
	uint64 oldest;	/* no cell of it is of an earlier version; 0 if it has none */
	uint64 born;	/* a stamp */
	uint64 changed; /* and when a leaf of it last moved or was replaced */
	PmbNode *prev;
	PmbNode *next;
	PmbFence *low;
	uint32 size;   /* of its body, or of a span's list */
	uint32 number; /* in a standby's leaf map */

	dlist_node links[PMB_NODE_LISTS];
	PmbExtent extent;
	PmbExtent spill;  /* has the cells before buf_spilled */
	PmbTotals totals; /* of a span */
	uint8 level;	  /* above 0 it is a span: see span.c */
	uint8 listed;	  /* a bit for each list */
	uint8 flags;
} PmbStub;

#define PMB_STUB_HOT	 0x01
#define PMB_STUB_DIVIDED 0x02 /* from its left sibling, only because it was hot */
#define PMB_STUB_EXTRAS	 0x04 /* a leaf of it may have some */
#define PMB_STUB_WARM	 0x08 /* it, or a node of its span, was in memory when the tree was saved */
#define PMB_STUB_IN_USE	 0x10 /* and was being used */

/*
 * This struct stays in memory when the node's body and cells are evicted, and is
 * then called a stub.  Its memory stays a stub for ever, though of any tree.  Its
 * lock covers its leaves too, and its low fence never changes.
 */
struct PmbNode
{
	PmbLatch latch;
	PmbLeaf *leaves;	/* the body, or NULL while that is evicted */
	char *cells;		/* the surrogate buffer from buf_spilled on, or NULL */
	uint32 temperature; /* concurrent readers may lose some uses */
	uint16 tick;		/* at which that held */
	uint16 skip;		/* ordered bytes that all its keys share */
	uint16 buf_end;		/* the offset of the next cell */
	uint16 nbuffered;
	PmbBundleTag bundle; /* the last that had a record of it */
	uint8 nleaves;
	bool dirty; /* its body differs from its extent by more than new cells */

	/* The second cache line begins here. */
	PmbFence *high;	 /* the next node's low fence, or NULL */
	uint16 buf_size; /* in memory */
	uint16 buf_spilled;
	uint16 buf_flushed; /* a repack would drop at least so many bytes of cells */
	PmbLogTurn turn;	/* of its last change */
	PmbStub stub;
} pg_attribute_aligned(64);

/* A leaf, by its locked node. */
typedef struct PmbPlace
{
	PmbNode *node;
	int position;
} PmbPlace;

/* body.c */
extern const uint8 pmb_no_slots[PMB_BITMAP_BYTES];
extern PmbBody pmb_body_make(PmbTree *tree, const PmbLeaf *leaves, int nleaves, const PmbBodyHeader *header);
extern void pmb_node_take_body(PmbNode *node, PmbBody body);
extern uint8 *pmb_leaf_bitmap(PmbPlace place, int flag);

/* The shared memory that a tree takes now. */
static inline int64
pmb_tree_bytes(PmbTree *tree)
{
	return (int64) (sizeof(PmbTree) + tree->arena.bytes + pg_atomic_read_u32(&tree->chain.nstubs) * sizeof(PmbNode));
}

/* For assertions. */
static inline bool
pmb_is_locked(const PmbNode *node)
{
	return LWLockHeldByMe((LWLock *) &node->latch.lock);
}

static inline bool
pmb_is_write_locked(const PmbNode *node)
{
	return LWLockHeldByMeInMode((LWLock *) &node->latch.lock, LW_EXCLUSIVE);
}

/* A leaf's bit in a mask of its node's leaves. */
static inline uint64
pmb_leaf_bit(int position)
{
	return UINT64CONST(1) << position;
}

/* The heads of a node's fences, after the bytes that it skips. */
static inline uint64 *
pmb_node_heads(const PmbNode *node)
{
	return (uint64 *) (node->leaves + node->nleaves);
}

static inline PmbBodyHeader *
pmb_node_header(const PmbNode *node)
{
	return (PmbBodyHeader *) (pmb_node_heads(node) + TYPEALIGN(PMB_HEAD_STRIDE, node->nleaves));
}

static inline const uint8 *
pmb_dead_slots(const PmbLeaf *leaf)
{
	return leaf->flags & PMB_LEAF_HAS_DEAD ? (const uint8 *) leaf->fence - PMB_BITMAP_BYTES : pmb_no_slots;
}

static inline const uint8 *
pmb_hinted_slots(const PmbLeaf *leaf)
{
	int before = leaf->flags & PMB_LEAF_HAS_DEAD ? 2 * PMB_BITMAP_BYTES : PMB_BITMAP_BYTES;

	return leaf->flags & PMB_LEAF_HAS_HINTS ? (const uint8 *) leaf->fence - before : pmb_no_slots;
}

/* The directory entry that a leaf would have if all were retired. */
static inline PmbDirEntry
pmb_working_entry(const PmbLeaf *leaf)
{
	return (PmbDirEntry){pmb_fill_part(leaf->id, &leaf->fill), pmb_dead_part(leaf->id, pmb_dead_slots(leaf)),
						 pmb_shape_part(leaf->id, &leaf->shape, leaf->fence)};
}

/* Valid until the node is unlocked or changed. */
static inline PmbLeaf *
pmb_leaf_at(PmbPlace place)
{
	Assert(pmb_is_locked(place.node) && place.position >= 0 && place.position < place.node->nleaves);
	return &place.node->leaves[place.position];
}

static inline PmbFence *
pmb_low_fence(PmbPlace place)
{
	return pmb_leaf_at(place)->fence;
}

/* For old_snapshot_threshold: note that a snapshot from before now may miss entries of a node. */
static inline void
pmb_node_note_thinned(PmbNode *node)
{
	Assert(pmb_is_write_locked(node));
	node->dirty = true;
	if (pmb_snapshots_expire())
		pmb_node_header(node)->thinned_at = GetXLogInsertRecPtr();
}

static inline XLogRecPtr
pmb_node_thinned_at(const PmbNode *node)
{
	return pmb_node_header(node)->thinned_at;
}

/* The fence at which a leaf ends, or NULL for the last. */
static inline PmbFence *
pmb_high_fence(const PmbNode *node, int position)
{
	Assert(pmb_is_locked(node) && position < node->nleaves);
	return position + 1 < node->nleaves ? node->leaves[position + 1].fence : node->high;
}

/* A node's recent uses.  Each tick halves them, which is worked out only when it is asked. */
static inline uint32
pmb_node_temperature(const PmbNode *node)
{
	uint16 ticks = (uint16) *pmb_tick - node->tick;

	return ticks < 32 ? node->temperature >> ticks : 0;
}

/* Will retiring find the node? */
static inline bool
pmb_node_is_waiting(const PmbNode *node)
{
	return node->stub.oldest != 0 && (node->stub.listed & 1 << PMB_WAITING) != 0;
}

static inline bool
pmb_node_is_hot(const PmbNode *node)
{
	return (node->stub.flags & PMB_STUB_HOT) != 0;
}

/* The bytes that heads leave out, between two fences. */
static inline int
pmb_heads_skip(const PmbFence *low, const PmbFence *high)
{
	return PMB_WITHOUT(PMB_PREFIX_HEADS) ? 0 : pmb_fences_share(low, high);
}

/* The leaf of a node, within whose range the probe must lie. */
static inline int
pmb_node_search(const PmbKeyDesc *desc, const PmbNode *node, const PmbProbe *probe, bool backward)
{
	PmbFenceArray fences = {pmb_node_heads(node), (const char *) &node->leaves[0].fence,
							sizeof(PmbLeaf), node->nleaves, node->skip};

	return pmb_search_fences(desc, &fences, probe, backward);
}

/* Does the probe belong to a node further right? */
static inline bool
pmb_beyond_node(const PmbKeyDesc *desc, const PmbNode *node, const PmbProbe *probe, bool backward)
{
	return node->high != NULL && pmb_compare_fence(desc, probe, node->high) >= (int) backward;
}

/* Can entries equal to the probe, which lies in this leaf, be in the next too? */
static inline bool
pmb_key_continues(const PmbKeyDesc *desc, PmbPlace place, const PmbProbe *after)
{
	const PmbNode *node = place.node;
	const PmbFence *high;
	uint64 low_head;
	uint64 high_head;

	pmb_probe_heads(after, node->skip, &low_head, &high_head);
	if (likely(place.position + 1 < node->nleaves && pmb_node_heads(node)[place.position + 1] > high_head))
		return false;
	high = pmb_high_fence(node, place.position);
	return high != NULL && high->has_tid && pmb_compare_fence(desc, after, high) > 0;
}

/*
 * Have a leaf verified on its next read, since its page comes from the device.  The shared
 * lock will do: those who hold it change no flag but PMB_LEAF_VERIFIED and PMB_LEAF_AWAITED.
 */
static inline void
pmb_leaf_doubt(PmbNode *node, const PmbLeaf *leaf)
{
	Assert(pmb_is_locked(node));
	if (!(leaf->flags & PMB_LEAF_VERIFIED))
		return;
	node->leaves[leaf - node->leaves].flags &= ~PMB_LEAF_VERIFIED;
	node->dirty = true;
}

#endif /* PMB_CACHE_NODE_H */
