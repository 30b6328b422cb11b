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
typedef PmbNeed (*PmbLeafAction)(PmbHandle *handle, PmbPlace place, void *arg, bool *again);

/* pass.c */
extern void pmb_for_each_leaf(PmbHandle *handle, PmbLeafAction action, void *arg);
extern void pmb_read_each_leaf(PmbHandle *handle, PmbLeafAction action, void *arg);

/* sweep.c */
extern void pmb_charge_vacuum(int reads, int writes);
extern void pmb_delete_entries(PmbHandle *handle, IndexBulkDeleteCallback callback, void *state,
							   PmbSweepResult *result);

/* merge.c */
extern void pmb_merge_sparse(PmbHandle *handle, PmbSweepResult *result);

#endif /* PMB_MAINTAIN_SWEEP_H */
