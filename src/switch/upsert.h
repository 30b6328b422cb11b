/*
 * upsert.h
 *	  Planning ON CONFLICT ON CONSTRAINT while the constraint's index is swapped.
 */
#ifndef PMB_SWITCH_UPSERT_H
#define PMB_SWITCH_UPSERT_H

#include "nodes/parsenodes.h"

extern void pmb_settle_arbiter(const Query *insert);

#endif /* PMB_SWITCH_UPSERT_H */
