/*
 * leaf_map.h
 *	  Which stub has each leaf.  Only a standby's tree keeps this, and for another these do nothing.
 */
#ifndef PMB_CACHE_LEAF_MAP_H
#define PMB_CACHE_LEAF_MAP_H

#include "cache/node.h"

extern void pmb_leaf_map_reserve(PmbTree *tree, uint32 nids);
extern void pmb_leaf_map_note_node(PmbNode *node);
extern void pmb_leaf_map_note_replacement(PmbNode *node, const PmbReplacement *change);
extern uint32 pmb_leaf_map_note_span(PmbNode *const *nodes, int n);
extern void pmb_leaf_map_note_opened(PmbNode *const *nodes, int n, uint32 span);
extern void pmb_leaf_map_forget(PmbNode *node);
extern PmbNode *pmb_leaf_map_stub(PmbTree *tree, uint32 id);
extern void pmb_leaf_map_save(const PmbTree *tree, StringInfo out);
extern void pmb_leaf_map_restore(PmbTree *tree, StringInfo in);
extern void pmb_leaf_map_end(PmbTree *tree);

#endif /* PMB_CACHE_LEAF_MAP_H */
