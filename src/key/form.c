/*
 * form.c
 *	  Making the key of a new index row: detoasting, size limit, fingerprint.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/nbtree.h"
#include "utils/datum.h"

#include "key/key.h"

/*
 * Key columns of at most this size are stored uncompressed, so that equal keys
 * have equal bytes.  btree compresses nothing this short either.
 */
#define MAX_PLAIN_SIZE 500

/* btree's limit: a third of a page, less its overhead.  2,704 bytes as a rule. */
#define MAX_ROW_SIZE \
	Min(2704, MAXALIGN_DOWN((BLCKSZ - 56) / 3) - MAXALIGN(sizeof(ItemPointerData)))

static Size
raw_size(const PmbKeyDesc *desc, int from, int to, const Datum *values, const bool *isnull)
{
	Size size = 0;

	for (int i = from; i < to; i++)
	{
		const PmbColumn *column = &desc->columns[i];

		if (isnull[i])
			continue;
		if (column->len == -1)
			size += toast_raw_datum_size(values[i]);
		else
			size += datumGetSize(values[i], column->by_value, column->len);
	}
	return size;
}

/* The row as btree would store it, which decides whether it is too long. */
static IndexTuple
form_checked_tuple(Relation index, Relation heap, const Datum *values,
				   const bool *isnull, ItemPointer tid)
{
	IndexTuple tuple = index_form_tuple(RelationGetDescr(index), (Datum *) values, (bool *) isnull);
	Size size = MAXALIGN(IndexTupleSize(tuple));

	if (size > MAX_ROW_SIZE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("index row size %zu exceeds pmbtree maximum %zu for index \"%s\"",
						size, (Size) MAX_ROW_SIZE, RelationGetRelationName(index)),
				 errdetail("Index row references tuple (%u,%u) in relation \"%s\".",
						   ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid),
						   RelationGetRelationName(heap)),
				 errhint("Consider indexing a hash of the value, or using full text search."),
				 errtableconstraint(heap, RelationGetRelationName(index))));
	return tuple;
}

/* Encode natts columns, of which the first nplain are detoasted. */
static PmbKey
encode_plain(const PmbKeyDesc *desc, int natts, int nplain, const Datum *values,
			 const bool *isnull, char *to)
{
	Datum plain[INDEX_MAX_KEYS] = {0};
	PmbKey key;

	for (int i = 0; i < natts; i++)
	{
		const PmbColumn *column = &desc->columns[i];

		plain[i] = values[i];
		if (i >= nplain || isnull[i] || column->len != -1)
			continue;
		if (column->packable)
			plain[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
		else
			plain[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
	key = pmb_key_encode(desc, natts, plain, isnull, to);
	for (int i = 0; i < natts; i++)
	{
		if (plain[i] != values[i])
			pfree(DatumGetPointer(plain[i]));
	}
	return key;
}

static void
add_trailer(PmbKeyBuffer *buffer)
{
	PmbKey *key = &buffer->key;
	int rest = key->len - key->ordered_len;

	buffer->data[key->len++] = (char) rest;
	if (rest >= 0x80)
		buffer->data[key->len++] = (char) (0x80 | rest >> 8);
}

/*
 * Form the key columns alone, to be found by fingerprint.  Returns false if
 * equal keys may have other bytes.
 */
bool
pmb_key_form_match(const PmbKeyDesc *desc, const Datum *values, const bool *isnull,
				   PmbKeyBuffer *buffer)
{
	buffer->fingerprint = PMB_NO_FINGERPRINT;
	buffer->match_len = 0;
	if (!desc->equal_image)
		return false;

	if (likely(desc->fixed_len > 0))
		buffer->key = pmb_key_encode(desc, desc->nkeys, values, isnull, buffer->data);
	else if (raw_size(desc, 0, desc->nkeys, values, isnull) <= MAX_PLAIN_SIZE)
		buffer->key = encode_plain(desc, desc->nkeys, desc->nkeys, values, isnull, buffer->data);
	else
		return false;
	buffer->match_len = buffer->key.len;
	buffer->fingerprint = pmb_fingerprint(0, buffer->data, buffer->match_len);
	return true;
}

static void
encode_row(const PmbKeyDesc *desc, Relation index, Relation heap, const Datum *values,
		   const bool *isnull, ItemPointer tid, PmbKeyBuffer *buffer)
{
	Datum stored[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	IndexTuple tuple;

	if (raw_size(desc, 0, desc->natts, values, isnull) <= MAX_PLAIN_SIZE)
	{
		buffer->key = encode_plain(desc, desc->natts, desc->natts, values, isnull, buffer->data);
		return;
	}
	tuple = form_checked_tuple(index, heap, values, isnull, tid);
	index_deform_tuple(tuple, RelationGetDescr(index), stored, nulls);
	buffer->key = encode_plain(desc, desc->natts, buffer->match_len > 0 ? desc->nkeys : 0,
							   stored, nulls, buffer->data);
	pfree(tuple);
}

/* Form the key of a row.  The heap and the TID are for the error message. */
void
pmb_key_form(const PmbKeyDesc *desc, Relation index, Relation heap, const Datum *values,
			 const bool *isnull, ItemPointer tid, PmbKeyBuffer *buffer)
{
	if (!pmb_key_form_match(desc, values, isnull, buffer) || desc->natts > desc->nkeys)
		encode_row(desc, index, heap, values, isnull, tid, buffer);
	if (desc->ordered_len < 0)
		add_trailer(buffer);
}
