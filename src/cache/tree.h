/*
 * tree.h
 *	  A loaded index: all that shared memory holds of it.
 *
 * It is only a cache of the pool and the live log, and can be dropped whenever
 * no process is inside it.
 */
#ifndef PMB_CACHE_TREE_H
#define PMB_CACHE_TREE_H

#include "log/log.h"
#include "pool/space.h"

#define PMB_NODE_LEAVES 40

/* With its chunk header and alignment, it fills one of DSA's size classes. */
#define PMB_NODE_SIZE 7168

/* The stamps of a node that is out of use. */
#define PMB_DEAD_NODE PG_UINT64_MAX

/* No node has this stamp. */
#define PMB_NO_STAMP 0

/* The first count slots of a leaf in key order, kept where sorting is dear. */
typedef struct PmbOrder
{
	uint16 count;
	uint16 slots[FLEXIBLE_ARRAY_MEMBER];
} PmbOrder;

/* A copy in DRAM of a hot leaf's page.  It takes the place of its order. */
typedef struct PmbMirror
{
	uint16 order[1 + PMB_MAX_SLOTS];
	char page[PMB_PAGE_SIZE] pg_attribute_aligned(64);
} PmbMirror;

#define PMB_LEAF_VERIFIED  0x01 /* its page has passed its checksum */
#define PMB_LEAF_HAS_DEAD  0x02
#define PMB_LEAF_HAS_HINTS 0x04
#define PMB_LEAF_MIRRORED  0x08

/* The working header of a leaf.  Most uses need only its first cache line. */
typedef struct PmbLeaf
{
	PmbFence *fence;
	PmbOrder *order;
	uint32 id;
	PmbLeafShape shape;
	PmbLeafFill fill; /* counting what is buffered */
	uint16 chain;	  /* its newest cell in the surrogate buffer */
	uint8 nbuffered;  /* always its last slots */
	uint8 flags;
	uint8 nkept;	   /* flushed cells that its chain goes on to, as a read cache */
	uint8 cell_filter; /* has the pmb_filter_bit of each cell in the chain */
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

/*
 * A last-level node.  Its lock covers its leaves too.  Its low fence never
 * changes, and its memory stays a node for as long as the tree is loaded.
 */
typedef struct PmbNode
{
	LWLock lock;
	uint64 resized; /* a stamp: when its range of keys last changed */
	uint64 changed; /* and when a leaf of it last moved or was replaced */
	struct PmbNode *next;
	PmbFence *high; /* the next node's low fence, or NULL */
	uint16 nleaves;
	uint16 skip; /* ordered bytes that all its keys share */
	uint16 buf_start;
	uint16 nbuffered;
	uint32 uses; /* since the last tick; concurrent readers may lose some */
	bool hot;
	bool divided;				   /* from its left sibling, only because it was hot */
	PmbBundleTag bundle;		   /* the last that had a record of it */
	uint64 heads[PMB_NODE_LEAVES]; /* of the fences, after those bytes */
	uint64 born;
	PmbHotness hotness;
	float temperature;

	/* The headers grow up from here, and the surrogate buffer down to them. */
	PmbLeaf leaves[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(64);
} PmbNode;

typedef enum PmbCounter
{
	PMB_COUNT_FLUSHES,
	PMB_COUNT_LEAF_SPLITS,
	PMB_COUNT_LEAF_REWRITES,
	PMB_COUNT_LEAF_MERGES,
	PMB_COUNT_ADDING_SPLITS,
	PMB_COUNT_NORMAL_SPLITS,
	PMB_COUNT_REDUCING_SPLITS,
	PMB_COUNT_RETIRED_VERSIONS,
	PMB_COUNT_INSERTED_BYTES, /* these five, of retired versions */
	PMB_COUNT_LINE_STORES,
	PMB_COUNT_LINES_WRITTEN,
	PMB_COUNT_XPLINES_WRITTEN,
	PMB_COUNT_PAGES_WRITTEN,
	PMB_COUNT_LEAF_READS, /* each process collects the rest by itself first */
	PMB_COUNT_BUFFER_HITS,
	PMB_COUNT_SOLE_HITS,
	PMB_COUNT_MIRROR_HITS,
	PMB_COUNT_ORDER_HITS,
	PMB_COUNTERS
} PmbCounter;

typedef struct PmbUpper PmbUpper;

/* The memory of this struct stays a tree for ever, so a stale pointer is safe. */
typedef struct PmbTree /* NOLINT(*.Padding): grouped by who writes them */
{
	/* Every operation reads these, and hardly any writes them. */
	volatile uint64 usable; /* the generation if it is loaded and stays, else 0 */
	PmbUpper *volatile upper;
	PmbNode *first;
	uint32 last_used;
	bool standby; /* loaded in recovery, so redo has kept only its nodes current */
	bool is_pmem;
	bool keeps_cells; /* after a flush, as a read cache */
	uint8 scan_block;

	/* Guarded by the registry's lock. */
	dlist_node link;
	uint64 generation; /* unique to this use of the struct */
	PmbFileId id;
	Oid relid;
	char persistence;
	bool loaded;
	bool discarded;

	TimestampTz failed_at; /* when the worker last met an error in it */
	TimestampTz counted_since;
	float mean_temperature;
	uint64 preread_version; /* the log's busy version at the last preread; only a hint */
	uint32 preread_pages;	/* and the pool's size then */
	bool has_caches;		/* any orders or mirrors, since they were last dropped */
	PmbGate load_gate;		/* keeps loading and redo apart */
	PmbGate retire_gate;
	PmbGate grow_gate;

	pg_atomic_uint32 bundlers; /* processes that rely on its bundles, and so keep it loaded */

	PmbArena arena;
	slock_t mutex; /* guards changes to upper and to the next four */
	PmbNode *spare_nodes;
	PmbUpper *old_uppers;
	uint64 indexed_nodes; /* what upper knows */
	uint64 indexed_resizes;
	pg_atomic_uint64 stamps;
	pg_atomic_uint64 resizes; /* nodes added or removed */
	pg_atomic_uint64 age;	  /* leaves added */
	pg_atomic_uint64 counters[PMB_COUNTERS];

	PmbSpace space;
	PmbLog log;
} PmbTree;

static inline void
pmb_count(PmbTree *tree, PmbCounter counter, uint64 n)
{
	pg_atomic_fetch_add_u64(&tree->counters[counter], n);
}

static inline uint64
pmb_new_stamp(PmbTree *tree)
{
	return pg_atomic_add_fetch_u64(&tree->stamps, 1);
}

/* Memory for an order or a mirror, or NULL if there is none to spare. */
static inline void *
pmb_alloc_cache(PmbTree *tree, Size size)
{
	tree->has_caches = true;
	return pmb_alloc_spare(&tree->arena, size);
}

static inline char *
pmb_mirror_page(const PmbLeaf *leaf)
{
	return leaf->flags & PMB_LEAF_MIRRORED ? ((PmbMirror *) leaf->order)->page : NULL;
}

/* The fence at which a leaf ends, or NULL for the last. */
static inline PmbFence *
pmb_high_fence(const PmbNode *node, int position)
{
	return position + 1 < node->nleaves ? node->leaves[position + 1].fence : node->high;
}

#endif /* PMB_CACHE_TREE_H */
