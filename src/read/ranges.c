/*
 * ranges.c
 *	  The bounds of a scan's ranges, and skipping to the next key that can match.
 *
 * A skip is planned from a key that exists, be it an entry's or a fence's.  So a
 * scan never reads more leaves than a full one, and needs no way to increment a value.
 */
#include "postgres.h"

#include "read/ranges.h"

/* A column's condition, given the values of those before it. */
static inline PmbCondition *
condition_after(PmbConditions *conditions, int column, const PmbValue *earlier, PmbCondition *space)
{
	if (likely(!conditions->columns[column].has_ties))
		return &conditions->columns[column];
	*space = conditions->columns[column];
	pmb_apply_ties(conditions, column, earlier, space);
	return space;
}

/*
 * Make a probe at one end of the matches that begin with a cut's first n values.
 * If strict, it is past all keys that begin so, as seen from that end.
 */
static void
complete_cut(PmbConditions *conditions, PmbCut *cut, int n, bool strict, PmbEnd end, PmbProbe *probe)
{
	while (!strict && n < conditions->ncolumns)
	{
		PmbCondition space;
		const PmbCondition *condition = condition_after(conditions, n, cut->values, &space);

		strict = condition->is_empty;
		if (strict || !condition->limits[end].set)
			break;
		cut->values[n++] = condition->limits[end].value;
		strict = condition->limits[end].strict;
	}
	pmb_probe_from_values(conditions->desc, cut->values, n, (end == PMB_HIGH) != strict ? PMB_AFTER : PMB_BEFORE,
						  cut->ordered, probe);
}

static inline void
get_leading_values(const PmbConditions *conditions, int64 number, PmbValue *values)
{
	for (int i = conditions->nleading - 1; i >= 0; i--)
	{
		const PmbCondition *condition = &conditions->columns[i];

		/* One list needs no division. */
		if (number < condition->npoints)
		{
			values[i] = condition->points[number];
			number = 0;
			continue;
		}
		values[i] = condition->points[number % condition->npoints];
		number /= condition->npoints;
	}
}

static inline bool
form_match(const PmbKeyDesc *desc, const PmbValue *values, PmbKeyBuffer *match)
{
	Datum datums[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	int i = 0;

	do
	{
		if (values[i].cross != NULL)
			return false;
		datums[i] = values[i].datum;
		isnull[i] = values[i].isnull;
	} while (++i < desc->nkeys);
	return desc->matchable && pmb_key_form_match(desc, datums, isnull, match);
}

/* Form the one key of a range in which all columns are leading.  Returns false if it has no fingerprint. */
bool
pmb_range_match(const PmbConditions *conditions, int64 number, PmbKeyBuffer *match)
{
	PmbValue values[INDEX_MAX_KEYS];

	Assert(conditions->nleading == conditions->desc->nkeys);
	get_leading_values(conditions, number, values);
	return form_match(conditions->desc, values, match);
}

void
pmb_range_set(PmbConditions *conditions, int64 number, PmbScanRange *range)
{
	const PmbKeyDesc *desc = conditions->desc;
	PmbBounds *bounds = &range->bounds;
	PmbValue *values = range->cuts[PMB_LOW].values;
	int n = conditions->nleading;

	range->number = number;
	get_leading_values(conditions, number, values);
	if (n == desc->nkeys)
	{
		bounds->match = form_match(desc, values, &range->match) ? &range->match : NULL;
		pmb_probe_from_values(desc, values, n, PMB_BEFORE, range->cuts[PMB_LOW].ordered, &bounds->ends[PMB_LOW]);
		bounds->ends[PMB_HIGH] = bounds->ends[PMB_LOW];
		bounds->ends[PMB_HIGH].side = PMB_AFTER;
		return;
	}

	bounds->match = NULL;
	memcpy(range->cuts[PMB_HIGH].values, values, n * sizeof(PmbValue));
	for (int end = PMB_LOW; end <= PMB_HIGH; end++)
		complete_cut(conditions, &range->cuts[end], n, false, end, &bounds->ends[end]);
}

/* Go on where a scan in a direction enters a range, which may be one that does not exist. */
PmbSkipResult
pmb_skip_to_range(PmbConditions *conditions, int64 number, PmbEnd toward, PmbSkip *skip)
{
	if (number < 0 || number >= conditions->nranges)
		return PMB_SKIP_ALL;
	skip->range = number;
	get_leading_values(conditions, number, skip->cut.values);
	complete_cut(conditions, &skip->cut, conditions->nleading, false, pmb_opposite(toward), &skip->probe);
	return PMB_SKIP_AHEAD;
}

static inline PmbValue
stored_value(const PmbDatums *row, int column)
{
	return (PmbValue){row->values[column], row->isnull[column], NULL};
}

/*
 * How many ranges lie wholly left of a key, and
 * whether it lies within the next.  Its leading columns have been decoded.
 */
static int64
count_ranges_before(PmbConditions *conditions, const PmbKey *key, bool has_tid, const PmbDatums *row, bool *within)
{
	int64 count = 0;

	*within = true;
	for (int i = 0; i < conditions->nleading; i++)
	{
		PmbCondition *condition = &conditions->columns[i];

		count *= condition->npoints;
		if (*within && i < key->natts)
		{
			PmbValue value = stored_value(row, i);

			count += pmb_rank_among_points(conditions, i, condition, &value, within);
		}
	}

	/* What a fence lacks is less than any value. */
	*within &= key->natts > conditions->nleading || has_tid;
	return count;
}

/* The last range whose leading values a scan in a direction meets before it crosses a fence. */
int64
pmb_last_range_before(PmbConditions *conditions, const PmbFence *fence, PmbEnd toward)
{
	PmbKey key = pmb_fence_key(fence);
	PmbDatums row;
	bool within;
	int64 count;

	pmb_key_decode(conditions->desc, &key, Min(key.natts, conditions->nleading), &row);
	count = count_ranges_before(conditions, &key, fence->has_tid, &row, &within);
	return count - (toward == PMB_HIGH && !within);
}

/* Where a condition next admits values, after one that fails it.  Unset if nowhere. */
static PmbLimit
next_admitted(PmbConditions *conditions, int column, PmbCondition *condition, PmbEnd toward, const PmbValue *value)
{
	bool found;
	int next;

	if (condition->is_empty)
		return (PmbLimit){0};
	if (condition->npoints == 0)
	{
		if (pmb_exceeds(&conditions->desc->columns[column], &condition->limits[toward], toward, value))
			return (PmbLimit){0};
		return condition->limits[pmb_opposite(toward)];
	}
	next = pmb_rank_among_points(conditions, column, condition, value, &found) - (toward == PMB_LOW);
	if (next < 0 || next >= condition->npoints)
		return (PmbLimit){0};
	return (PmbLimit){true, false, condition->points[next]};
}

/* Go on from a key of natts columns that has the leading values of the skip's range. */
static PmbSkipResult
skip_within_range(PmbConditions *conditions, int natts, PmbEnd toward, PmbSkip *skip)
{
	PmbValue *values = skip->cut.values;
	PmbEnd from = pmb_opposite(toward);

	for (int i = 0; i < natts; i++)
	{
		PmbCondition space;
		PmbCondition *condition;
		PmbLimit limit;

		values[i] = stored_value(&skip->decoded, i);
		if (i < conditions->nleading)
			continue;
		condition = condition_after(conditions, i, values, &space);
		if (pmb_satisfies(conditions, i, condition, &values[i]))
			continue;

		/* To the column's next admitted value, or else past the columns before it. */
		limit = next_admitted(conditions, i, condition, toward, &values[i]);
		if (!limit.set && i == conditions->nleading)
			return pmb_skip_to_range(conditions, skip->range + (toward == PMB_HIGH ? 1 : -1), toward, skip);
		values[i] = limit.value;
		complete_cut(conditions, &skip->cut, i + limit.set, limit.strict || !limit.set, from, &skip->probe);
		return PMB_SKIP_AHEAD;
	}
	if (toward == PMB_LOW || natts == conditions->ncolumns)
		return PMB_SKIP_NOTHING;

	/* A fence lies before all values of the columns that it lacks. */
	complete_cut(conditions, &skip->cut, natts, false, from, &skip->probe);
	return PMB_SKIP_AHEAD;
}

/* Decide how to go on from the key of an entry or a fence. */
PmbSkipResult
pmb_plan_skip(PmbConditions *conditions, const PmbKey *key, bool has_tid, PmbEnd toward, PmbSkip *skip)
{
	int natts = Min(key->natts, conditions->ncolumns);
	PmbKey kept = *key;
	bool within;

	/* Decoded values may point into the key, which the caller is free to overwrite. */
	pmb_copy_with_slack(skip->key, key->data, key->len);
	kept.data = skip->key;
	pmb_key_decode(conditions->desc, &kept, natts, &skip->decoded);
	skip->range = count_ranges_before(conditions, key, has_tid, &skip->decoded, &within);
	if (within)
		return skip_within_range(conditions, natts, toward, skip);
	return pmb_skip_to_range(conditions, skip->range - (toward == PMB_LOW), toward, skip);
}
