/*
 * conditions.h
 *	  A scan's keys, as ranges of the index and a filter.
 *
 * Each combination of values for the leading columns that have equalities is a
 * range, which the next column's limits narrow.  What is left is checked entry
 * by entry, and also tells how far ahead the next match can be.
 */
#ifndef PMB_READ_CONDITIONS_H
#define PMB_READ_CONDITIONS_H

#include "access/skey.h"

#include "read/cursor.h"

typedef struct PmbLimit
{
	bool set;
	bool strict;
	PmbValue value;
} PmbLimit;

/* What one column may hold, in the index's order.  NULL is a value like any. */
typedef struct PmbCondition
{
	PmbLimit limits[2];
	int npoints; /* if not zero, only these values between the limits */
	const PmbValue *points;
} PmbCondition;

/* A scan key, and what is kept for it from one rescan to the next. */
typedef struct PmbArgument
{
	ScanKey key;
	bool is_filter; /* no condition covers it, so its operator is called */
	int nvalues;
	Datum *datums;	  /* as given, without NULLs */
	PmbValue *values; /* sorted, and converted where possible */
	PmbValue single;
	Oid cross_type;
	FmgrInfo cross;
} PmbArgument;

typedef struct PmbConditions
{
	Relation rel;
	const PmbKeyDesc *desc;
	MemoryContext arrays; /* reset at each rescan */
	int narguments;
	PmbArgument *arguments;

	int64 nranges; /* zero if nothing can match */
	int nleading;  /* columns that are fixed within a range */
	int nsettled;  /* columns that a range's bounds take care of */
	int ncolumns;  /* up to the last that has a key */
	bool has_filters;
	PmbCondition columns[FLEXIBLE_ARRAY_MEMBER];
} PmbConditions;

/* A probe with room for its values. */
typedef struct PmbCut
{
	PmbValue values[INDEX_MAX_KEYS];
	char ordered[PMB_MAX_ORDERED + PMB_KEY_SLACK];
} PmbCut;

typedef struct PmbScanRange
{
	int64 number;
	PmbBounds bounds;
	PmbCut cuts[2];
	PmbKeyBuffer match;
} PmbScanRange;

/* Where a scan may skip to. */
typedef struct PmbSkip
{
	PmbProbe probe;
	PmbCut cut;
	PmbDatums fence;
} PmbSkip;

/* conditions.c */
extern PmbConditions *pmb_conditions_create(Relation rel, const PmbKeyDesc *desc, int nkeys);
extern void pmb_conditions_set(PmbConditions *conditions, ScanKey keys, int nkeys);
extern void pmb_conditions_free(PmbConditions *conditions);
extern void pmb_range_set(const PmbConditions *conditions, int64 number, PmbScanRange *range);

/* filter.c */
typedef enum PmbSkipResult
{
	PMB_SKIP_NOTHING,
	PMB_SKIP_AHEAD,
	PMB_SKIP_RANGE
} PmbSkipResult;

extern void pmb_filter_batch(const PmbConditions *conditions, PmbLeafCopy *copy);
extern PmbSkipResult pmb_plan_skip(const PmbConditions *conditions, const PmbFence *fence,
								   PmbEnd toward, PmbSkip *skip);

static inline bool
pmb_needs_filter(const PmbConditions *conditions)
{
	return conditions->has_filters || conditions->nsettled < conditions->ncolumns;
}

/* On which side of its value a limit cuts. */
static inline PmbSide
pmb_limit_side(const PmbLimit *limit, PmbEnd end)
{
	return (end == PMB_HIGH) != (limit->set && limit->strict) ? PMB_AFTER : PMB_BEFORE;
}

#endif /* PMB_READ_CONDITIONS_H */
