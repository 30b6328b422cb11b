/*
 * change.h
 *	  Changing a tree.
 *
 * A writer never waits for space while it holds a node.  What runs short tells
 * its need, and the writer unlocks, has it provided, and starts over.
 */
#ifndef PMB_WRITE_CHANGE_H
#define PMB_WRITE_CHANGE_H

#include "cache/node.h"

typedef enum PmbNeed
{
	PMB_NEED_NOTHING,
	PMB_NEED_LOG,
	PMB_NEED_POOL
} PmbNeed;

/* apply.c */
extern PmbNeed pmb_change(PmbHandle *handle, PmbPlace place, PmbRecord *records, int nrecords);
extern void pmb_apply_logged(PmbHandle *handle, PmbPlace place, const PmbRecord *record, uint64 version);
extern PmbFence *pmb_load_fence(PmbHandle *handle, uint32 id, const PmbShapePart *part);

/* retire.c */
extern void pmb_provide(PmbHandle *handle, PmbNeed need, bool frugal);
extern bool pmb_retire_oldest(PmbHandle *handle);
extern void pmb_retire_all(PmbHandle *handle);

#endif /* PMB_WRITE_CHANGE_H */
