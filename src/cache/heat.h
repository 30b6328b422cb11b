/*
 * heat.h
 *	  Counting a use of a node.  For cache/ alone.
 */
#ifndef PMB_CACHE_HEAT_H
#define PMB_CACHE_HEAT_H

#include "cache/stub.h"

/* A node becomes hot at this many times the mean, and cold again at the mean. */
#define PMB_HOT_FACTOR 4

/* Below this temperature nothing would be gained, however idle the other nodes.  A power of two. */
#define PMB_MIN_HOT 256

static inline uint32
pmb_mean_temperature(const PmbTree *tree)
{
	uint32 ticks = *pmb_tick - tree->heat.tick;

	return ticks <= 1 ? tree->heat.mean : ticks < 32 ? tree->heat.mean >> ticks :
													   0;
}

/* A node that may be hot asks for the worker's attention, so that the worker need not look at the others. */
static inline void
pmb_note_node_use(PmbNode *node)
{
	uint32 temperature = pmb_node_temperature(node) + 1;

	node->temperature = temperature;
	node->tick = *pmb_tick;
	if (unlikely(temperature % PMB_MIN_HOT == 0) && !(node->stub.listed & 1 << PMB_WATCHED) &&
		temperature / PMB_HOT_FACTOR >= pmb_mean_temperature(node->latch.tree))
		pmb_stub_list(node, PMB_WATCHED);
}

#endif /* PMB_CACHE_HEAT_H */
