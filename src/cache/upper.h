/*
 * upper.h
 *	  Upkeep of the levels above the last.  Searching them is in access.h.
 */
#ifndef PMB_CACHE_UPPER_H
#define PMB_CACHE_UPPER_H

#include "cache/node.h"

/* The most nodes that one splits into. */
#define PMB_MAX_FANOUT 4

extern void pmb_upper_rebuild(PmbTree *tree);
extern bool pmb_upper_lags(PmbTree *tree, bool much);
extern int pmb_upper_free_slots(PmbTree *tree);
extern uint32 pmb_upper_mean_temperature(void);
extern void pmb_upper_free_old(PmbTree *tree);

#endif /* PMB_CACHE_UPPER_H */
