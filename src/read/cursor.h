/*
 * cursor.h
 *	  Reading a range of a tree, one leaf at a time.
 *
 * A batch holds nothing in the tree.  The next one is found by the boundary at
 * which it ended, so splits, merges and reloads in between do not matter.
 */
#ifndef PMB_READ_CURSOR_H
#define PMB_READ_CURSOR_H

#include "utils/snapshot.h"

#include "cache/boundary.h"
#include "read/interlock.h"
#include "read/leaf_copy.h"

/* Indexes what comes in pairs.  A direction is the end that it moves toward. */
typedef enum PmbEnd
{
	PMB_LOW,
	PMB_HIGH
} PmbEnd;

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

	/* The batch: the selected entries of the copy, and whether the range goes on. */
	bool more[2];
	PmbBoundary ends[2]; /* where it does */
	PmbLeafCopy copy;
	uint32 steps;		  /* from leaf to neighbouring leaf, since the last search */
	bool is_cut;		  /* does its leaf go on beyond a boundary that a merge has removed? */
	PmbBookmark bookmark; /* of the batch's leaf */
} PmbCursor;

/* The caller of these has entered the tree. */
extern void pmb_cursor_first(PmbCursor *cursor, const PmbBounds *bounds, PmbEnd toward);
extern void pmb_cursor_next(PmbCursor *cursor, const PmbBounds *bounds, PmbEnd toward, const PmbProbe *skip_to);
extern void pmb_cursor_seek(PmbCursor *cursor, const PmbBounds *bounds, const PmbProbe *probe);

extern void pmb_cursor_adopt(PmbCursor *cursor, PmbEnd toward, const PmbBoundary *end, const PmbBookmark *bookmark);
extern void pmb_cursor_hint(PmbCursor *cursor, const bool *is_dead);

static inline PmbEnd
pmb_opposite(PmbEnd end)
{
	return end == PMB_LOW ? PMB_HIGH : PMB_LOW;
}

#endif /* PMB_READ_CURSOR_H */
