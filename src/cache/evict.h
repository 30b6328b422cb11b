/*
 * evict.h
 *	  Moving nodes between memory and the node file.  For cache/ alone.
 */
#ifndef PMB_CACHE_EVICT_H
#define PMB_CACHE_EVICT_H

#include "cache/stub.h"

/* The most stubs that one span stands for. */
#define PMB_SPAN_STUBS 32

/* What the node file holds of a stub.  Its low fence follows. */
typedef struct PmbStoredStub
{
	uint64 oldest;
	PmbLogTurn turn;
	PmbExtent extent;
	PmbExtent spill;
	PmbTotals totals;
	uint32 size;
	uint32 number;
	uint16 buf_end;
	uint16 buf_flushed;
	PmbBundleTag bundle;
	uint8 level;
	uint8 flags;
	bool dirty;
} PmbStoredStub;

/* Has a stub a body or cells in memory? */
static inline bool
pmb_holds_memory(const PmbNode *node)
{
	return node->leaves != NULL || node->cells != NULL;
}

/* evict.c */
extern bool pmb_node_spill(PmbNode *node);
extern const char *pmb_node_copy_cells(const PmbNode *node);
extern void pmb_node_free_cells(PmbNode *node);
extern bool pmb_node_evict_cells(PmbNode *node);
extern bool pmb_node_evict(PmbNode *node);
extern void pmb_node_fetch(PmbNode *node);
extern void pmb_node_file_failed(PmbTree *tree) __attribute__((noreturn));

/* span.c */
extern PmbStoredStub pmb_stub_store(const PmbNode *node);
extern void pmb_stub_restore(PmbNode *node, const PmbStoredStub *stored);
extern bool pmb_span_make(PmbNode *first, bool balanced);
extern PmbNode *pmb_span_open(PmbNode *span, bool to_last);

#endif /* PMB_CACHE_EVICT_H */
