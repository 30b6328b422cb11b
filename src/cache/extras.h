/*
 * extras.h
 *	  What a leaf keeps while there is memory to spare: its order, a filter of its keys, and a mirror of its page.
 */
#ifndef PMB_CACHE_EXTRAS_H
#define PMB_CACHE_EXTRAS_H

#include "cache/node.h"

extern void pmb_keep_order(PmbPlace place, const uint16 *order, int nordered);
extern void pmb_keep_filter(PmbPlace place, const uint64 *words, int nwords);
extern void pmb_mirror_leaf(PmbHandle *handle, PmbPlace place);
extern void pmb_drop_extras(PmbTree *tree, PmbLeaf *leaf);
extern void pmb_node_drop_extras(PmbNode *node, bool only_mirrored);

/* A leaf's first slots, in key order. */
static inline uint16 *
pmb_kept_order(const PmbLeaf *leaf)
{
	return (uint16 *) (leaf->extras->words + leaf->nwords);
}

/* The copy in DRAM of a leaf's page, or NULL. */
static inline char *
pmb_mirror_page(const PmbLeaf *leaf)
{
	return leaf->flags & PMB_LEAF_MIRRORED ? leaf->extras->mirror : NULL;
}

/* Would a leaf that is being read be better off with a mirror? */
static inline bool
pmb_wants_mirror(const PmbHandle *handle, PmbPlace place)
{
	return unlikely(handle->tree->is_pmem) && pmb_node_is_hot(place.node) && pmb_mirror_page(pmb_leaf_at(place)) == NULL;
}

#endif /* PMB_CACHE_EXTRAS_H */
