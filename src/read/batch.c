/*
 * batch.c
 *	  Moving a scan from one batch to the next, alone or in parallel.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"

#include "cache/absent.h"
#include "read/interlock.h"
#include "read/scan.h"

/* Up to so many keys in a leaf are found by their fingerprints, and more by a pass over it. */
#define MAX_MATCHES 32

/* The entries that a scan reads before it knows that its caller wants more. */
#define FEW_ENTRIES 20

/* The next batch, while its leaf is locked. */
typedef struct Step
{
	PmbMove move;
	PmbSkip skip;	 /* with the first range that reaches into the leaf */
	int64 nranges;	 /* that do, of which the scan's state has the last */
	bool has_waited; /* for the disk, and is being made again */
} Step;

typedef enum Located
{
	AT_LEAF,
	AT_END,
	MUST_WAIT
} Located;

/* Where the last batch that any worker took has ended. */
typedef struct SharedScan
{
	LWLock lock;
	bool started;
	bool finished;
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

static inline const PmbBounds *
bounds_of(PmbScan *state, int64 number)
{
	if (state->range.number != number)
		pmb_range_set(state->conditions, number, &state->range);
	return &state->range.bounds;
}

static inline void
lock_first_leaf(PmbScan *state, PmbEnd toward, Step *step)
{
	PmbEnd from = pmb_opposite(toward);
	const PmbProbe *start = &step->skip.probe;

	step->skip.range = 0;
	if (state->conditions->nranges == 1)
		start = &bounds_of(state, 0)->ends[from];
	else
		pmb_skip_to_range(state->conditions, pmb_final_range(state->conditions, from), toward, &step->skip);
	pmb_cursor_lock_first(&state->cursor, start, toward, &step->move);
}

/* Returns false if nothing more can match. */
static bool
lock_next_leaf(PmbScan *state, PmbEnd toward, Step *step)
{
	PmbConditions *conditions = state->conditions;
	PmbCursor *cursor = &state->cursor;
	const PmbFence *fence = &cursor->ends[toward].fence.fence;
	bool can_skip = conditions->nranges > 1 || pmb_needs_filter(conditions);
	PmbSkipResult result = PMB_SKIP_NOTHING;

	/* Where fences are out of order, skipping ahead could lead back, and the scan would never end. */
	if (can_skip && !state->met_disorder && !step->has_waited && cursor->more[pmb_opposite(toward)] && !pmb_is_ordered_by_bytes(conditions->desc))
		state->met_disorder = !pmb_fence_precedes(conditions->desc, &cursor->ends[PMB_LOW].fence.fence,
												  &cursor->ends[PMB_HIGH].fence.fence);

	step->skip.range = pmb_final_range(conditions, pmb_opposite(toward));
	if (can_skip && !state->met_disorder)
	{
		PmbKey key = pmb_fence_key(fence);

		result = pmb_plan_skip(conditions, &key, fence->has_tid, toward, &step->skip);
	}
	if (result == PMB_SKIP_ALL)
		return false;
	pmb_cursor_lock_next(cursor, result == PMB_SKIP_AHEAD ? &step->skip.probe : NULL, toward, &step->move);
	return true;
}

/* Lock the leaf of the next batch, and note where that ends. */
static inline Located
locate(PmbScan *state, PmbEnd toward, Step *step)
{
	PmbConditions *conditions = state->conditions;
	int64 final = pmb_final_range(conditions, toward);
	int64 last = final;

	if (!state->has_batch)
		lock_first_leaf(state, toward, step);
	else if (!lock_next_leaf(state, toward, step))
		return AT_END;
	if (pmb_cursor_must_wait(&state->cursor, &step->move, conditions->nranges == 1 && !state->has_batch ? state->range.bounds.match : NULL))
		return MUST_WAIT;

	if (step->skip.range != final && !state->met_disorder && pmb_fence_at(step->move.place, toward) != NULL)
	{
		last = pmb_last_range_before(conditions, pmb_fence_at(step->move.place, toward), toward);
		last = toward == PMB_HIGH ? Max(last, step->skip.range) : Min(last, step->skip.range);
	}
	step->nranges = (toward == PMB_HIGH ? last - step->skip.range : step->skip.range - last) + 1;

	/* Among fences that are out of order, a list may have matches anywhere. */
	pmb_cursor_note_end(&state->cursor, &step->move, bounds_of(state, last),
						last == final && !(state->met_disorder && conditions->nranges > 1));
	return AT_LEAF;
}

/*
 * Take up the position of whichever worker moved last, and publish the next.
 * The leaf is read after that, so the workers wait for none of each other's reads.
 */
static Located
locate_shared(IndexScanDesc scan, PmbEnd toward, Step *step)
{
	SharedScan *shared = pmb_parallel_scan_state(scan);
	PmbScan *state = scan->opaque;
	PmbCursor *cursor = &state->cursor;
	Located located;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	state->has_batch = shared->started;
	if (shared->started && !shared->finished)
		pmb_cursor_adopt(cursor, toward, &shared->end, &shared->bookmark);
	located = shared->finished ? AT_END : locate(state, toward, step);

	if (located != MUST_WAIT)
	{
		shared->started = true;
		shared->finished = located == AT_END || !cursor->more[toward];
	}
	if (located == AT_LEAF && !shared->finished)
	{
		shared->bookmark = cursor->bookmark;
		pmb_boundary_copy(&shared->end, &cursor->ends[toward]);
	}
	LWLockRelease(&shared->lock);
	return located;
}

/* Are the ranges in the leaf a few whole keys, which are best found by their fingerprints? */
static inline bool
prefers_matches(const PmbScan *state, const Step *step)
{
	const PmbMove *move = &step->move;

	if (state->range.bounds.match == NULL || step->nranges > MAX_MATCHES || state->met_disorder ||
		move->limits[pmb_opposite(move->toward)] == &move->resume)
		return false;

	/* A key that crosses a fence is likely to fill the leaf, and then fingerprints rule out nothing. */
	return (move->limits[PMB_LOW] != NULL && move->limits[PMB_HIGH] != NULL) ||
		   !pmb_is_ordered_by_bytes(state->conditions->desc);
}

/* Copy the entries of those keys.  Returns false if one has no fingerprint. */
static inline bool
copy_matches(PmbScan *state, const Step *step)
{
	PmbCursor *cursor = &state->cursor;
	int64 lowest = Min(step->skip.range, state->range.number);

	for (int i = 0; i < step->nranges; i++)
	{
		PmbKeyBuffer formed;
		const PmbKeyBuffer *key = lowest + i == state->range.number ? state->range.bounds.match : &formed;

		if (key == &formed && !pmb_range_match(state->conditions, lowest + i, &formed))
			return false;
		if (i == 0)
			pmb_leaf_match(cursor->handle, step->move.place, key, cursor->skip_hinted, &cursor->copy);
		else
			pmb_leaf_match_more(cursor->handle, step->move.place, key, cursor->skip_hinted, &cursor->copy);
	}
	return true;
}

/* Is this the scan's first batch, or the leaf after a first that had nothing, as when its bound lay at a fence? */
static inline bool
is_beginning(const PmbScan *state, const Step *step)
{
	const PmbMove *move = &step->move;

	return !state->has_batch ||
		   (state->cursor.steps == 1 && state->cursor.copy.nrefs == 0 && move->limits[pmb_opposite(move->toward)] == NULL);
}

/* How many more entries the caller seems to want, or zero if that is all of the leaf's. */
static inline int
guess_wanted(const PmbScan *state, const Step *step)
{
	int64 left = state->last_run - state->returned;

	if (is_beginning(state, step))
		return left > 0 ? (int) Min(left, PMB_MAX_ENTRIES) : FEW_ENTRIES;
	return left > 0 && left < PMB_MAX_SLOTS && step->move.limits[pmb_opposite(step->move.toward)] == NULL ? (int) left : 0;
}

/* Read and unlock the leaf.  Returns true if the batch has only entries that are within ranges. */
static inline bool
read_leaf(IndexScanDesc scan, Step *step)
{
	PmbScan *state = scan->opaque;
	PmbReadMode mode = PMB_READ_ALL;

	if (prefers_matches(state, step) && copy_matches(state, step))
	{
		pmb_cursor_release(&state->cursor, step->move.place);
		return true;
	}

	/* The filter skips among entries that are in order. */
	if (state->for_bitmap && step->nranges == 1 && !pmb_needs_filter(state->conditions))
		mode = PMB_READ_UNORDERED;
	else if (!state->for_bitmap && scan->parallel_scan == NULL)
	{
		step->move.wanted = guess_wanted(state, step);
		mode = step->move.wanted > 0 ? PMB_READ_FEW : PMB_READ_ALL;
	}
	pmb_cursor_read(&state->cursor, &step->move, mode);
	return step->nranges == 1;
}

static inline bool
read_next_batch(IndexScanDesc scan, PmbEnd toward)
{
	PmbScan *state = scan->opaque;
	PmbConditions *conditions = state->conditions;
	Step step;
	Located located;
	bool in_ranges = true;

	enter_for_batch(scan);
	for (step.has_waited = false;; step.has_waited = true)
	{
		located = scan->parallel_scan != NULL ? locate_shared(scan, toward, &step) : locate(state, toward, &step);
		if (likely(located != MUST_WAIT))
			break;
		pmb_await_absent(state->cursor.handle);
	}
	if (located == AT_LEAF)
		in_ranges = read_leaf(scan, &step);
	pmb_leave(state->cursor.handle);
	if (located == AT_END)
		return false;

	if (step.move.descended)
	{
		pgstat_count_index_scan(scan->indexRelation);
		pmb_count_search(scan);
	}
	if (!in_ranges || pmb_needs_filter(conditions))
		pmb_filter_batch(conditions, in_ranges ? conditions->nsettled : conditions->nfixed, &state->cursor.copy);
	return true;
}

/* Read the next batch, which may be empty.  Returns false at the end of the scan. */
bool
pmb_next_batch(IndexScanDesc scan, PmbEnd toward)
{
	PmbScan *state = scan->opaque;

	CHECK_FOR_INTERRUPTS();
	if (state->conditions->nranges == 0 || (state->has_batch && !state->cursor.more[toward]))
		state->has_batch = false;
	else
		state->has_batch = read_next_batch(scan, toward);
	return state->has_batch;
}
