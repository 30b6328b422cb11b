/*
 * stub.h
 *	  The part of a node that stays in memory, and the chain and lists that stubs form.  For cache/ alone.
 */
#ifndef PMB_CACHE_STUB_H
#define PMB_CACHE_STUB_H

#include "cache/node.h"

/* pmb_stubs_sweep returns so many adjacent ones. */
#define PMB_SWEEP_STEP 8

extern void pmb_stubs_init(void);
extern PmbFence *pmb_stub_fence(PmbTree *tree, const PmbFence *fence);
extern void pmb_stubs_take(PmbTree *tree, PmbNode **nodes, int n);
extern void pmb_stub_link(PmbNode *left, PmbNode *node, PmbFence *low, PmbFence *high);
extern void pmb_stub_link_back(PmbNode *node);
extern void pmb_stub_note_resized(PmbNode *node, int stubs_changed);
extern void pmb_stub_free(PmbNode *node);
extern void pmb_stubs_free_all(PmbTree *tree);

extern PmbNode *pmb_stubs_sweep(void);
extern uint64 pmb_stubs_count(void);
extern Size pmb_stubs_bytes(void);

extern void pmb_stub_list(PmbNode *node, PmbNodeList list);
extern void pmb_stub_unlist(PmbNode *node, PmbNodeList list);
extern void pmb_stub_set_oldest(PmbNode *node, uint64 version);
extern int pmb_stubs_listed(PmbTree *tree, PmbNodeList list, uint64 up_to, PmbNode ***nodes);

static inline void
pmb_lock_stub(PmbNode *node, LWLockMode mode)
{
	LWLockAcquire(&node->latch.lock, mode);
}

static inline bool
pmb_try_lock_stub(PmbNode *node)
{
	return LWLockConditionalAcquire(&node->latch.lock, LW_EXCLUSIVE);
}

static inline void
pmb_unlock_stub(PmbNode *node)
{
	LWLockRelease(&node->latch.lock);
}

static inline PmbTotals
pmb_stub_totals(const PmbNode *node)
{
	return node->stub.level > 0 ? node->stub.totals : (PmbTotals){1, node->nleaves, node->nbuffered};
}

static inline void
pmb_totals_add(PmbTotals *sum, PmbTotals more)
{
	*sum = (PmbTotals){sum->nodes + more.nodes, sum->leaves + more.leaves, sum->buffered + more.buffered};
}

#endif /* PMB_CACHE_STUB_H */
