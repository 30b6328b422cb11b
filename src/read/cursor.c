/*
 * cursor.c
 *	  Reading a range of a tree, one leaf at a time.
 */
#include "postgres.h"

#include "storage/predicate.h"

#include "cache/absent.h"
#include "cache/extras.h"
#include "read/cursor.h"

/* A scan that has come so far is likely to go on, and reads ahead. */
#define LONG_SCAN_STEPS 4

/* A caller that wants so many entries gives the processor time to fetch the next leaf. */
#define LONG_RUN 32

/* Where a cut lies, seen from inside a leaf: positive if beyond its fence at that end, zero if at it. */
static inline int
compare_with_end(const PmbKeyDesc *desc, const PmbProbe *probe, PmbPlace place, PmbEnd end)
{
	const PmbFence *fence = pmb_fence_at(place, end);
	int order;

	if (fence == NULL)
		return -1;
	order = pmb_compare_fence(desc, probe, fence);
	if (end == PMB_LOW)
		INVERT_COMPARE_RESULT(order);
	return order;
}

/* The id of the boundary at an end of a leaf. */
static inline uint32
boundary_id(PmbPlace place, PmbEnd end)
{
	return end == PMB_HIGH ? pmb_leaf_at(place)->shape.next : pmb_leaf_at(place)->id;
}

/* Lock the leaf at which a scan in a direction starts. */
void
pmb_cursor_lock_first(PmbCursor *cursor, const PmbProbe *start, PmbEnd toward, PmbMove *move)
{
	move->place = pmb_lock_by_key(cursor->handle, start, toward == PMB_LOW, LW_SHARED);
	move->toward = toward;
	move->descended = true;
	move->limits[pmb_opposite(toward)] = start->natts > 0 ? start : NULL;
	cursor->more[pmb_opposite(toward)] = false;
	cursor->steps = 0;
	cursor->lines_ahead = 0;
}

/* Lock the leaf beyond the batch's end.  Returns false if a merge has removed that boundary. */
static bool
lock_neighbour(PmbCursor *cursor, PmbEnd toward, PmbPlace *place)
{
	if (likely(pmb_lock_by_bookmark(cursor->handle, &cursor->bookmark, LW_SHARED, place)))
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

/*
 * Lock the leaf of a cut ahead without a descent, if it is the nearest one that
 * is left to read.  After a leap the neighbour is unlikely, and is not tried.
 */
static bool
lock_nearby(PmbCursor *cursor, const PmbProbe *cut, PmbEnd toward, PmbPlace *place)
{
	if (cursor->ends[toward].id == PMB_NO_LEAF)
	{
		if (!pmb_lock_by_bookmark(cursor->handle, &cursor->bookmark, LW_SHARED, place))
			return false;
	}
	else if (cursor->steps == 0 || !lock_neighbour(cursor, toward, place))
		return false;

	if (compare_with_end(cursor->handle->desc, cut, *place, toward) < 0)
		return true;
	pmb_unlock(place->node);
	return false;
}

/*
 * Lock the leaf of the next batch, which more[toward] promises.  With a cut to
 * skip to, which lies ahead, what is before that is passed over.
 */
void
pmb_cursor_lock_next(PmbCursor *cursor, const PmbProbe *skip_to, PmbEnd toward, PmbMove *move)
{
	PmbEnd from = pmb_opposite(toward);
	PmbBoundary *behind = &cursor->ends[from];

	Assert(cursor->more[toward]);
	cursor->more[from] = true;
	pmb_boundary_copy(behind, &cursor->ends[toward]);
	move->toward = toward;
	move->descended = false;
	move->limits[from] = skip_to;
	if (skip_to == NULL)
	{
		if (likely(behind->id != PMB_NO_LEAF && lock_neighbour(cursor, toward, &move->place)))
		{
			cursor->steps++;
			return;
		}
		cursor->steps = 0;
		pmb_probe_from_fence(cursor->handle->desc, &behind->fence.fence, &move->space, &move->resume);
		move->limits[from] = &move->resume;
	}

	move->descended = !lock_nearby(cursor, move->limits[from], toward, &move->place);
	if (move->descended)
		move->place = pmb_lock_by_key(cursor->handle, move->limits[from], toward == PMB_LOW, LW_SHARED);
	cursor->steps = behind->id == boundary_id(move->place, from) ? cursor->steps + 1 : 0;

	/* Whether the leaf begins at that boundary matters only to a scan that turns back, which can search. */
	behind->id = PMB_NO_LEAF;
}

/* Does a range go on past an end of the leaf? */
static inline bool
goes_on(const PmbKeyDesc *desc, const PmbBounds *bounds, PmbPlace place, PmbEnd end)
{
	if (bounds->match != NULL && end == PMB_HIGH)
		return pmb_key_continues(desc, place, &bounds->ends[end]);
	return compare_with_end(desc, &bounds->ends[end], place, end) > 0;
}

/*
 * Note where the batch will end, given the last range that reaches into its leaf,
 * and whether that is the scan's last.
 */
void
pmb_cursor_note_end(PmbCursor *cursor, PmbMove *move, const PmbBounds *bounds, bool is_final)
{
	PmbEnd end = move->toward;
	bool is_open = goes_on(cursor->handle->desc, bounds, move->place, end);

	move->limits[end] = is_open || bounds->ends[end].natts == 0 ? NULL : &bounds->ends[end];
	cursor->more[end] = is_open || (!is_final && pmb_fence_at(move->place, end) != NULL);
	if (cursor->more[end])
		pmb_boundary_set(&cursor->ends[end], boundary_id(move->place, end), pmb_fence_at(move->place, end));
	cursor->bookmark = pmb_bookmark(cursor->handle, move->place);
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
		pmb_keep_order(place, cursor->copy.order, cursor->copy.nordered);
	pmb_unlock(place.node);
}

/* Unlock a leaf that has been copied.  Returns true if it wants a mirror. */
static inline bool
let_go(PmbCursor *cursor, PmbPlace place)
{
	PmbHandle *handle = cursor->handle;
	bool mirror = pmb_wants_mirror(handle, place);

	if (cursor->serializable != NULL)
		PredicateLockPage(handle->storage.rel, pmb_leaf_at(place)->id, cursor->serializable);
	pmb_test_for_old_snapshot(cursor->snapshot, handle->storage.rel, pmb_node_thinned_at(place.node));
	if (cursor->pin != NULL)
		pmb_pin_set(cursor->pin, &handle->storage.id, &cursor->bookmark, pmb_leaf_at(place));
	pmb_unlock(place.node);
	return mirror;
}

void
pmb_cursor_release(PmbCursor *cursor, PmbPlace place)
{
	if (unlikely(let_go(cursor, place)))
		fill_extras(cursor, true);
}

static inline void
look_ahead(PmbCursor *cursor, PmbPlace place, int step)
{
	cursor->ahead = pmb_next_page(cursor->handle, place, step);
	cursor->lines_ahead = cursor->ahead != NULL ? PMB_PAGE_SIZE / PMB_CACHE_LINE : 0;
}

/*
 * Can the read do without the order of the whole leaf?  Only a run tells where its
 * first few entries end.  That order has the hinted slots too, and a window's does not.
 */
static inline bool
suits_window(const PmbKeyDesc *desc, const PmbMove *move, PmbReadMode mode)
{
	int nlimits = (move->limits[PMB_LOW] != NULL) + (move->limits[PMB_HIGH] != NULL);
	const PmbLeaf *leaf = pmb_leaf_at(move->place);

	if (pmb_is_ordered_by_bytes(desc))
		return mode == PMB_READ_UNORDERED || nlimits == 2 || (mode == PMB_READ_FEW && leaf->shape.nsorted > 0) ||
			   ((leaf->flags & PMB_LEAF_HAS_HINTS) && 2 * pmb_count_slots(pmb_hinted_slots(leaf)) > leaf->fill.count);
	return mode == PMB_READ_UNORDERED && nlimits == 0;
}

/* Read and unlock a part of a leaf.  Returns true if it wants a mirror. */
static bool
read_window(PmbCursor *cursor, PmbMove *move, PmbReadMode mode)
{
	PmbHandle *handle = cursor->handle;
	PmbBoundary *end = &cursor->ends[move->toward];
	bool mirror;

	if (pmb_window_copy(handle, move->place, cursor->skip_hinted, move->limits, move->toward,
						mode == PMB_READ_FEW ? move->wanted : 0, &end->fence.fence, &cursor->copy))
	{
		end->id = PMB_NO_LEAF;
		cursor->more[move->toward] = true;
		pmb_probe_from_fence(handle->desc, &end->fence.fence, &move->space, &move->resume);
		move->limits[move->toward] = &move->resume;
	}
	else if (mode == PMB_READ_FEW && move->wanted >= LONG_RUN && cursor->more[move->toward])
		look_ahead(cursor, move->place, move->toward == PMB_HIGH ? 1 : -1);
	mirror = let_go(cursor, move->place);
	pmb_window_select(handle->desc, &cursor->copy, move->limits, mode != PMB_READ_UNORDERED);
	return mirror;
}

/* A queue leaves thousands of such leaves at an end of its index, which need not be read. */
static inline bool
is_all_gone(const PmbLeaf *leaf, bool skip_hinted)
{
	const uint8 *dead = pmb_dead_slots(leaf);
	const uint8 *hinted = skip_hinted ? pmb_hinted_slots(leaf) : pmb_no_slots;
	int whole = leaf->fill.count / BITS_PER_BYTE;

	if (likely(!(leaf->flags & (PMB_LEAF_HAS_DEAD | PMB_LEAF_HAS_HINTS))))
		return false;
	for (int i = 0; i < whole; i++)
	{
		if ((dead[i] | hinted[i]) != 0xff)
			return false;
	}
	return leaf->fill.count % BITS_PER_BYTE == 0 || (dead[whole] | hinted[whole]) == (1 << leaf->fill.count % BITS_PER_BYTE) - 1;
}

/*
 * Has a move come to a leaf that must first be read from disk?  If so it is unlocked, and the
 * caller calls pmb_await_absent and makes the move again.  The key is the scan's only one, or NULL.
 */
bool
pmb_cursor_must_wait(PmbCursor *cursor, const PmbMove *move, const PmbKeyBuffer *key)
{
	PmbHandle *handle = cursor->handle;
	PmbPlace place = move->place;
	const PmbLeaf *leaf = pmb_leaf_at(place);
	bool is_long = cursor->steps >= LONG_SCAN_STEPS;

	if (likely(!is_long && !pmb_may_be_absent(handle, leaf)) || is_all_gone(leaf, cursor->skip_hinted))
		return false;
	if (is_long)
		pmb_read_ahead(handle, place, move->toward == PMB_HIGH ? 1 : -1);
	if (!pmb_may_be_absent(handle, leaf) || (key != NULL && pmb_leaf_has_sole(place, key, cursor->skip_hinted, &cursor->copy)) ||
		!pmb_note_absent(handle, place.node, pmb_leaf_bit(place.position)))
		return false;
	pmb_unlock(place.node);
	cursor->steps -= cursor->steps > 0;
	return true;
}

/* Make the batch from the entries between a move's limits.  A batch of a few needs the move's own probe for its end. */
void
pmb_cursor_read(PmbCursor *cursor, PmbMove *move, PmbReadMode mode)
{
	PmbHandle *handle = cursor->handle;
	bool mirror;

	Assert(mode != PMB_READ_FEW || move->limits[pmb_opposite(move->toward)] != &move->resume);
	if (unlikely(is_all_gone(pmb_leaf_at(move->place), cursor->skip_hinted)))
	{
		cursor->copy.shape = pmb_leaf_at(move->place)->shape;
		cursor->copy.nrefs = 0;
		cursor->lines_ahead = 0;
		let_go(cursor, move->place);
		return;
	}
	if (cursor->steps > 1 && cursor->more[move->toward])
		look_ahead(cursor, move->place, move->toward == PMB_HIGH ? 1 : -1);

	if (suits_window(handle->desc, move, mode))
		mirror = read_window(cursor, move, mode);
	else
	{
		pmb_leaf_copy(handle, move->place, cursor->skip_hinted, &cursor->copy);
		mirror = let_go(cursor, move->place);
		pmb_copy_select(handle->desc, &cursor->copy, move->limits[PMB_LOW], move->limits[PMB_HIGH]);
	}
	if (unlikely(mirror || cursor->copy.order_is_news))
		fill_extras(cursor, mirror);
}

/* Read what a range has in the leaf of a cut within it.  The cursor cannot move on from there. */
void
pmb_cursor_seek(PmbCursor *cursor, const PmbBounds *bounds, const PmbProbe *probe)
{
	PmbMove move;

	pmb_cursor_lock_first(cursor, probe, PMB_HIGH, &move);
	while (pmb_cursor_must_wait(cursor, &move, NULL))
	{
		pmb_await_absent(cursor->handle);
		pmb_cursor_lock_first(cursor, probe, PMB_HIGH, &move);
	}
	pmb_cursor_note_end(cursor, &move, bounds, true);
	move.limits[PMB_LOW] = &bounds->ends[PMB_LOW];
	if (bounds->match == NULL)
		pmb_cursor_read(cursor, &move, PMB_READ_ALL);
	else
	{
		pmb_leaf_match(cursor->handle, move.place, bounds->match, cursor->skip_hinted, &cursor->copy);
		pmb_cursor_release(cursor, move.place);
	}
}

/* Go on from where another process's batch ended. */
void
pmb_cursor_adopt(PmbCursor *cursor, PmbEnd toward, const PmbBoundary *end, const PmbBookmark *bookmark)
{
	cursor->bookmark = *bookmark;
	cursor->more[toward] = true;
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
