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
	bool fixed = state->conditions->desc->fixed_len > 0;

	state->offsets = MemoryContextAlloc(GetMemoryChunkContext(state), (tupdesc->natts + 1) * sizeof(uint16));
	for (int i = 0; fixed && i < tupdesc->natts; i++)
	{
		state->offsets[i] = offset = att_align_nominal(offset, TupleDescAttr(tupdesc, i)->attalign);
		offset += TupleDescAttr(tupdesc, i)->attlen;
	}
	state->offsets[tupdesc->natts] = offset;
	state->tuple = MemoryContextAlloc(GetMemoryChunkContext(state),
									  fixed ? offset + IndexInfoFindDataOffset(INDEX_NULL_MASK) : MAX_TUPLE_SIZE);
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

/* Unlike index_form_tuple, it neither allocates nor compresses. */
static void
fill_any(IndexTuple tuple, TupleDesc tupdesc, PmbDatums *row)
{
	uint16 info = memchr(row->isnull, true, tupdesc->natts) != NULL ? INDEX_NULL_MASK : 0;
	Size offset = IndexInfoFindDataOffset(info);
	Size size = heap_compute_data_size(tupdesc, row->values, row->isnull);
	uint16 heap_info = 0;

	memset(tuple, 0, offset + size);
	heap_fill_tuple(tupdesc, row->values, row->isnull, (char *) tuple + offset, size, &heap_info,
					info != 0 ? (bits8 *) (tuple + 1) : NULL);
	tuple->t_info = info | (heap_info & HEAP_HASVARWIDTH ? INDEX_VAR_MASK : 0) | (offset + size);
}

void
pmb_return_tuple(IndexScanDesc scan, const PmbKey *key)
{
	PmbScan *state = scan->opaque;
	const PmbKeyDesc *desc = state->conditions->desc;
	PmbDatums row;

	if (unlikely(state->tuple == NULL))
		allocate(scan);
	pmb_key_decode_row(desc, key, &row);
	if (desc->fixed_len == 0 || !fill_fixed(state, desc, &row))
		fill_any(state->tuple, scan->xs_itupdesc, &row);
	scan->xs_itup = state->tuple;
}
