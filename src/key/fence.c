/*
 * fence.c
 *	  Separators between leaves.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "key/fence.h"

/* A longer prefix is not worth trying, and might not fit uncompressed. */
#define MAX_SHORTENED 400

/* The first leaf's fence, which is less than any key. */
void
pmb_fence_lowest(PmbFence *fence)
{
	*fence = (PmbFence){.size = PMB_FENCE_HEADER};
}

static int
compare_datums(const PmbColumn *column, Datum a, Datum b)
{
	PmbValue value = {.datum = a};

	return pmb_compare_value(column, &value, b, false);
}

/* The first len bytes of a string, and the rest of the last one's character. */
static Datum
string_prefix(const PmbColumn *column, const text *string, int len)
{
	const char *data = VARDATA_ANY(string);
	int total = VARSIZE_ANY_EXHDR(string);
	int end = 0;

	while (end < Min(len, total))
		end += column->type == TEXTOID ? pg_encoding_mblen(GetDatabaseEncoding(), data + end) : 1;
	return PointerGetDatum(cstring_to_text_with_len(data, Min(end, total)));
}

/*
 * A short string after left and not after right.  No collation promises that
 * a prefix will do, so each candidate is put to the comparator.
 */
static Datum
shorten(const PmbColumn *column, Datum left, Datum right, Size right_size)
{
	const text *strings[] = {DatumGetTextPP(right), DatumGetTextPP(left)};
	int len = 1 + pmb_common_prefix(VARDATA_ANY(strings[0]), VARDATA_ANY(strings[1]),
									Min(VARSIZE_ANY_EXHDR(strings[0]), VARSIZE_ANY_EXHDR(strings[1])));

	for (int i = 0; i < lengthof(strings) && len <= MAX_SHORTENED; i++)
	{
		Datum prefix = string_prefix(column, strings[i], len);

		if (VARSIZE(DatumGetPointer(prefix)) - VARHDRSZ < right_size &&
			compare_datums(column, left, prefix) < 0 && compare_datums(column, prefix, right) <= 0)
			return prefix;
	}
	return right;
}

/* The shortest fence after left and not after right.  Leaks memory. */
void
pmb_fence_between(const PmbKeyDesc *desc, const PmbEntry *left, const PmbEntry *right,
				  PmbFence *fence)
{
	PmbDatums before;
	PmbDatums after;
	PmbKey key;
	int natts = 0;
	int order = 0;

	pmb_key_decode(desc, &left->key, desc->nkeys, &before);
	pmb_key_decode(desc, &right->key, desc->nkeys, &after);
	for (; natts < desc->nkeys && order == 0; natts++)
	{
		const PmbColumn *column = &desc->columns[natts];
		PmbValue value = {before.values[natts], before.isnull[natts], NULL};
		Datum *stored = &after.values[natts];

		order = pmb_compare_value(column, &value, *stored, after.isnull[natts]);
		if (order < 0 && !value.isnull && !after.isnull[natts] && column->len == -1 &&
			(column->type == TEXTOID || column->type == BYTEAOID))
			*stored = shorten(column, value.datum, *stored,
							  VARSIZE_ANY_EXHDR(DatumGetPointer(*stored)));
	}

	key = pmb_key_encode(desc, natts, after.values, after.isnull, fence->data);
	fence->size = PMB_FENCE_HEADER + key.len;
	fence->ordered_len = key.ordered_len;
	fence->natts = natts;
	fence->has_tid = order == 0;
	if (fence->has_tid)
	{
		pmb_tid_write(fence->data + key.len, right->tid);
		fence->size += PMB_TID_SIZE;
	}
}

/* Do the lengths in a fence of this size add up? */
bool
pmb_fence_is_sane(const PmbFence *fence, Size size)
{
	return fence->size == size && fence->natts <= INDEX_MAX_KEYS &&
		   fence->ordered_len <= PMB_MAX_ORDERED &&
		   PMB_FENCE_HEADER + fence->ordered_len + (fence->has_tid ? PMB_TID_SIZE : 0) <= size;
}

static PmbTid
fence_tid(const PmbFence *fence)
{
	return fence->has_tid ? pmb_tid_read((const char *) fence + fence->size - PMB_TID_SIZE) : 0;
}

/* Negative if the probe is left of the fence, and zero if they are one cut. */
int
pmb_compare_fence(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbFence *fence)
{
	PmbKey key = pmb_fence_key(fence);
	int order = pmb_compare_columns(desc, probe, &key);

	if (order != 0)
		return order;
	if (probe->natts > fence->natts)
		return 1;
	if (probe->natts == fence->natts && !fence->has_tid)
		return probe->side != PMB_BEFORE;
	return pmb_compare_side(probe, fence_tid(fence));
}

/* The cut at a fence.  The probe refers to the fence's bytes, and to the space. */
void
pmb_probe_from_fence(const PmbKeyDesc *desc, const PmbFence *fence, PmbProbeSpace *space,
					 PmbProbe *probe)
{
	PmbKey key = pmb_fence_key(fence);

	pmb_probe_from_key(desc, &key, fence->has_tid ? PMB_AT_TID : PMB_BEFORE, fence_tid(fence),
					   space, probe);
}

/* Are a leaf's fences in order?  NULL is the end. */
bool
pmb_fence_precedes(const PmbKeyDesc *desc, const PmbFence *low, const PmbFence *high)
{
	PmbProbeSpace space;
	PmbProbe probe;

	if (high == NULL)
		return true;
	pmb_probe_from_fence(desc, low, &space, &probe);
	return pmb_compare_fence(desc, &probe, high) < 0;
}

/* Negative if the entry belongs left of the fence. */
int
pmb_compare_entry_with_fence(const PmbKeyDesc *desc, const PmbEntry *entry, const PmbFence *fence)
{
	PmbProbeSpace space;
	PmbProbe probe;

	pmb_probe_from_key(desc, &entry->key, PMB_AT_TID, entry->tid, &space, &probe);
	return pmb_compare_fence(desc, &probe, fence);
}
