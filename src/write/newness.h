/*
 * newness.h
 *	  Telling that a key is new without reading its leaf.
 */
#ifndef PMB_WRITE_NEWNESS_H
#define PMB_WRITE_NEWNESS_H

#include "cache/node.h"

extern bool pmb_filter_has(const PmbLeaf *leaf, const PmbKeyBuffer *key);
extern void pmb_filter_add(const PmbLeaf *leaf, const PmbKeyBuffer *key);
extern void pmb_filter_learn(PmbHandle *handle, PmbPlace place);
extern void pmb_filters_ask(PmbHandle *handle, PmbNode *node);
extern void pmb_filter_consider(PmbHandle *handle, PmbPlace place);

static inline bool
pmb_has_filter(const PmbLeaf *leaf)
{
	return leaf->nwords > 0;
}

#endif /* PMB_WRITE_NEWNESS_H */
