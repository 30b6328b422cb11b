/*
 * provide.h
 *	  Finding room in the log and in the pool for a writer.
 *
 * A writer never waits for space or for a leaf while it holds a node.  What runs short tells
 * its need, and the writer unlocks, has it provided, and starts over.
 */
#ifndef PMB_RETIRE_PROVIDE_H
#define PMB_RETIRE_PROVIDE_H

#include "cache/handle.h"

typedef enum PmbNeed
{
	PMB_NEED_NOTHING,
	PMB_NEED_LOG,
	PMB_NEED_POOL,
	PMB_NEED_LEAVES /* that pmb_note_absent has found */
} PmbNeed;

extern bool pmb_can_rewrite(PmbHandle *handle);
extern void pmb_provide(PmbHandle *handle, PmbNeed need, bool frugal);
extern void pmb_provide_early(PmbHandle *handle);

#endif /* PMB_RETIRE_PROVIDE_H */
