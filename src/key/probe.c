/*
 * probe.c
 *	  Positions in the order of an index, and comparing them with stored keys.
 */
#include "postgres.h"

#include "key/codec.h"
#include "key/probe.h"

/* Negative if the value comes before the stored one in the index. */
int
pmb_compare_value(const PmbColumn *column, const PmbValue *value, Datum stored, bool stored_null)
{
	SortSupport sort = (SortSupport) &column->sort;
	int order;

	if (unlikely(value->isnull || stored_null))
	{
		order = (int) value->isnull - (int) stored_null;
		return column->nulls_first ? -order : order;
	}
	if (value->cross != NULL)
	{
		order = DatumGetInt32(FunctionCall2Coll(value->cross, sort->ssup_collation, stored, value->datum));
		INVERT_COMPARE_RESULT(order);
	}
	else
		order = sort->comparator(value->datum, stored, sort);
	if (column->descending)
		INVERT_COMPARE_RESULT(order);
	return order;
}

static pg_noinline int
compare_decoded(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbKey *key, int first, int natts)
{
	int order = 0;
	PmbDatums stored;

	pmb_key_decode(desc, key, natts, &stored);
	for (int i = first; i < natts && order == 0; i++)
		order = pmb_compare_value(&desc->columns[i], &probe->values[i],
								  stored.values[i], stored.isnull[i]);
	return order;
}

/* Compare the columns that the ordered bytes have left open, of which there is at least one. */
int
pmb_compare_rest(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbKey *key)
{
	int natts = Min(probe->natts, key->natts);
	int first = probe->nordered;
	const char *datum = first == desc->nordered ? pmb_first_in_place(desc, key) : NULL;
	int order;

	Assert(first < natts);
	if (datum == NULL)
		return compare_decoded(desc, probe, key, first, natts);
	order = pmb_compare_value(&desc->columns[first], &probe->values[first], PointerGetDatum(datum), false);
	return order != 0 || first + 1 == natts ? order : compare_decoded(desc, probe, key, first + 1, natts);
}

/* Compare the columns that both keys have. */
int
pmb_compare_keys(const PmbKeyDesc *desc, const PmbKey *a, const PmbKey *b)
{
	PmbProbeSpace space;
	PmbProbe probe;

	/* Spares duplicates the operator class. */
	if (a->len == b->len && memcmp(a->data, b->data, a->len) == 0)
		return 0;
	pmb_probe_from_key(desc, a, PMB_BEFORE, 0, &space, &probe);
	return pmb_compare_columns(desc, &probe, b);
}

int
pmb_compare_entries(const PmbKeyDesc *desc, const PmbEntry *a, const PmbEntry *b)
{
	int order = pmb_compare_keys(desc, &a->key, &b->key);

	return order != 0 ? order : (a->tid > b->tid) - (a->tid < b->tid);
}

/*
 * The probe refers to the values, and to the buffer, which has room for
 * PMB_MAX_ORDERED + PMB_KEY_SLACK bytes.
 */
void
pmb_probe_from_values(const PmbKeyDesc *desc, const PmbValue *values, int natts,
					  PmbSide side, char *ordered, PmbProbe *probe)
{
	Datum datums[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	int n = 0;

	for (; n < Min(natts, desc->nordered) && values[n].cross == NULL; n++)
	{
		datums[n] = values[n].datum;
		isnull[n] = values[n].isnull;
	}
	probe->ordered = ordered;
	probe->ordered_len = n > 0 ? pmb_encode_ordered(desc, n, datums, isnull, ordered) : 0;
	probe->natts = natts;
	probe->nordered = probe->ordered_len == PMB_MAX_ORDERED ? 0 : n;
	probe->side = side;
	probe->tid = 0;
	probe->values = values;
}

/* The probe refers to the key's bytes, and to the space. */
void
pmb_probe_from_key(const PmbKeyDesc *desc, const PmbKey *key, PmbSide side, PmbTid tid,
				   PmbProbeSpace *space, PmbProbe *probe)
{
	probe->ordered = key->data;
	probe->ordered_len = key->ordered_len;
	probe->natts = key->natts;
	probe->nordered = key->ordered_len == PMB_MAX_ORDERED ? 0 : Min(key->natts, desc->nordered);
	probe->side = side;
	probe->tid = tid;
	probe->values = space->values;
	if (likely(probe->nordered == probe->natts))
		return;

	pmb_key_decode(desc, key, key->natts, &space->datums);
	for (int i = 0; i < key->natts; i++)
		space->values[i] = (PmbValue){space->datums.values[i], space->datums.isnull[i], NULL};
}
