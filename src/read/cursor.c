/*
 * cursor.c
 *	  Reading a range of a tree, one leaf at a time.
 */
#include "postgres.h"

#include "storage/predicate.h"

#include "cache/extras.h"
#include "read/cursor.h"

/* A scan that has come so far is likely to go on, and reads ahead. */
#define LONG_SCAN_STEPS 4

/* NULL at an end of the index. */
static inline const PmbFence *
fence_at(PmbPlace place, PmbEnd end)
{
	const PmbFence *low = pmb_leaf_at(place)->fence;

	if (end == PMB_HIGH)
		return pmb_high_fence(place.node, place.position);
	return low->natts > 0 ? low : NULL;
}

/* Does the cut lie outside the leaf, on that side? */
static inline bool
is_beyond(const PmbKeyDesc *desc, const PmbProbe *probe, PmbPlace place, PmbEnd end)
{
	const PmbFence *fence = fence_at(place, end);
	int order = fence != NULL ? pmb_compare_fence(desc, probe, fence) : 0;

	return end == PMB_HIGH ? order > 0 : order < 0;
}

static inline void
note_boundary(PmbCursor *cursor, PmbPlace place, PmbEnd end)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);

	pmb_boundary_set(&cursor->ends[end], end == PMB_HIGH ? leaf->shape.next : leaf->id, fence_at(place, end));
}

/* Note whether the range goes on past an end of the leaf. */
static inline void
note_end(PmbCursor *cursor, const PmbBounds *bounds, PmbPlace place, PmbEnd end)
{
	const PmbKeyDesc *desc = cursor->handle->desc;

	if (bounds->match != NULL && end == PMB_HIGH)
		cursor->more[end] = pmb_key_continues(desc, place, &bounds->ends[end]);
	else
		cursor->more[end] = is_beyond(desc, &bounds->ends[end], place, end);
	if (cursor->more[end])
		note_boundary(cursor, place, end);
}

static pg_noinline void
fill_extras(PmbCursor *cursor, bool mirror)
{
	PmbPlace place;

	if (!pmb_region_has_spare() || !pmb_lock_by_bookmark(cursor->handle, &cursor->bookmark, LW_EXCLUSIVE, &place))
		return;
	if (mirror)
		pmb_mirror_leaf(cursor->handle, place);
	if (cursor->copy.order_is_news)
		pmb_keep_order(cursor->handle->tree, place, cursor->copy.order, cursor->copy.nordered);
	pmb_unlock(place.node);
}

/*
 * Make the batch from a locked leaf, and unlock it.  The caller has set more[].
 * Each limit is a cut within the leaf, or NULL to take all on that side.
 */
static inline void
read_batch(PmbCursor *cursor, PmbPlace place, const PmbKeyBuffer *match, const PmbProbe *const *limits)
{
	PmbHandle *handle = cursor->handle;
	bool mirror = pmb_wants_mirror(handle, place);

	if (match != NULL)
		pmb_leaf_match(handle, place, match, cursor->skip_hinted, &cursor->copy);
	else
		pmb_leaf_copy(handle, place, cursor->skip_hinted, &cursor->copy);
	if (cursor->serializable != NULL)
		PredicateLockPage(handle->storage.rel, pmb_leaf_at(place)->id, cursor->serializable);

	pmb_test_for_old_snapshot(cursor->snapshot, handle->storage.rel, pmb_node_thinned_at(place.node));

	cursor->is_cut = false;
	cursor->bookmark = pmb_bookmark(handle, place);
	if (cursor->pin != NULL)
		pmb_pin_set(cursor->pin, &handle->storage.id, &cursor->bookmark, pmb_leaf_at(place));
	pmb_unlock(place.node);

	if (match == NULL)
		pmb_copy_select(handle->desc, &cursor->copy, limits[PMB_LOW], limits[PMB_HIGH]);
	if (unlikely(mirror || cursor->copy.order_is_news))
		fill_extras(cursor, mirror);
}

static inline void
read_within_bounds(PmbCursor *cursor, const PmbBounds *bounds, PmbPlace place)
{
	const PmbProbe *limits[2];

	for (int end = PMB_LOW; end <= PMB_HIGH; end++)
		limits[end] = cursor->more[end] ? NULL : &bounds->ends[end];
	read_batch(cursor, place, bounds->match, limits);
}

/* Read the first batch of a range, from the end opposite to a direction. */
void
pmb_cursor_first(PmbCursor *cursor, const PmbBounds *bounds, PmbEnd toward)
{
	PmbPlace place = pmb_lock_by_key(cursor->handle, &bounds->ends[pmb_opposite(toward)], toward == PMB_LOW, LW_SHARED);

	cursor->steps = 0;
	cursor->more[pmb_opposite(toward)] = false;
	note_end(cursor, bounds, place, toward);
	read_within_bounds(cursor, bounds, place);
}

/* Read the leaf of a cut that lies within the bounds. */
void
pmb_cursor_seek(PmbCursor *cursor, const PmbBounds *bounds, const PmbProbe *probe)
{
	PmbPlace place = pmb_lock_by_key(cursor->handle, probe, false, LW_SHARED);

	cursor->steps = 0;
	note_end(cursor, bounds, place, PMB_LOW);
	note_end(cursor, bounds, place, PMB_HIGH);
	read_within_bounds(cursor, bounds, place);
}

static inline void
count_step(PmbCursor *cursor, PmbPlace place, PmbEnd toward)
{
	if (++cursor->steps >= LONG_SCAN_STEPS)
		pmb_read_ahead(cursor->handle, place, toward == PMB_HIGH ? 1 : -1);
}

/* Lock the leaf beyond the batch's end.  Returns false if a merge has removed that boundary. */
static bool
lock_neighbour(PmbCursor *cursor, PmbEnd toward, PmbPlace *place)
{
	if (likely(!cursor->is_cut && pmb_lock_by_bookmark(cursor->handle, &cursor->bookmark, LW_SHARED, place)))
	{
		if (toward == PMB_HIGH)
			pmb_step_right(place, LW_SHARED);
		if (toward == PMB_HIGH || pmb_step_left(place, LW_SHARED))
			return true;
	}
	do
	{
		if (!pmb_lock_boundary(cursor->handle, &cursor->ends[toward], &cursor->bookmark, LW_SHARED, place))
			return false;
	} while (toward == PMB_LOW && !pmb_step_left(place, LW_SHARED));
	return true;
}

/* Search for the next leaf, which may begin before the last one ended. */
static pg_noinline void
resume_by_fence(PmbCursor *cursor, const PmbBounds *bounds, PmbEnd toward, const PmbProbe *skip_to)
{
	const PmbKeyDesc *desc = cursor->handle->desc;
	PmbEnd from = pmb_opposite(toward);
	const PmbFence *behind = &cursor->ends[from].fence.fence;
	const PmbProbe *limits[2];
	PmbProbeSpace space;
	PmbProbe resume;
	PmbPlace place;
	const PmbFence *fence;
	int order;

	pmb_probe_from_fence(desc, behind, &space, &resume);
	place = pmb_lock_by_key(cursor->handle, skip_to != NULL ? skip_to : &resume, toward == PMB_LOW, LW_SHARED);
	note_end(cursor, bounds, place, toward);
	if (skip_to != NULL)
		cursor->steps = 0;
	count_step(cursor, place, toward);

	fence = fence_at(place, from);
	order = fence != NULL ? pmb_compare_fence(desc, &resume, fence) : 0;
	limits[toward] = cursor->more[toward] ? NULL : &bounds->ends[toward];
	if (fence == NULL || (toward == PMB_HIGH ? order > 0 : order < 0))
	{
		limits[from] = &resume;
		read_batch(cursor, place, NULL, limits);
		cursor->is_cut = true;
	}
	else
	{
		limits[from] = NULL;
		note_boundary(cursor, place, from);
		read_batch(cursor, place, bounds->match, limits);
	}
}

/*
 * Read the next batch, which more[toward] promises.  With a cut to skip to,
 * which lies ahead, leaves before it are passed over.
 */
void
pmb_cursor_next(PmbCursor *cursor, const PmbBounds *bounds, PmbEnd toward, const PmbProbe *skip_to)
{
	PmbEnd from = pmb_opposite(toward);
	PmbPlace place;

	Assert(cursor->more[toward]);
	cursor->more[from] = true;
	pmb_boundary_copy(&cursor->ends[from], &cursor->ends[toward]);
	if (skip_to != NULL || !lock_neighbour(cursor, toward, &place))
	{
		resume_by_fence(cursor, bounds, toward, skip_to);
		return;
	}
	count_step(cursor, place, toward);
	note_end(cursor, bounds, place, toward);
	read_within_bounds(cursor, bounds, place);
}

/* Go on from where another process's batch ended.  The end is NULL if its range did too. */
void
pmb_cursor_adopt(PmbCursor *cursor, PmbEnd toward, const PmbBoundary *end, const PmbBookmark *bookmark)
{
	cursor->bookmark = *bookmark;
	cursor->is_cut = false; /* if it was, then not at this end */
	cursor->more[toward] = end != NULL;
	if (end != NULL)
		pmb_boundary_copy(&cursor->ends[toward], end);
}

/* Hint the batch's dead entries.  A slot is never reused, so no TID can be mistaken. */
void
pmb_cursor_hint(PmbCursor *cursor, const bool *is_dead)
{
	const PmbBookmark *bookmark = &cursor->bookmark;
	PmbPlace place;

	if (!pmb_enter_generation(cursor->handle, bookmark->tree, bookmark->generation))
		return;
	if (pmb_lock_by_bookmark(cursor->handle, bookmark, LW_EXCLUSIVE, &place))
	{
		pmb_leaf_hint(place, &cursor->copy, is_dead);
		pmb_unlock(place.node);
	}
	pmb_leave(cursor->handle);
}
