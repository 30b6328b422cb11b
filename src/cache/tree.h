/*
 * tree.h
 *	  A loaded index: all that shared memory holds of it, by owner.
 *
 * It is only a cache of the pool and the live log, and can be dropped whenever
 * no process is inside it.  Each part names the file that alone changes it.
 */
#ifndef PMB_CACHE_TREE_H
#define PMB_CACHE_TREE_H

#include "cache/node_file.h"

#include "cache/counters.h"
#include "log/log.h"
#include "pool/space.h"

typedef struct PmbNode PmbNode;
typedef struct PmbUpper PmbUpper;

/* registry.c.  The registry's lock guards changes to all but last_used. */
typedef struct PmbRegistration
{
	volatile uint64 usable; /* the generation if it is loaded and stays, else 0 */
	uint64 generation;		/* unique to this use of the struct */
	Oid relid;				/* the index that had its files when it was last used */
	uint32 last_used;
	PmbFileId id;
	char persistence;
	bool loaded;
	volatile bool discarded;
	bool wanted;   /* no query has asked for it, but the worker should have it loaded */
	bool may_load; /* it was added when no build could be under way, so it needs no lock */
	dlist_node link;
	dlist_node owner_link;
} PmbRegistration;

/* upper.c.  The mutex guards changes. */
typedef struct PmbUpperLevels
{
	PmbUpper *volatile current;
	PmbUpper *replaced;	  /* those that a visit may still announce */
	uint64 indexed_nodes; /* what current knows */
	uint64 indexed_resizes;
	slock_t mutex;
} pg_attribute_aligned(64) PmbUpperLevels;

/* The nodes that have work waiting. */
typedef enum PmbNodeList
{
	PMB_WAITING, /* with buffered entries */
	PMB_WATCHED, /* hot, or perhaps so */
	PMB_NODE_LISTS
} PmbNodeList;

/* stub.c */
typedef struct PmbChain
{
	PmbNode *first;
	pg_atomic_uint64 stamps;	/* the last that was given out */
	pg_atomic_uint64 resizes;	/* stubs added or removed */
	pg_atomic_uint64 age;		/* leaves added */
	volatile uint64 last_merge; /* the stamp of the last merge of leaves */
	pg_atomic_uint32 nstubs;
	pg_atomic_uint32 nresident;
	LWLock lock; /* guards the lists */
	dlist_head lists[PMB_NODE_LISTS];
	uint32 lengths[PMB_NODE_LISTS];
} PmbChain;

/* leaf_map.c, on a standby.  The lock guards the arrays, and the lock of a stub its own entries. */
typedef struct PmbLeafMap
{
	LWLock lock;
	uint32 nids;
	uint32 *numbers; /* by leaf id: that of its node, or 0 */
	uint32 capacity; /* of the next */
	uint32 nused;
	uintptr_t *owners; /* by number */
	uint32 first_free;
	uint32 nnodes;
} PmbLeafMap;

/* temperature.c.  Only hints, which a race may set back. */
typedef struct PmbHeat
{
	uint32 mean; /* of the nodes' temperatures */
	uint32 tick; /* at which it was taken */
} PmbHeat;

/* standby.c, under the redo gate: what redo has appended to the log since a load began to read it. */
typedef struct PmbBacklog
{
	bool active;
	uint32 n;
	uint32 capacity;
	struct PmbAppended *items;
} PmbBacklog;

/* load.c: what the leaves take for granted about the keys, for whoever knows those to check. */
typedef struct PmbKeyFacts
{
	int fence_columns; /* the most */
	int item_len;	   /* in packed leaves, with the prefix, or 0 */
} PmbKeyFacts;

/* retire/pace.c and preread.c.  Only hints. */
typedef struct PmbPace
{
	bool is_on_disk;	   /* some of the pool was not cached when it was last sampled */
	uint32 log_pages;	   /* that were live then */
	uint64 version;		   /* the log's busy version, at the last preread */
	uint32 pool_pages;	   /* likewise */
	TimestampTz dense_at;  /* the last flush that dirtied much of the pool, */
	XLogRecPtr dense_redo; /* and the checkpoint before it */
} PmbPace;

/* The memory of this struct stays a tree for ever, so a stale pointer is safe. */
typedef struct PmbTree /* NOLINT(*.Padding): grouped by who writes them */
{
	/* Set by the load, and read by every operation. */
	volatile bool standby; /* redo keeps it current, or did until a promotion that it has yet to follow */
	bool is_pmem;
	bool keeps_cells; /* after a flush, as a read cache.  buffer.c turns it on. */
	PmbKeyFacts keys;

	PmbRegistration registration;
	PmbUpperLevels upper;
	PmbChain chain;
	PmbNodeFile file;
	PmbLeafMap leaf_map;
	PmbBacklog backlog;
	PmbHeat heat;
	PmbPace pace;
	PmbCounters counters;
	TimestampTz failed_at; /* when the worker or a retirer last met an error */

	PmbGate load_gate;
	PmbGate redo_gate; /* held by redo for each record of the index */
	PmbGate retire_gate;
	PmbGate grow_gate;

	PmbArena arena;
	PmbSpace space;
	PmbLog log;
} PmbTree;

extern void pmb_tree_init(PmbTree *tree);
extern void pmb_tree_reset(PmbTree *tree);

static inline void
pmb_count(PmbTree *tree, PmbCounter counter, uint64 n)
{
	pg_atomic_fetch_add_u64(&tree->counters.values[counter], n);
}

/* Stamps order the changes to a tree's nodes. */
static inline uint64
pmb_new_stamp(PmbTree *tree)
{
	return pg_atomic_add_fetch_u64(&tree->chain.stamps, 1);
}

static inline uint64
pmb_last_stamp(PmbTree *tree)
{
	return pg_atomic_read_u64(&tree->chain.stamps);
}

#endif /* PMB_CACHE_TREE_H */
