/*
 * leaf_map.h
 *	  Which node has each leaf.
 */
#ifndef PMB_CACHE_LEAF_MAP_H
#define PMB_CACHE_LEAF_MAP_H

#include "cache/node.h"

extern void pmb_leaf_map_reserve(PmbTree *tree, uint32 nids);
extern void pmb_leaf_map_note_node(PmbTree *tree, PmbNode *node);
extern void pmb_leaf_map_note_replacement(PmbTree *tree, PmbNode *node, const PmbReplacement *change);
extern PmbNode *pmb_leaf_map_node(PmbTree *tree, uint32 id);

#endif /* PMB_CACHE_LEAF_MAP_H */
