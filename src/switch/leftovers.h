/*
 * leftovers.h
 *	  Finding and dropping the indexes that a switch has no more use for.
 */
#ifndef PMB_SWITCH_LEFTOVERS_H
#define PMB_SWITCH_LEFTOVERS_H

#include "nodes/pg_list.h"

extern List *pmb_find_leftovers(List *members);
extern void pmb_drop_indexes(List *indexes, int flags);
extern void pmb_drop_concurrently(List *candidates);

#endif /* PMB_SWITCH_LEFTOVERS_H */
