/*
 * node.h
 *	  Last-level nodes: searching, walking, splitting and joining them.
 *
 * Nodes form a chain in key order, and are locked from left to right.
 */
#ifndef PMB_CACHE_NODE_H
#define PMB_CACHE_NODE_H

#include "cache/handle.h"

#define PMB_MAX_FANOUT 4

/* A leaf, by its locked node. */
typedef struct PmbPlace
{
	PmbNode *node;
	int position;
} PmbPlace;

/* node.c */
extern PmbNode *pmb_node_new(PmbTree *tree);
extern void pmb_node_refresh(PmbTree *tree, PmbNode *node);
extern void pmb_node_divide(PmbTree *tree, PmbNode *node, int position);
extern void pmb_node_split(PmbTree *tree, PmbNode *node);
extern void pmb_node_absorb(PmbTree *tree, PmbNode *node);
extern PmbNode *pmb_walk_first(PmbTree *tree, LWLockMode mode);
extern PmbNode *pmb_walk_next(PmbNode *node, LWLockMode mode);

/* upper.c */
extern PmbPlace pmb_find(PmbHandle *handle, const PmbProbe *probe, bool backward, LWLockMode mode);
extern void pmb_upper_rebuild(PmbTree *tree);
extern bool pmb_upper_lags(PmbTree *tree, bool much);
extern int pmb_upper_free_slots(PmbTree *tree);
extern void pmb_upper_free_old(PmbTree *tree);

static inline PmbLeaf *
pmb_leaf_at(PmbPlace place)
{
	return &place.node->leaves[place.position];
}

static inline void
pmb_unlock(PmbNode *node)
{
	LWLockRelease(&node->lock);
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
