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

/* How many leaves a node starts with.  The rest of it is surrogate buffer. */
#define PMB_LOADED_LEAVES 30

/* With its chunk header and alignment, it fills one of DSA's size classes. */
#define PMB_NODE_SIZE 7168

/* The stamps of a node that is out of use. */
#define PMB_DEAD_NODE PG_UINT64_MAX

/* What a leaf may keep in spare memory.  extras.c alone makes and frees these. */
typedef struct PmbExtras
{
	char *mirror; /* a copy in DRAM of a hot leaf's page, or NULL */
	uint16 nordered;
	uint16 order[FLEXIBLE_ARRAY_MEMBER]; /* the first nordered slots in key order, where sorting is dear */
} PmbExtras;

#define PMB_LEAF_VERIFIED  0x01 /* its page has passed its checksum */
#define PMB_LEAF_HAS_DEAD  0x02
#define PMB_LEAF_HAS_HINTS 0x04
#define PMB_LEAF_STUCK 0x08 /* the last flush of it failed */

/* The working header of a leaf.  Most uses need only its first cache line. */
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
	uint8 nkept;	   /* flushed cells that its chain goes on to, as a read cache */
	uint8 cell_filter; /* has the pmb_filter_bit of each cell in the chain */
	uint64 thinned;	   /* a stamp: when entries last left it, or a leaf that it was split from */
	uint8 dead[PMB_BITMAP_BYTES];
	uint8 hints[PMB_BITMAP_BYTES]; /* dead to all, but not logged as deleted */
} PmbLeaf;

/* What the hotness-aware multiple split remembers. */
typedef struct PmbHotness
{
	uint64 ps_counter; /* the tree's age at the split before the last */
	uint64 ls_counter; /* and at the last */
	int fanout;		   /* how many nodes that made */
} PmbHotness;

/* Where a node is in the chain, and how it is used.  Only cache/ may look inside. */
typedef struct PmbStub
{
	uint64 born; /* a stamp */
	PmbNode *prev;
	PmbNode *next;
	PmbHotness hotness;
	float temperature;
	bool divided;		   /* from its left sibling, only because it was hot */
	XLogRecPtr thinned_at; /* for old_snapshot_threshold: when entries last went or were hinted */

	/* Every use needs the rest, which shares a cache line with the node's own first fields. */
	LWLock lock;
	uint64 resized; /* a stamp: when its range of keys last changed */
	uint64 changed; /* and when a leaf of it last moved or was replaced */
	uint32 uses;	/* since the last tick; concurrent readers may lose some */
	bool hot;
} PmbStub;

/*
 * Its lock covers its leaves too.  Its low fence never changes, and its memory
 * stays a node for as long as the tree is loaded.
 */
struct PmbNode
{
	PmbStub stub;
	PmbFence *high; /* the next node's low fence, or NULL */
	uint16 nleaves;
	uint16 skip; /* ordered bytes that all its keys share */
	uint16 buf_start;
	uint16 nbuffered;
	PmbBundleTag bundle;		   /* the last that had a record of it */
	uint64 heads[PMB_NODE_LEAVES]; /* of the fences, after those bytes */

	/* The headers grow up from here, and the surrogate buffer down to them. */
	PmbLeaf leaves[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(64);
};

/* A leaf, by its locked node. */
typedef struct PmbPlace
{
	PmbNode *node;
	int position;
} PmbPlace;

extern PmbNode *pmb_node_new(PmbTree *tree, bool must);
extern void pmb_node_put_aside(PmbTree *tree, PmbNode *node);
extern void pmb_node_refresh(PmbTree *tree, PmbNode *node);

/* For assertions. */
static inline bool
pmb_is_locked(const PmbNode *node)
{
	return LWLockHeldByMe((LWLock *) &node->stub.lock);
}

static inline bool
pmb_is_write_locked(const PmbNode *node)
{
	return LWLockHeldByMeInMode((LWLock *) &node->stub.lock, LW_EXCLUSIVE);
}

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
	if (pmb_snapshots_expire())
		node->stub.thinned_at = GetXLogInsertRecPtr();
}

static inline XLogRecPtr
pmb_node_thinned_at(const PmbNode *node)
{
	return node->stub.thinned_at;
}

/* The fence at which a leaf ends, or NULL for the last. */
static inline PmbFence *
pmb_high_fence(const PmbNode *node, int position)
{
	Assert(pmb_is_locked(node) && position < node->nleaves);
	return position + 1 < node->nleaves ? node->leaves[position + 1].fence : node->high;
}

/* A locked node's recent uses. */
static inline float
pmb_node_temperature(const PmbNode *node)
{
	return node->stub.temperature;
}

static inline bool
pmb_node_is_hot(const PmbNode *node)
{
	return node->stub.hot;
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
	PmbFenceArray fences = {node->heads, (const char *) &node->leaves[0].fence,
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
	if (likely(place.position + 1 < node->nleaves && node->heads[place.position + 1] > high_head))
		return false;
	high = pmb_high_fence(node, place.position);
	return high != NULL && high->has_tid && pmb_compare_fence(desc, after, high) > 0;
}

#endif /* PMB_CACHE_NODE_H */
