/*
 * temperature.h
 *	  The temperature of key ranges, and the memory that hot ones get.
 */
#ifndef PMB_CACHE_TEMPERATURE_H
#define PMB_CACHE_TEMPERATURE_H

#include "cache/node.h"

extern void pmb_temperature_tick(PmbTree *tree);
extern void pmb_mirror_leaf(PmbHandle *handle, PmbPlace place);

/* Would the leaf that was just read be better off with a copy in DRAM? */
static inline bool
pmb_wants_mirror(const PmbHandle *handle, PmbPlace place)
{
	return unlikely(place.node->hot) && !(pmb_leaf_at(place)->flags & PMB_LEAF_MIRRORED) && handle->tree->is_pmem;
}

#endif /* PMB_CACHE_TEMPERATURE_H */
