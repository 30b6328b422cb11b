/*
 * loader.c
 *	  The process that loads or warms one large tree.
 *
 * A query that is cancelled while it waits for one loses none of its work.  It takes
 * no lock on the index: on a primary, whatever dooms the files discards the tree first,
 * and so waits for the loader to notice.  If it fails, the query tries for itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "base/process.h"
#include "cache/access.h"
#include "cache/load.h"
#include "cache/saved.h"

typedef struct Request
{
	PmbTree *tree;
	uint64 generation;
	bool for_query;
} Request;

/* Start a loader for a registered tree.  Returns NULL if no process is to be had. */
BackgroundWorkerHandle *
pmb_loader_start(PmbTree *tree, uint64 generation, bool for_query)
{
	Request request = {tree, generation, for_query};

	return pmb_process_start("pmbtree loader", "pmb_loader_main", &request, sizeof(request), true);
}

/* Bring back the nodes that were in memory when the tree was saved, and the leaves of those that were in use. */
static void
warm(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;

	for (PmbWalk walk = pmb_walk(tree, PMB_WARM_NODES, LW_EXCLUSIVE); pmb_walk_next(&walk);)
	{
		PmbNode *node = walk.node;

		for (int i = 0; (node->stub.flags & PMB_STUB_IN_USE) && !tree->is_pmem && i < node->nleaves; i++)
			pmb_pool_prefetch(&handle->pool, node->leaves[i].shape.page, 1);
		node->stub.flags &= ~(PMB_STUB_WARM | PMB_STUB_IN_USE);
		if (tree->registration.discarded || pmb_region_exceeds(PMB_SPARE_LIMIT))
		{
			pmb_unlock(node);
			return;
		}
	}
}

/* A load needs to know that the index is not being built or copied, as a query's lock shows.  A restore does not. */
static void
fill_tree(PmbHandle *handle, bool for_query)
{
	PmbTree *tree = handle->tree;

	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	if (!tree->registration.loaded && !pmb_tree_restore(handle) && (for_query || tree->registration.may_load))
		pmb_load(handle);
	pmb_gate_leave(&tree->load_gate);

	if (!for_query && pmb_tree_is_loaded(tree))
		warm(handle);
}

/*
 * Redo drops and copies files without a word, and a crash leaves those of a build that it
 * cut short.  So what looks like damage need be none.  If it is, a query will say so.
 */
static void
fill_tree_quietly(PmbHandle *handle, bool for_query)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		fill_tree(handle, for_query);
	}
	PG_CATCH();
	{
		const ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		elog(DEBUG1, "could not load pmbtree index \"%s\": %s", pmb_storage_name(&handle->storage), error->message);
		proc_exit(0);
	}
	PG_END_TRY();
}

void
pmb_loader_main(Datum arg)
{
	Request request;

	memcpy(&request, MyBgworkerEntry->bgw_extra, sizeof(request));
	pmb_process_begin();

	/* After an error, the abort of this transaction leaves the tree. */
	StartTransactionCommand();
	pmb_visit_begin();
	if (pmb_visit_unloaded(request.tree, request.generation))
	{
		PmbHandle *handle = pmb_handle_for_file(&request.tree->registration.id, request.tree->registration.persistence);

		pmb_handle_attach(handle, request.tree);
		if (RecoveryInProgress() || (!request.for_query && request.tree->registration.may_load))
			fill_tree_quietly(handle, request.for_query);
		else
			fill_tree(handle, request.for_query);
	}
	pmb_visit_end();
	CommitTransactionCommand();
}
