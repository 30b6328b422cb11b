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
typedef struct PmbHandle
{
	PmbStorage storage; /* begins with the hash key */
	PmbTree *tree;
	uint64 generation;
	bool is_checked; /* that tree is of the build and the keys that the relation has */
	PmbPool pool;
	bool is_staged;		/* a page of it may be: see absent.c */
	PmbNode *last_node; /* the tree's last, if the latest search ended in its last leaf */
	uint64 last_node_resized;
	uint32 detours; /* that searches have made because the upper levels lag */

	PmbLocalCounts counts;

	bool opened_page; /* of the log, since it last considered a pause: see retire/pace.c */

	/* See write/bundling.c. */
	bool bundling;
	PmbBundleTag bundle; /* the last that had a record of this process */

	int spoiled_loads; /* in redo: how many in a row it has made start over */

	/* Not in redo or in the worker. */
	Oid relid;
	MemoryContext context;
	const PmbKeyDesc *desc;
} PmbHandle;

/* handle.c */
extern PmbHandle *pmb_handle_open(Relation rel);
extern PmbHandle *pmb_handle_open_to_build(Relation rel);
extern PmbHandle *pmb_handle_for_file(const PmbFileId *id, char persistence);
extern void pmb_handle_close_stale(void);
extern void pmb_handle_close_all(int keep_up_to);
extern void pmb_handle_attach(PmbHandle *handle, PmbTree *tree);
extern uint64 pmb_index_pool_bytes(Relation rel);

/* enter.c */
extern void pmb_enter(PmbHandle *handle);
extern void pmb_load_if_large(PmbHandle *handle);
extern void pmb_follow_promotion(PmbHandle *handle);
extern bool pmb_enter_generation(PmbHandle *handle, PmbTree *tree, uint64 generation);

static inline void
pmb_leave(PmbHandle *handle)
{
	Assert(pmb_is_inside(handle->tree));
	pmb_visit_end();
}

static inline void
pmb_count_locally(PmbHandle *handle, PmbCounter counter)
{
	handle->counts.values[counter - PMB_FIRST_LOCAL_COUNTER]++;
	if (unlikely(handle->counts.shared == NULL))
		pmb_list_counts(&handle->counts, &handle->tree->counters);
}

static inline const PmbOptions *
pmb_handle_options(const PmbHandle *handle)
{
	return pmb_options(handle->storage.rel);
}

#endif /* PMB_CACHE_HANDLE_H */
