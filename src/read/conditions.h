/*
 * conditions.h
 *	  A scan's keys, as one condition for each column.
 *
 * The keys on a column are intersected, so that it is left with either a list
 * of values or two limits.  A row comparison limits its first column, and each
 * later one for as long as those before it tie.
 */
#ifndef PMB_READ_CONDITIONS_H
#define PMB_READ_CONDITIONS_H

#include "access/skey.h"
#include "utils/fmgroids.h"

#include "read/cursor.h"

/*
 * Before PostgreSQL 18 a row comparison comes as one plain key for each member.
 * All but the last name this function, which no operator can have.
 */
#define PMB_ROW_GOES_ON F_BTRECORDCMP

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
	bool is_empty;
	bool has_ties; /* is the column a later member of a row comparison? */
	int npoints;   /* if not zero, only these values, of which the limits are the first and last */
	int hint;	   /* the point at which the next search begins */
	const PmbValue *points;
} PmbCondition;

/* A scan key or a member of a row comparison, and what is kept for it from one rescan to the next. */
typedef struct PmbArgument
{
	ScanKey key;
	bool is_filter; /* it cannot be compared with the column's other arguments, so no condition covers it */
	bool has_cross; /* is a value of another type than the column's? */
	bool is_member; /* of a row comparison */
	int nmembers;	/* of the row comparison that begins here, or 0 */
	StrategyNumber strategy;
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
	int max_arguments;
	PmbArgument *arguments;
	FmgrInfo mixed; /* what last compared two values of which neither had the column's type */

	int ncolumns; /* up to the last that has a key */
	bool has_filters;
	bool has_rows;

	/* See ranges.h. */
	int64 nranges; /* zero if nothing can match */
	int nfixed;	   /* columns that have one value in all ranges */
	int nleading;  /* columns that have one value in each */
	int nsettled;  /* columns that a range's bounds take care of */

	PmbCondition columns[FLEXIBLE_ARRAY_MEMBER];
} PmbConditions;

extern PmbConditions *pmb_conditions_create(Relation rel, const PmbKeyDesc *desc);
extern void pmb_conditions_set(PmbConditions *conditions, ScanKey keys, int nkeys);
extern void pmb_conditions_free(PmbConditions *conditions);
extern int pmb_rank_among_points(PmbConditions *conditions, int column, PmbCondition *condition,
								 const PmbValue *value, bool *found);
extern bool pmb_satisfies(PmbConditions *conditions, int column, PmbCondition *condition, const PmbValue *value);
extern void pmb_apply_ties(PmbConditions *conditions, int column, const PmbValue *earlier, PmbCondition *condition);

/* Is a stored value outside the limit at that end? */
static inline bool
pmb_exceeds(const PmbColumn *column, const PmbLimit *limit, PmbEnd end, const PmbValue *stored)
{
	int order;

	if (!limit->set)
		return false;
	order = pmb_compare_value(column, &limit->value, stored->datum, stored->isnull);
	return order == 0 ? limit->strict : (order < 0) == (end == PMB_HIGH);
}

/* The limit that an inequality sets, and at which end.  Of an array, the element that admits the most counts. */
static inline PmbLimit
pmb_argument_limit(const PmbColumn *column, const PmbArgument *argument, PmbEnd *end)
{
	StrategyNumber strategy = argument->strategy;

	*end = (strategy < BTEqualStrategyNumber) != column->descending ? PMB_HIGH : PMB_LOW;
	return (PmbLimit){true, strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber,
					  argument->values[*end == PMB_HIGH ? argument->nvalues - 1 : 0]};
}

#endif /* PMB_READ_CONDITIONS_H */
