/*
 * cursor.h
 *	  Reading a range of a tree, one leaf at a time.
 *
 * A batch holds nothing in the tree.  The next one is found by the boundary at
 * which it ended, so splits, merges and reloads in between do not matter.
 *
 * A move has two steps.  The first locks a leaf and notes where it ends, which is
 * all that the other processes of a parallel scan wait for.  The second reads it.
 */
#ifndef PMB_READ_CURSOR_H
#define PMB_READ_CURSOR_H

#include "utils/snapshot.h"

#include "cache/boundary.h"
#include "read/interlock.h"
#include "read/window.h"

/* In place of a boundary's leaf id: no leaf need begin there, so only its fence counts. */
#define PMB_NO_LEAF 0

#define PMB_CACHE_LINE 64

typedef struct PmbBounds
{
	PmbProbe ends[2];
	const PmbKeyBuffer *match; /* if the range is one key with a fingerprint */
} PmbBounds;

typedef struct PmbCursor
{
	PmbHandle *handle;
	Snapshot serializable; /* to take predicate locks for, or NULL */
	Snapshot snapshot;	   /* that may be too old, or NULL */
	PmbPin *pin;		   /* to put on each batch, or NULL */
	bool skip_hinted;

	uint32 steps;		  /* from leaf to neighbouring leaf, since the last leap */
	PmbBookmark bookmark; /* of the batch's leaf */

	/* What of the next leaf is yet to be brought into the processor's cache.  Never read. */
	const char *ahead;
	int lines_ahead;

	/* The batch: the selected entries of the copy, and whether the scan goes on.  Last, since most of it stays untouched. */
	bool more[2];
	PmbLeafCopy copy;
	PmbBoundary ends[2]; /* where it does */
} PmbCursor;

/* A leaf that a cursor has locked, and is about to read. */
typedef struct PmbMove
{
	PmbPlace place;
	PmbEnd toward;
	bool descended;			   /* from the upper levels? */
	int wanted;				   /* entries, if only a few are to be read */
	const PmbProbe *limits[2]; /* cuts in the leaf, or NULL to take all on that side */
	PmbProbe resume;		   /* the limit where the last batch ended, if that was not at a fence */
	PmbProbeSpace space;
} PmbMove;

/* How a leaf's entries are wanted. */
typedef enum PmbReadMode
{
	PMB_READ_FEW, /* in order, and a LIMIT may well stop after the first */
	PMB_READ_ALL,
	PMB_READ_UNORDERED
} PmbReadMode;

/* The caller of these has entered the tree.  First one of these two, which lock a leaf, */
extern void pmb_cursor_lock_first(PmbCursor *cursor, const PmbProbe *start, PmbEnd toward, PmbMove *move);
extern void pmb_cursor_lock_next(PmbCursor *cursor, const PmbProbe *skip_to, PmbEnd toward, PmbMove *move);

/* then this, */
extern bool pmb_cursor_must_wait(PmbCursor *cursor, const PmbMove *move, const PmbKeyBuffer *key);
extern void pmb_cursor_note_end(PmbCursor *cursor, PmbMove *move, const PmbBounds *bounds, bool is_final);

/* and then one of these, which unlock it.  The second is for a caller that has filled the copy. */
extern void pmb_cursor_read(PmbCursor *cursor, PmbMove *move, PmbReadMode mode);
extern void pmb_cursor_release(PmbCursor *cursor, PmbPlace place);

extern void pmb_cursor_seek(PmbCursor *cursor, const PmbBounds *bounds, const PmbProbe *probe);
extern void pmb_cursor_adopt(PmbCursor *cursor, PmbEnd toward, const PmbBoundary *end, const PmbBookmark *bookmark);
extern void pmb_cursor_hint(PmbCursor *cursor, const bool *is_dead);

/* Called for each entry, this spreads the next leaf's cache misses over the caller's work. */
static inline void
pmb_cursor_prefetch(PmbCursor *cursor)
{
	if (cursor->lines_ahead == 0)
		return;
	cursor->lines_ahead -= 2;
	__builtin_prefetch(cursor->ahead + cursor->lines_ahead * PMB_CACHE_LINE);
	__builtin_prefetch(cursor->ahead + (cursor->lines_ahead + 1) * PMB_CACHE_LINE);
}

/* The fence at one end of a locked leaf.  NULL at an end of the index. */
static inline const PmbFence *
pmb_fence_at(PmbPlace place, PmbEnd end)
{
	if (end == PMB_HIGH)
		return pmb_high_fence(place.node, place.position);
	return pmb_low_fence(place)->natts > 0 ? pmb_low_fence(place) : NULL;
}

#endif /* PMB_READ_CURSOR_H */
