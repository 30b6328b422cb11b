/*
 * handle.h
 *	  One process's handle on an index.
 *
 * All work on a tree happens between pmb_enter and pmb_leave.  Nothing in a
 * tree may be relied on from one visit to the next without its generation.
 */
#ifndef PMB_CACHE_HANDLE_H
#define PMB_CACHE_HANDLE_H

#include "cache/registry.h"

/* A handle lasts at least until the end of the top-level transaction. */
typedef struct PmbIndex
{
	PmbStorage storage; /* begins with the hash key */
	PmbTree *tree;
	uint64 generation;
	PmbPool pool;
	PmbNode *last_node; /* the tree's last, if the latest search ended in its last leaf */
	uint64 last_node_resized;
	uint32 detours; /* that searches have made because the upper levels lag */

	/* Counts not yet added to the tree's, since readers write no shared line. */
	bool has_counts;
	struct PmbIndex *next_with_counts;
	uint64 counts[PMB_COUNTERS - PMB_COUNT_LEAF_READS];

	/* See bundling.c. */
	bool bundling;
	PmbBundleTag bundle; /* the last that had a record of this process */

	/* Not in redo or in the worker. */
	Oid relid;
	MemoryContext context;
	const PmbKeyDesc *desc;
	Buffer scan_buffers[2]; /* where the blocks that scans pin were last */
} PmbIndex;

extern void pmb_index_hooks_init(void);
extern PmbIndex *pmb_index_open(Relation rel);
extern PmbIndex *pmb_index_for_file(const PmbFileId *id, char persistence);
extern void pmb_index_close_stale(void);
extern void pmb_index_close_all(int keep_up_to);
extern void pmb_index_discard_trees(Oid relid);
extern uint64 pmb_index_pool_bytes(Relation rel);

extern void pmb_index_list_counts(PmbIndex *index);
extern void pmb_index_report_counts(void);

extern void pmb_enter(PmbIndex *index);
extern bool pmb_enter_generation(PmbIndex *index, PmbTree *tree, uint64 generation);
extern void pmb_index_attach(PmbIndex *index, PmbTree *tree);

static inline void
pmb_leave(PmbIndex *index)
{
	Assert(pmb_visit->tree == index->tree);
	pmb_visit_end();
}

static inline void
pmb_count_locally(PmbIndex *index, PmbCounter counter)
{
	index->counts[counter - PMB_COUNT_LEAF_READS]++;
	if (unlikely(!index->has_counts))
		pmb_index_list_counts(index);
}

static inline const PmbOptions *
pmb_index_options(const PmbIndex *index)
{
	return pmb_options(index->storage.rel);
}

#endif /* PMB_CACHE_HANDLE_H */
