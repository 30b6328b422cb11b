/*
 * filter.c
 *	  The conditions that a range leaves open: checking entries, and skipping.
 *
 * A scan skips only between leaves.  The fence at which one ends is the next
 * possible key; if a column of it fails its condition, the scan searches for
 * the first key after it that could pass.  So a skip scan never reads more
 * leaves than a full one, and needs no way to increment a value.
 */
#include "postgres.h"

#include "read/conditions.h"

/* Is the stored value outside the limit at that end? */
static inline bool
exceeds(const PmbColumn *column, const PmbLimit *limit, PmbEnd end, Datum datum, bool isnull)
{
	int order;

	if (!limit->set)
		return false;
	order = pmb_compare_value(column, &limit->value, datum, isnull);
	return order == 0 ? limit->strict : (order < 0) == (end == PMB_HIGH);
}

/* The number of points before the stored value, and whether the next equals it. */
static int
rank_among_points(const PmbColumn *column, const PmbCondition *condition, Datum datum, bool isnull,
				  bool *found)
{
	int from = 0;
	int to = condition->npoints;

	*found = false;
	while (from < to)
	{
		int middle = (from + to) / 2;
		int order = pmb_compare_value(column, &condition->points[middle], datum, isnull);

		*found |= order == 0;
		if (order < 0)
			from = middle + 1;
		else
			to = middle;
	}
	return from;
}

static bool
satisfies(const PmbColumn *column, const PmbCondition *condition, Datum datum, bool isnull)
{
	bool found;

	if (condition->npoints == 0)
		return !exceeds(column, &condition->limits[PMB_LOW], PMB_LOW, datum, isnull) &&
			   !exceeds(column, &condition->limits[PMB_HIGH], PMB_HIGH, datum, isnull);
	rank_among_points(column, condition, datum, isnull, &found);
	return found;
}

static bool
passes_operator(const PmbArgument *argument, Datum datum, bool isnull)
{
	ScanKey key = argument->key;

	if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
		return isnull == ((key->sk_flags & SK_SEARCHNULL) != 0);
	for (int i = 0; !isnull && i < argument->nvalues; i++)
	{
		if (DatumGetBool(FunctionCall2Coll(&key->sk_func, key->sk_collation, datum, argument->datums[i])))
			return true;
	}
	return false;
}

static bool
passes(const PmbConditions *conditions, const PmbKey *key)
{
	PmbDatums row;

	pmb_key_decode(conditions->desc, key, conditions->ncolumns, &row);
	for (int i = conditions->nsettled; i < conditions->ncolumns; i++)
	{
		if (!satisfies(&conditions->desc->columns[i], &conditions->columns[i], row.values[i], row.isnull[i]))
			return false;
	}
	for (int i = 0; conditions->has_filters && i < conditions->narguments; i++)
	{
		const PmbArgument *argument = &conditions->arguments[i];
		int column = argument->key->sk_attno - 1;

		if (argument->is_filter && !passes_operator(argument, row.values[column], row.isnull[column]))
			return false;
	}
	return true;
}

/* Keep only the selected entries that pass. */
void
pmb_filter_batch(const PmbConditions *conditions, PmbLeafCopy *copy)
{
	int last_slot = -1;
	bool passed = false;
	int kept = 0;

	for (int i = 0; i < copy->nrefs; i++)
	{
		if (copy->refs[i].slot != last_slot)
		{
			PmbKey key = pmb_ref_key(conditions->desc, copy, &copy->refs[i]);

			passed = passes(conditions, &key);
			last_slot = copy->refs[i].slot;
		}
		if (passed)
			copy->refs[kept++] = copy->refs[i];
	}
	copy->nrefs = kept;
}

/* Where the condition next admits values, after one that fails it.  Unset if nowhere. */
static PmbLimit
next_admitted(const PmbColumn *column, const PmbCondition *condition, PmbEnd toward, Datum datum, bool isnull)
{
	bool found;
	int next;

	if (exceeds(column, &condition->limits[toward], toward, datum, isnull))
		return (PmbLimit){0};
	if (condition->npoints == 0)
		return condition->limits[pmb_opposite(toward)];
	next = rank_among_points(column, condition, datum, isnull, &found) - (toward == PMB_LOW);
	return (PmbLimit){true, false, condition->points[next]};
}

/* Decide how to go on from a fence that lies within a range. */
PmbSkipResult
pmb_plan_skip(const PmbConditions *conditions, const PmbFence *fence, PmbEnd toward, PmbSkip *skip)
{
	const PmbKeyDesc *desc = conditions->desc;
	PmbKey key = pmb_fence_key(fence);
	int natts = Min(key.natts, conditions->ncolumns);
	const PmbDatums *row = &skip->fence;
	PmbValue *values = skip->cut.values;

	if (natts <= conditions->nsettled)
		return PMB_SKIP_NOTHING;
	pmb_key_decode(desc, &key, natts, &skip->fence);

	for (int i = 0; i < natts; i++)
	{
		const PmbCondition *condition = &conditions->columns[i];
		PmbLimit limit;

		values[i] = (PmbValue){row->values[i], row->isnull[i], NULL};
		if (i < conditions->nsettled || satisfies(&desc->columns[i], condition, row->values[i], row->isnull[i]))
			continue;

		/* To the column's next admitted value, or else past the columns before it. */
		limit = next_admitted(&desc->columns[i], condition, toward, row->values[i], row->isnull[i]);
		if (!limit.set && i <= conditions->nleading)
			return PMB_SKIP_RANGE;
		values[i] = limit.value;
		pmb_probe_from_values(desc, values, i + limit.set,
							  pmb_limit_side(&limit, limit.set ? pmb_opposite(toward) : toward),
							  skip->cut.ordered, &skip->probe);
		return PMB_SKIP_AHEAD;
	}
	return PMB_SKIP_NOTHING;
}
