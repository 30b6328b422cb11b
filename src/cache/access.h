/*
 * access.h
 *	  The ways to a locked node: by key, by leaf, by bookmark, from a neighbour, or on a walk.
 *
 * Code outside cache/ reaches nodes only through these, and keeps no pointer to one
 * that it has unlocked.  All need a visit to the tree.  They bring an evicted node
 * back, and then hold it exclusively, whichever mode was asked for.
 */
#ifndef PMB_CACHE_ACCESS_H
#define PMB_CACHE_ACCESS_H

#include "cache/node.h"

/* A leaf's place, to come back to without a search.  Any process may use it. */
typedef struct PmbBookmark
{
	PmbTree *tree; /* NULL if it marks nothing */
	uint64 generation;
	PmbNode *marked;
	uint64 stamp; /* the tree's last at the time */
	int position;
} PmbBookmark;

typedef enum PmbWalkScope
{
	PMB_ALL_NODES,
	PMB_RESIDENT_NODES,
	PMB_WARM_NODES /* those that were in memory when the tree was saved */
} PmbWalkScope;

/* A pass from left to right that meets each leaf of its scope once.  It holds its node until the next step. */
typedef struct PmbWalk
{
	PmbTree *tree;
	PmbWalkScope scope;
	LWLockMode mode;
	PmbNode *node;
} PmbWalk;

/* The nodes that had cells of a version, or of an earlier one, at some moment. */
typedef struct PmbWaiting
{
	PmbTree *tree;
	uint64 version;
	int n;
	PmbNode **stubs;
} PmbWaiting;

/* upper.c */
extern PmbPlace pmb_lock_by_key(PmbHandle *handle, const PmbProbe *probe, bool backward, LWLockMode mode);

/* access.c */
extern bool pmb_lock_by_id(PmbTree *tree, uint32 id, PmbPlace *place);
extern bool pmb_step_left(PmbPlace *place, LWLockMode mode);
extern void pmb_step_right(PmbPlace *place, LWLockMode mode);
extern bool pmb_walk_next(PmbWalk *walk);
extern PmbWaiting pmb_list_waiting(PmbTree *tree, uint64 version);
extern PmbNode *pmb_lock_waiting(const PmbWaiting *waiting, int i, LWLockMode mode);
extern PmbTotals pmb_tree_totals(PmbTree *tree);
extern void pmb_make_resident(PmbNode *node);
extern bool pmb_make_resident_if_lasted(PmbNode *node, uint64 stamp);
extern bool pmb_await_stub(PmbNode *node, const PmbTree *tree, LWLockMode mode);

static inline void
pmb_unlock(PmbNode *node)
{
	LWLockRelease(&node->latch.lock);
}

/* For cache/ alone: lock a stub by a stale pointer.  Returns false, holding nothing, unless the tree had it at a stamp. */
static inline bool
pmb_lock_if_lasted(PmbNode *node, const PmbTree *tree, uint64 stamp, LWLockMode mode)
{
	if (unlikely(!LWLockConditionalAcquire(&node->latch.lock, mode)) && !pmb_await_stub(node, tree, mode))
		return false;

	/* The first stamp is never the earlier, and mostly spares the second cache line. */
	if (likely(node->latch.tree == tree && (node->latch.resized <= stamp || node->stub.born <= stamp)))
		return true;
	pmb_unlock(node);
	return false;
}

/* Lock the right neighbour of a locked node too.  Returns NULL for the last. */
static inline PmbNode *
pmb_lock_next(const PmbNode *node, LWLockMode mode)
{
	Assert(pmb_is_locked(node));
	if (node->stub.next == NULL)
		return NULL;
	LWLockAcquire(&node->stub.next->latch.lock, mode);
	if (unlikely(node->stub.next->leaves == NULL))
		pmb_make_resident(node->stub.next);
	return node->stub.next;
}

static inline PmbBookmark
pmb_bookmark(const PmbHandle *handle, PmbPlace place)
{
	Assert(pmb_is_locked(place.node));
	return (PmbBookmark){handle->tree, handle->generation, place.node, pmb_last_stamp(handle->tree), place.position};
}

/* Is the bookmark one of the tree that the handle has now? */
static inline bool
pmb_is_current(const PmbHandle *handle, const PmbBookmark *bookmark)
{
	return bookmark->tree == handle->tree && bookmark->generation == handle->generation;
}

/* Lock the node that a marked leaf was in, or return NULL if that is gone.  The leaf may have moved right. */
static inline PmbNode *
pmb_lock_marked_node(const PmbHandle *handle, const PmbBookmark *bookmark, LWLockMode mode)
{
	PmbNode *node = bookmark->marked;

	Assert(pmb_is_inside(handle->tree));
	if (!pmb_is_current(handle, bookmark) || !pmb_lock_if_lasted(node, handle->tree, bookmark->stamp, mode))
		return NULL;
	return likely(node->leaves != NULL) || pmb_make_resident_if_lasted(node, bookmark->stamp) ? node : NULL;
}

/* Lock a marked leaf again.  Returns false if a leaf of its node has moved or been replaced since. */
static inline bool
pmb_lock_by_bookmark(const PmbHandle *handle, const PmbBookmark *bookmark, LWLockMode mode, PmbPlace *place)
{
	*place = (PmbPlace){pmb_lock_marked_node(handle, bookmark, mode), bookmark->position};
	if (place->node == NULL)
		return false;
	if (place->node->stub.changed <= bookmark->stamp)
		return true;
	pmb_unlock(place->node);
	return false;
}

/* Use as: for (PmbWalk walk = pmb_walk(...); pmb_walk_next(&walk);) */
static inline PmbWalk
pmb_walk(PmbTree *tree, PmbWalkScope scope, LWLockMode mode)
{
	return (PmbWalk){tree, scope, mode, NULL};
}

#endif /* PMB_CACHE_ACCESS_H */
