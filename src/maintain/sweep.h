/*
 * sweep.h
 *	  VACUUM's passes over a tree.
 */
#ifndef PMB_MAINTAIN_SWEEP_H
#define PMB_MAINTAIN_SWEEP_H

#include "access/genam.h"

#include "write/change.h"

typedef struct PmbSweepResult
{
	uint64 kept;
	uint64 removed;
	uint64 leaves_removed;
} PmbSweepResult;

/*
 * Works on one leaf, whose node is locked exclusively, and leaves it so.  If it
 * reports a need, or sets *again, it is called once more for the same range.
 */
typedef PmbNeed (*PmbLeafAction)(PmbIndex *index, PmbPlace place, void *arg, bool *again);

/* delete.c */
extern void pmb_for_each_leaf(PmbIndex *index, PmbLeafAction action, void *arg);
extern void pmb_charge_vacuum(int reads, int writes);
extern void pmb_delete_entries(PmbIndex *index, IndexBulkDeleteCallback callback, void *state,
							   PmbSweepResult *result);

/* merge.c */
extern void pmb_merge_sparse(PmbIndex *index, PmbSweepResult *result);

#endif /* PMB_MAINTAIN_SWEEP_H */
