/*
 * form.c
 *	  Making the key of a new index row: detoasting, size limit, fingerprint.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/nbtree.h"
#include "port/pg_bitutils.h"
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

/* A bit for each of the first natts columns. */
static inline uint32
first_columns(int natts)
{
	return (uint32) ((UINT64CONST(1) << natts) - 1);
}

/* The key columns that count towards MAX_PLAIN_SIZE.  Equal values of a lossy one can differ in size. */
static inline uint32
exact_key_columns(const PmbKeyDesc *desc)
{
	return first_columns(desc->nkeys) & ~desc->lossy;
}

static Size
raw_size(const PmbKeyDesc *desc, uint32 columns, const Datum *values, const bool *isnull)
{
	Size size = 0;

	for (; columns != 0; columns &= columns - 1)
	{
		int i = pg_rightmost_one_pos32(columns);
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

/* Copy natts values, with the given columns detoasted. */
static void
detoast(const PmbKeyDesc *desc, int natts, uint32 columns, const Datum *values, const bool *isnull, Datum *plain)
{
	for (int i = 0; i < natts; i++)
	{
		const PmbColumn *column = &desc->columns[i];

		plain[i] = values[i];
		if (!(columns >> i & 1) || isnull[i] || column->len != -1)
			continue;
		if (column->packable)
			plain[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
		else
			plain[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
}

static void
free_detoasted(int natts, const Datum *values, const Datum *plain)
{
	for (int i = 0; i < natts; i++)
	{
		if (plain[i] != values[i])
			pfree(DatumGetPointer(plain[i]));
	}
}

/* Encode the key columns, if all equal keys get the same bytes. */
static bool
encode_match(const PmbKeyDesc *desc, const Datum *values, const bool *isnull, PmbKeyBuffer *buffer)
{
	Datum plain[INDEX_MAX_KEYS];
	bool encoded;

	if (raw_size(desc, exact_key_columns(desc), values, isnull) > MAX_PLAIN_SIZE)
		return false;
	detoast(desc, desc->nkeys, exact_key_columns(desc), values, isnull, plain);
	encoded = pmb_key_encode_match(desc, plain, isnull, buffer->data, &buffer->key);
	free_detoasted(desc->nkeys, values, plain);
	return encoded;
}

/* Encode all columns, with the given ones detoasted.  The buffer has the key columns if it has a match length. */
static void
encode_plain(const PmbKeyDesc *desc, uint32 columns, const Datum *values, const bool *isnull, PmbKeyBuffer *buffer)
{
	Datum plain[INDEX_MAX_KEYS];

	detoast(desc, desc->natts, columns, values, isnull, plain);
	if (buffer->match_len > 0 && desc->natts == desc->nkeys)
		pmb_key_add_residues(desc, plain, isnull, buffer->data, &buffer->key);
	else
		buffer->key = pmb_key_encode_row(desc, plain, isnull, buffer->data);
	free_detoasted(desc->natts, values, plain);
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
	else if (!encode_match(desc, values, isnull, buffer))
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

	if (raw_size(desc, first_columns(desc->natts), values, isnull) <= MAX_PLAIN_SIZE)
	{
		encode_plain(desc, first_columns(desc->natts), values, isnull, buffer);
		return;
	}
	tuple = form_checked_tuple(index, heap, values, isnull, tid);
	index_deform_tuple(tuple, RelationGetDescr(index), stored, nulls);
	encode_plain(desc, buffer->match_len > 0 ? exact_key_columns(desc) : 0, stored, nulls, buffer);
	pfree(tuple);
}

/* Form the key of a row.  The heap and the TID are for the error message. */
void
pmb_key_form(const PmbKeyDesc *desc, Relation index, Relation heap, const Datum *values,
			 const bool *isnull, ItemPointer tid, PmbKeyBuffer *buffer)
{
	if (!pmb_key_form_match(desc, values, isnull, buffer) || !pmb_is_all_key(desc))
		encode_row(desc, index, heap, values, isnull, tid, buffer);
	if (desc->ordered_len < 0)
		add_trailer(buffer);
}
