/*
 * temperature.h
 *	  The temperature of key ranges, and the memory that hot ones get.
 */
#ifndef PMB_CACHE_TEMPERATURE_H
#define PMB_CACHE_TEMPERATURE_H

#include "cache/node.h"

extern void pmb_heat_tick(PmbTree *tree);
extern void pmb_heat_mirror(PmbIndex *index, PmbPlace place);

/* Would the leaf that was just read be better off with a copy in DRAM? */
static inline bool
pmb_wants_mirror(const PmbIndex *index, PmbPlace place)
{
	return unlikely(place.node->hot) && !(pmb_leaf_at(place)->flags & PMB_LEAF_MIRRORED) && index->tree->is_pmem;
}

#endif /* PMB_CACHE_TEMPERATURE_H */
