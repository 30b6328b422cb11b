/*
 * filter.c
 *	  Checking a batch's entries against the conditions that its bounds leave open.
 */
#include "postgres.h"

#include "read/ranges.h"

/* A search pays if it passes over more entries than this. */
#define SHORT_SKIP 4

static bool
passes_operator(const PmbArgument *argument, Datum datum, bool isnull)
{
	ScanKey key = argument->key;

	for (int i = 0; !isnull && i < argument->nvalues; i++)
	{
		if (DatumGetBool(FunctionCall2Coll(&key->sk_func, key->sk_collation, datum, argument->datums[i])))
			return true;
	}
	return false;
}

/* The first member that does not tie decides, and a NULL before that fails. */
static bool
passes_row(const PmbKeyDesc *desc, const PmbArgument *members, const PmbDatums *row)
{
	for (int i = 0;; i++)
	{
		int number = members[i].key->sk_attno - 1;
		const PmbColumn *column = &desc->columns[number];
		PmbEnd end;
		PmbLimit limit = pmb_argument_limit(column, &members[i], &end);
		int order;

		if (row->isnull[number])
			return false;
		order = pmb_compare_value(column, &limit.value, row->values[number], false);
		if (order != 0)
			return (order > 0) == (end == PMB_HIGH);
		if (i == members->nmembers - 1)
			return !limit.strict;
	}
}

static bool
passes(PmbConditions *conditions, int first_column, const PmbDatums *row)
{
	for (int i = first_column; i < conditions->ncolumns; i++)
	{
		PmbValue value = {row->values[i], row->isnull[i], NULL};

		if (!pmb_satisfies(conditions, i, &conditions->columns[i], &value))
			return false;
	}
	for (int i = 0; (conditions->has_filters || conditions->has_rows) && i < conditions->narguments; i++)
	{
		const PmbArgument *argument = &conditions->arguments[i];
		int column = argument->key->sk_attno - 1;

		if (argument->nmembers > 0 && !passes_row(conditions->desc, argument, row))
			return false;
		if (argument->is_filter && !argument->is_member &&
			!passes_operator(argument, row->values[column], row->isnull[column]))
			return false;
	}
	return true;
}

/* Do two entries agree in their first len bytes after the prefix?  The first has so many. */
static inline bool
begin_alike(const PmbLeafCopy *copy, const PmbRef *a, const PmbRef *b, int len)
{
	if (len <= 8)
		return pmb_head(copy->page + a->offset, len) == pmb_head(copy->page + b->offset, len);
	return a->slot == b->slot || (b->key_len >= len && memcmp(copy->page + a->offset, copy->page + b->offset, len) == 0);
}

/* After an entry that has failed, the next that is worth checking. */
static int
skip_from(PmbConditions *conditions, PmbLeafCopy *copy, int failed)
{
	const PmbKeyDesc *desc = conditions->desc;
	PmbKey key = pmb_ref_key(desc, copy, &copy->refs[failed]);
	int near = failed + SHORT_SKIP;
	PmbSkipResult result;
	PmbSkip skip;

	Assert(near < copy->nrefs);
	result = pmb_plan_skip(conditions, &key, true, PMB_HIGH, &skip);
	if (result == PMB_SKIP_ALL)
		return copy->nrefs;
	if (result == PMB_SKIP_NOTHING || pmb_search_refs(desc, copy, &skip.probe, near, near + 1) == near)
		return failed + 1;
	return pmb_search_refs(desc, copy, &skip.probe, near + 1, copy->nrefs);
}

/* Keep only the selected entries that pass.  The columns before the given one are known to. */
void
pmb_filter_batch(PmbConditions *conditions, int first_column, PmbLeafCopy *copy)
{
	PmbRef checked = {0};
	int checked_len = 0; /* of its columns that have conditions, after the prefix */
	bool passed = false;
	int kept = 0;
	int pause = 0; /* entries to check one by one, since the last skips were short */
	int next_skip = 0;

	for (int i = 0; i < copy->nrefs;)
	{
		if (i == 0 || !begin_alike(copy, &checked, &copy->refs[i], checked_len))
		{
			PmbKey key = pmb_ref_key(conditions->desc, copy, &copy->refs[i]);
			PmbDatums row;

			checked = copy->refs[i];
			checked_len = pmb_key_decode(conditions->desc, &key, conditions->ncolumns, &row) - copy->shape.prefix;
			passed = passes(conditions, first_column, &row);
		}
		if (passed)
			copy->refs[kept++] = copy->refs[i++];
		else if (i < next_skip || i + SHORT_SKIP >= copy->nrefs)
			i++;
		else
		{
			int next = skip_from(conditions, copy, i);

			pause = next == i + 1 ? 2 * pause + SHORT_SKIP : 0;
			next_skip = next + pause;
			i = next;
		}
	}
	copy->nrefs = kept;
}
