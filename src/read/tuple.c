/*
 * tuple.c
 *	  Handing a key to an index-only scan, as an index tuple.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "read/scan.h"

#define MAX_TUPLE_SIZE (IndexInfoFindDataOffset(INDEX_NULL_MASK) + sizeof(((PmbDatums *) NULL)->space))

static pg_noinline void
allocate(PmbScan *state, const PmbKeyDesc *desc)
{
	Size size = IndexInfoFindDataOffset(INDEX_NULL_MASK);

	/* Keys of floats and intervals vary in length, but their tuples do not. */
	for (int i = 0; i < desc->natts; i++)
		size += desc->columns[i].len > 0 ? MAXALIGN(desc->columns[i].len) : MAX_TUPLE_SIZE;
	state->tuple = MemoryContextAlloc(GetMemoryChunkContext(state), Min(size, MAX_TUPLE_SIZE) + PMB_KEY_SLACK);
}

/* Store a value at an offset of a tuple, or at the next that is aligned for it.  Returns where it ends. */
static inline Size
store_value(char *tuple, Size offset, const PmbColumn *column, Datum value)
{
	Pointer from = DatumGetPointer(value);
	Size len = column->len;

	if (column->len == -2)
		len = strlen(from) + 1;
	else if (column->len == -1)
		len = VARSIZE_ANY(from);

	/* Only zeros tell padding from a short header. */
	if (column->len != -1 || !VARATT_IS_SHORT(from))
	{
		memset(tuple + offset, 0, MAXIMUM_ALIGNOF);
		offset = TYPEALIGN(column->alignment, offset);
	}
	if (column->by_value)
		store_att_byval(tuple + offset, value, column->len);
	else
		memcpy(tuple + offset, from, len);
	return offset + len;
}

/* Unlike index_form_tuple, it neither allocates nor compresses. */
static pg_noinline void
fill_any(const PmbScan *state, const PmbKeyDesc *desc, const PmbKey *key)
{
	PmbDatums row;
	char *tuple = (char *) state->tuple;
	int natts = desc->natts;
	uint32 present = 0;
	uint16 info = desc->fixed_len > 0 ? 0 : INDEX_VAR_MASK;
	Size offset;

	pmb_key_decode_row(desc, key, &row);
	for (int i = 0; i < natts; i++)
		present |= (uint32) !row.isnull[i] << i;
	if (unlikely(present != PG_UINT32_MAX >> (32 - natts)))
	{
		info |= INDEX_NULL_MASK;
		for (int i = 0; i < sizeof(IndexAttributeBitMapData); i++)
			tuple[sizeof(IndexTupleData) + i] = (char) (present >> i * BITS_PER_BYTE);
	}

	offset = IndexInfoFindDataOffset(info);
	for (int i = 0; i < natts; i++)
	{
		if (present >> i & 1)
			offset = store_value(tuple, offset, &desc->columns[i], row.values[i]);
	}
	state->tuple->t_info = info | offset;
}

/* Return the key of an entry of the batch.  Duplicates share one tuple. */
void
pmb_return_tuple(IndexScanDesc scan, const PmbRef *ref)
{
	PmbScan *state = scan->opaque;
	const PmbKeyDesc *desc = state->conditions->desc;
	const PmbRef *previous = state->in_tuple;
	PmbKey key;

	state->in_tuple = ref;
	if (previous != NULL && pmb_same_ref_key(&state->cursor.copy, previous, ref))
		return;
	if (unlikely(state->tuple == NULL))
		allocate(state, desc);
	key = pmb_ref_key(desc, &state->cursor.copy, ref);

	/* Keys that cannot be decoded straight into the tuple tend to have neighbours of their kind. */
	state->is_direct = (state->is_direct || previous == NULL) && pmb_key_decode_tuple(desc, &key, state->tuple);
	if (unlikely(!state->is_direct))
		fill_any(state, desc, &key);
	scan->xs_itup = state->tuple;
}
