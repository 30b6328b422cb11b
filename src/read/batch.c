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
	PmbFenceBuffer fence;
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
	pmb_enter(cursor->handle);
	if (scan->xs_want_itup || !IsMVCCSnapshot(scan->xs_snapshot))
		state->pin = pmb_pin_for_batch(cursor->handle, state->pin);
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
	PmbSkipResult result = pmb_plan_skip(state->conditions, &cursor->fences[toward].fence, toward, &skip);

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
		pmb_cursor_adopt(cursor, toward, shared->more ? &shared->fence.fence : NULL);
	}
	state->has_batch = shared->started;
	found = !shared->finished && advance(scan, toward);

	shared->started = true;
	shared->finished = !found;
	shared->range = state->range.number;
	shared->more = found && cursor->more[toward];
	if (shared->more)
		pmb_fence_copy(&shared->fence.fence, &cursor->fences[toward].fence);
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

/* Read the batch that holds a cut within a range. */
void
pmb_seek_batch(IndexScanDesc scan, int64 range, const PmbProbe *probe)
{
	PmbScan *state = scan->opaque;

	pmb_range_set(state->conditions, range, &state->range);
	enter_for_batch(scan);
	pmb_cursor_seek(&state->cursor, &state->range.bounds, probe);
	leave_with_batch(state, true);
}
