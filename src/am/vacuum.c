/*
 * vacuum.c
 *	  ambulkdelete and amvacuumcleanup.
 */
#include "postgres.h"

#include "am/callbacks.h"
#include "maintain/sweep.h"
#include "read/interlock.h"

#define LEAVES_TO_BLOCKS(n) ((BlockNumber) ((uint64) (n) *PMB_PAGE_SIZE / BLCKSZ))

static void
report_size(PmbHandle *handle, IndexBulkDeleteResult *stats)
{
	PmbSpace *space;

	pmb_enter(handle);
	space = &handle->tree->space;
	stats->num_pages = pmb_fork_blocks(&handle->storage) + LEAVES_TO_BLOCKS(space->npages);
	stats->pages_free = LEAVES_TO_BLOCKS(space->pages.count);
	stats->pages_deleted = stats->pages_free + LEAVES_TO_BLOCKS(pg_atomic_read_u32(&space->pending));
	pmb_leave(handle);
}

IndexBulkDeleteResult *
pmb_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
				IndexBulkDeleteCallback callback, void *state)
{
	PmbHandle *handle = pmb_handle_open(info->index);
	PmbSweepResult result = {0};

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	pmb_delete_entries(handle, callback, state, &result);
	stats->num_index_tuples = (double) result.kept;
	stats->tuples_removed += (double) result.removed;

	/* Even if it removed none: a scan may hold an entry that an insert has pruned. */
	pmb_wait_for_scans(handle);
	return stats;
}

IndexBulkDeleteResult *
pmb_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	PmbSweepResult result = {0};
	PmbHandle *handle;

	/* If no row died, there is nothing to merge, and no need even to load the tree. */
	if (info->analyze_only || stats == NULL)
		return stats;

	handle = pmb_handle_open(info->index);
	pmb_merge_sparse(handle, &result);
	stats->pages_newly_deleted += LEAVES_TO_BLOCKS(result.leaves_removed);
	report_size(handle, stats);

	/* Concurrent inserts can only have raised the count. */
	if (!info->estimated_count)
		stats->num_index_tuples = Min(stats->num_index_tuples, info->num_heap_tuples);
	return stats;
}
