/*
 * batch.c
 *	  Moving a scan from one batch to the next, alone or in parallel.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"

#include "read/interlock.h"
#include "read/scan.h"

/* Where the last batch that any worker took has ended. */
typedef struct SharedScan
{
	LWLock lock;
	bool started;
	bool finished;
	bool more;
	int64 range;
	PmbBookmark bookmark;
	PmbBoundary end;
} SharedScan;

Size
pmb_estimate_parallel_scan(PMB_PARALLEL_ESTIMATE_ARGS)
{
	return sizeof(SharedScan);
}

void
pmb_init_parallel_scan(void *target)
{
	SharedScan *shared = target;

	LWLockInitialize(&shared->lock, pmb_tranche(PMB_LOCK_PARALLEL_SCAN));
	shared->started = false;
	shared->finished = false;
}

/* No worker is running. */
void
pmb_parallel_rescan(IndexScanDesc scan)
{
	pmb_init_parallel_scan(pmb_parallel_scan_state(scan));
}

static inline void
enter_for_batch(IndexScanDesc scan)
{
	PmbScan *state = scan->opaque;
	PmbCursor *cursor = &state->cursor;

	cursor->skip_hinted = scan->ignore_killed_tuples;
	cursor->serializable = IsolationIsSerializable() ? scan->xs_snapshot : NULL;
	cursor->snapshot = scan->xs_snapshot;
	if (cursor->pin == NULL && (scan->xs_want_itup || !IsMVCCSnapshot(scan->xs_snapshot)))
		cursor->pin = pmb_pin_take();
	pmb_enter(cursor->handle);
}

static inline void
leave_with_batch(PmbScan *state, bool found)
{
	pmb_leave(state->cursor.handle);
	state->has_batch = found;
	if (found && pmb_needs_filter(state->conditions))
		pmb_filter_batch(state->conditions, &state->cursor.copy);
}

/* Returns false if nothing more in the range can match. */
static pg_noinline bool
continue_range(PmbScan *state, PmbEnd toward)
{
	PmbCursor *cursor = &state->cursor;
	PmbSkip skip;
	PmbSkipResult result = pmb_plan_skip(state->conditions, &cursor->ends[toward].fence.fence, toward, &skip);

	/* Where fences are out of order, skipping ahead could lead back, and the scan would never end. */
	if (pmb_needs_filter(state->conditions) && !state->met_disorder && cursor->more[pmb_opposite(toward)] &&
		!pmb_is_ordered_by_bytes(cursor->handle->desc))
		state->met_disorder = !pmb_fence_precedes(cursor->handle->desc, &cursor->ends[PMB_LOW].fence.fence, &cursor->ends[PMB_HIGH].fence.fence);
	if (state->met_disorder)
		result = PMB_SKIP_NOTHING;

	if (result == PMB_SKIP_RANGE)
		return false;
	pmb_cursor_next(cursor, &state->range.bounds, toward, result == PMB_SKIP_AHEAD ? &skip.probe : NULL);
	return true;
}

/* The range after the current one, or the first.  It may be one that does not exist. */
static inline int64
next_range(const PmbScan *state, PmbEnd toward)
{
	if (state->has_batch)
		return state->range.number + (toward == PMB_HIGH ? 1 : -1);
	return toward == PMB_HIGH ? 0 : state->conditions->nranges - 1;
}

static inline bool
is_range(const PmbScan *state, int64 number)
{
	return number >= 0 && number < state->conditions->nranges;
}

static inline bool
advance(IndexScanDesc scan, PmbEnd toward)
{
	PmbScan *state = scan->opaque;
	int64 number = next_range(state, toward);

	if (state->has_batch && state->cursor.more[toward] && continue_range(state, toward))
		return true;
	if (!is_range(state, number))
		return false;

	pgstat_count_index_scan(scan->indexRelation);
	pmb_count_search(scan);
	pmb_range_set(state->conditions, number, &state->range);
	pmb_cursor_first(&state->cursor, &state->range.bounds, toward);
	return true;
}

/* Take up the position of whichever worker moved last, move on, and publish. */
static bool
advance_shared(IndexScanDesc scan, PmbEnd toward)
{
	SharedScan *shared = pmb_parallel_scan_state(scan);
	PmbScan *state = scan->opaque;
	PmbCursor *cursor = &state->cursor;
	bool found;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	if (shared->started && !shared->finished)
	{
		pmb_range_set(state->conditions, shared->range, &state->range);
		pmb_cursor_adopt(cursor, toward, shared->more ? &shared->end : NULL, &shared->bookmark);
	}
	state->has_batch = shared->started;
	found = !shared->finished && advance(scan, toward);

	shared->started = true;
	shared->finished = !found;
	shared->range = state->range.number;
	shared->more = found && cursor->more[toward];
	shared->bookmark = cursor->bookmark;
	if (shared->more)
		pmb_boundary_copy(&shared->end, &cursor->ends[toward]);
	LWLockRelease(&shared->lock);
	return found;
}

/* Read the next batch, which may be empty.  Returns false at the end of the scan. */
bool
pmb_next_batch(IndexScanDesc scan, PmbEnd toward)
{
	PmbScan *state = scan->opaque;
	bool parallel = scan->parallel_scan != NULL;

	CHECK_FOR_INTERRUPTS();
	if (!parallel && !(state->has_batch && state->cursor.more[toward]) && !is_range(state, next_range(state, toward)))
	{
		state->has_batch = false;
		return false;
	}
	enter_for_batch(scan);
	leave_with_batch(state, parallel ? advance_shared(scan, toward) : advance(scan, toward));
	return state->has_batch;
}
