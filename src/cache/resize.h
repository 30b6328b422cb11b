/*
 * resize.h
 *	  Splitting and joining last-level nodes, which the caller has locked exclusively.
 */
#ifndef PMB_CACHE_RESIZE_H
#define PMB_CACHE_RESIZE_H

#include "cache/node.h"

extern void pmb_node_divide(PmbNode *node, int position);
extern void pmb_node_split(PmbTree *tree, PmbNode *node);
extern void pmb_node_absorb(PmbHandle *handle, PmbNode *node, PmbNode *right);
extern void pmb_node_absorb_flushed(PmbNode *node, PmbNode *right);

#endif /* PMB_CACHE_RESIZE_H */
