/*
 * tuple.c
 *	  Handing a key to an index-only scan, as an index tuple.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "read/scan.h"

#define MAX_TUPLE_SIZE (IndexInfoFindDataOffset(INDEX_NULL_MASK) + sizeof(((PmbDatums *) NULL)->space))

static void
allocate(IndexScanDesc scan)
{
	PmbScan *state = scan->opaque;
	TupleDesc tupdesc = RelationGetDescr(scan->indexRelation);
	Size offset = IndexInfoFindDataOffset(0);
	bool fixed = true;

	/* Keys of floats and intervals vary in length, but their tuples do not. */
	for (int i = 0; i < tupdesc->natts; i++)
		fixed &= TupleDescAttr(tupdesc, i)->attlen > 0;
	state->has_offsets = fixed;
	state->offsets = MemoryContextAlloc(GetMemoryChunkContext(state), (tupdesc->natts + 1) * sizeof(uint16));
	for (int i = 0; i < tupdesc->natts; i++)
		state->alignments[i] = att_align_nominal(1, TupleDescAttr(tupdesc, i)->attalign);
	for (int i = 0; fixed && i < tupdesc->natts; i++)
	{
		state->offsets[i] = offset = TYPEALIGN(state->alignments[i], offset);
		offset += TupleDescAttr(tupdesc, i)->attlen;
	}
	state->offsets[tupdesc->natts] = offset;
	state->tuple = MemoryContextAlloc(GetMemoryChunkContext(state),
									  (fixed ? offset + IndexInfoFindDataOffset(INDEX_NULL_MASK) : MAX_TUPLE_SIZE) + MAXIMUM_ALIGNOF);
}

/* Returns false if there is a NULL, which moves the columns. */
static inline bool
fill_fixed(const PmbScan *state, const PmbKeyDesc *desc, const PmbDatums *row)
{
	for (int i = 0; i < desc->natts; i++)
	{
		char *to = (char *) state->tuple + state->offsets[i];

		if (unlikely(row->isnull[i]))
			return false;
		if (desc->columns[i].by_value)
			store_att_byval(to, row->values[i], desc->columns[i].len);
		else
			memcpy(to, DatumGetPointer(row->values[i]), desc->columns[i].len);
	}
	state->tuple->t_info = state->offsets[desc->natts];
	return true;
}

/* Store a value at an offset of a tuple, or at the next that is aligned for it.  Returns where it ends. */
static inline Size
store_value(char *tuple, Size offset, const PmbColumn *column, int alignment, Datum value)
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
		offset = TYPEALIGN(alignment, offset);
	}
	if (column->by_value)
		store_att_byval(tuple + offset, value, column->len);
	else
		memcpy(tuple + offset, from, len);
	return offset + len;
}

/* Unlike index_form_tuple, it neither allocates nor compresses. */
static inline void
fill_any(const PmbScan *state, const PmbKeyDesc *desc, const PmbDatums *row)
{
	char *tuple = (char *) state->tuple;
	int natts = desc->natts;
	uint32 present = 0;
	uint16 info = desc->fixed_len > 0 ? 0 : INDEX_VAR_MASK;
	Size offset;

	for (int i = 0; i < natts; i++)
		present |= (uint32) !row->isnull[i] << i;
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
			offset = store_value(tuple, offset, &desc->columns[i], state->alignments[i], row->values[i]);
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
	PmbDatums row;
	PmbKey key;

	state->in_tuple = ref;
	if (previous != NULL && pmb_same_ref_key(&state->cursor.copy, previous, ref))
		return;
	if (unlikely(state->tuple == NULL))
		allocate(scan);
	key = pmb_ref_key(desc, &state->cursor.copy, ref);
	pmb_key_decode_row(desc, &key, &row);
	if (!state->has_offsets || !fill_fixed(state, desc, &row))
		fill_any(state, desc, &row);
	scan->xs_itup = state->tuple;
}
