/*
 * ranges.h
 *	  Where in the index a scan's conditions can hold.
 *
 * Each combination of values for the leading columns that have equalities is a
 * range, which the limits of the later columns narrow.  Ranges are numbered in
 * the index's order.  A scan does not go through them one by one: from a key
 * that it has reached, it works out the next range, and where in that the next
 * match can be.
 */
#ifndef PMB_READ_RANGES_H
#define PMB_READ_RANGES_H

#include "read/conditions.h"

/* Room for a probe's values. */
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

typedef enum PmbSkipResult
{
	PMB_SKIP_NOTHING, /* the very next entry may match */
	PMB_SKIP_AHEAD,	  /* none before the probe does */
	PMB_SKIP_ALL	  /* no further entry does */
} PmbSkipResult;

/* Where a scan goes on. */
typedef struct PmbSkip
{
	int64 range;
	PmbProbe probe;
	PmbCut cut;
	char key[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK]; /* that it was planned from */
	PmbDatums decoded;
} PmbSkip;

/* ranges.c */
extern void pmb_range_set(PmbConditions *conditions, int64 number, PmbScanRange *range);
extern bool pmb_range_match(const PmbConditions *conditions, int64 number, PmbKeyBuffer *match);
extern PmbSkipResult pmb_skip_to_range(PmbConditions *conditions, int64 number, PmbEnd toward, PmbSkip *skip);
extern int64 pmb_last_range_before(PmbConditions *conditions, const PmbFence *fence, PmbEnd toward);
extern PmbSkipResult pmb_plan_skip(PmbConditions *conditions, const PmbKey *key, bool has_tid, PmbEnd toward,
								   PmbSkip *skip);

/* filter.c */
extern void pmb_filter_batch(PmbConditions *conditions, int first_column, PmbLeafCopy *copy);

/* Can an entry within a range's bounds fail the conditions? */
static inline bool
pmb_needs_filter(const PmbConditions *conditions)
{
	return conditions->has_filters || conditions->has_rows || conditions->nsettled < conditions->ncolumns;
}

/* The range that a scan in a direction ends with. */
static inline int64
pmb_final_range(const PmbConditions *conditions, PmbEnd toward)
{
	return toward == PMB_HIGH ? conditions->nranges - 1 : 0;
}

#endif /* PMB_READ_RANGES_H */
