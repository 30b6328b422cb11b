/*
 * encode.c
 *	  Columns to the bytes of a key.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "port/pg_bitutils.h"
#include "utils/uuid.h"

#include "key/codec.h"

static char *
encode_varlena(const PmbColumn *column, Datum datum, char *to, const char *limit)
{
	struct varlena *value = PG_DETOAST_DATUM_PACKED(datum);

	if (column->codec == PMB_CODEC_NUMERIC)
		to = pmb_numeric_encode(value, to, limit);
	else if (column->codec == PMB_CODEC_INET)
		to = pmb_inet_encode(value, to, limit);
	else
		to = pmb_string_encode(column, value, to, limit);

	if ((Pointer) value != DatumGetPointer(datum))
		pfree(value);
	return to;
}

static inline char *
encode_value(const PmbColumn *column, Datum value, char *to, const char *limit)
{
	char *end;

	if (likely(pmb_is_integer_codec(column->codec)))
	{
		uint64 word = pg_hton64((DatumGetUInt64(value) << (64 - 8 * column->len)) ^ pmb_integer_mask(column));

		return (char *) memcpy(to, &word, sizeof(word)) + column->len;
	}

	if (column->codec == PMB_CODEC_UUID)
		end = (char *) memcpy(to, DatumGetPointer(value), UUID_LEN) + UUID_LEN;
	else if (column->codec == PMB_CODEC_FLOAT)
		end = pmb_float_encode(column, value, to);
	else if (column->codec == PMB_CODEC_INTERVAL)
		end = pmb_interval_encode(value, to);
	else
		end = encode_varlena(column, value, to, limit);
	if (column->descending)
		pmb_invert(to, end);
	return end;
}

/* Write a marker and an encoded value, and return their end.  Stops within PMB_KEY_SLACK of the limit. */
static inline char *
encode_column(const PmbColumn *column, Datum value, bool isnull, char *to, const char *limit)
{
	int padding = Max(column->width, 0);

	if (likely(!isnull))
	{
		*to++ = PMB_MARK_VALUE;
		return encode_value(column, value, to, limit);
	}
	*to++ = column->nulls_first ? PMB_MARK_NULL_FIRST : PMB_MARK_NULL_LAST;
	return (char *) memset(to, 0, padding) + padding;
}

/*
 * Encode the first natts columns, which must all have codecs.  The buffer has
 * room for PMB_MAX_ORDERED + PMB_KEY_SLACK bytes.  Returns the length.
 */
int
pmb_encode_ordered(const PmbKeyDesc *desc, int natts, const Datum *values,
				   const bool *isnull, char *to)
{
	const char *start = to;
	const char *limit = to + PMB_MAX_ORDERED;

	for (int i = 0; i < natts && to < limit; i++)
		to = encode_column(&desc->columns[i], values[i], isnull[i], to, limit);
	return Min(to, limit) - start;
}

/* A varlena gets a short header wherever it can, so equal ones look alike. */
static char *
store_datum(const PmbColumn *column, Datum value, char *to)
{
	Pointer from = DatumGetPointer(value);
	Size len = column->len;
	Datum word;

	if (column->by_value)
	{
		store_att_byval(&word, value, column->len);
		from = (Pointer) &word;
	}
	else if (column->len == -2)
		len = strlen(from) + 1;
	else if (column->len == -1 && column->packable && VARATT_CAN_MAKE_SHORT(from))
	{
		len = VARSIZE(from) - VARHDRSZ;
		SET_VARSIZE_SHORT(to, len + VARHDRSZ_SHORT);
		to += VARHDRSZ_SHORT;
		from = VARDATA(from);
	}
	else if (column->len == -1)
		len = VARSIZE_ANY(from);

	memcpy(to, from, len);
	return to + len;
}

/*
 * Write a column of the rest but for its datum, and return the end.  Encoded
 * bytes cannot be compressed, so here too they must end before the limit.
 */
static inline char *
begin_in_rest(const PmbKeyDesc *desc, const PmbColumn *column, Datum value, bool isnull,
			  char *to, const char *limit, bool *needs_datum)
{
	int padding = isnull && desc->fixed_len > 0 ? column->len : 0;

	if (column->codec != PMB_CODEC_NONE && to < limit)
	{
		char *end = encode_column(column, value, isnull, to, limit);

		*needs_datum = end >= limit && !isnull;
		if (likely(!*needs_datum))
			return end;
		*to++ = PMB_MARK_DATUM;
		return to;
	}
	*needs_datum = !isnull;
	*to++ = isnull ? PMB_MARK_NULL_LAST : PMB_MARK_VALUE;
	return (char *) memset(to, 0, padding) + padding;
}

/*
 * Write the first natts columns, and set a bit of *datums for each that is
 * stored as a datum.  Returns false rather than store one of the refused so.
 */
static inline bool
encode_columns(const PmbKeyDesc *desc, int natts, const Datum *values, const bool *isnull,
			   uint32 refused, char *to, PmbKey *key, uint32 *datums)
{
	int ordered_len = pmb_encode_ordered(desc, Min(natts, desc->nordered), values, isnull, to);
	char *end = to + ordered_len;

	*datums = 0;
	for (int i = pmb_columns_in_ordered_part(desc, natts, ordered_len); i < natts; i++)
	{
		bool needs_datum;

		end = begin_in_rest(desc, &desc->columns[i], values[i], isnull[i], end, to + PMB_MAX_ORDERED, &needs_datum);
		if (!needs_datum)
			continue;
		if (refused >> i & 1)
			return false;
		end = store_datum(&desc->columns[i], values[i], end);
		*datums |= 1U << i;
	}
	*key = (PmbKey){to, end - to, ordered_len, Min(natts, desc->nkeys)};
	return true;
}

/*
 * Encode the first natts columns, without residues or a trailer.  The caller has
 * seen to it that they fit, and that none is toasted out of line.
 */
PmbKey
pmb_key_encode(const PmbKeyDesc *desc, int natts, const Datum *values,
			   const bool *isnull, char *to)
{
	PmbKey key = {0};
	uint32 datums;

	encode_columns(desc, natts, values, isnull, 0, to, &key, &datums);
	return key;
}

/*
 * Likewise for the key columns, of which the lossy ones may be of any size.
 * Returns false if one of those is too long to be encoded, as its equals then are.
 */
bool
pmb_key_encode_match(const PmbKeyDesc *desc, const Datum *values, const bool *isnull, char *to, PmbKey *key)
{
	uint32 datums;

	return encode_columns(desc, desc->nkeys, values, isnull, desc->lossy, to, key, &datums);
}

static inline char *
put_varint(char *to, uint64 number)
{
	for (; number >= 0x80; number >>= 7)
		*to++ = (char) (number | 0x80);
	*to++ = (char) number;
	return to;
}

/* A compressed value stays so: its blanks might be too many to decode. */
static uint64
residue_of(const PmbColumn *column, Datum datum)
{
	const struct varlena *value;

	if (column->codec == PMB_CODEC_FLOAT)
		return pmb_float_residue(column, datum);
	if (column->codec == PMB_CODEC_INTERVAL)
		return pmb_interval_residue(datum);

	value = (const struct varlena *) DatumGetPointer(datum);
	Assert(!VARATT_IS_EXTERNAL(value));
	if (VARATT_IS_COMPRESSED(value))
		return PMB_RESIDUE_DATUM;
	return column->codec == PMB_CODEC_NUMERIC ? pmb_numeric_residue(value) : pmb_bpchar_residue(value);
}

/* Append a varint for the residue of each of the columns, up to the last that is not zero. */
static void
add_residues(const PmbKeyDesc *desc, uint32 columns, const Datum *values, const bool *isnull, char *to, PmbKey *key)
{
	char *end = to + key->len;

	for (uint32 left = columns; left != 0; left &= left - 1)
	{
		int i = pg_rightmost_one_pos32(left);
		const PmbColumn *column = &desc->columns[i];
		uint64 residue = isnull[i] ? 0 : residue_of(column, values[i]);

		end = put_varint(end, residue);
		if (column->len == -1 && residue == PMB_RESIDUE_DATUM)
			end = store_datum(column, values[i], end);
		if (residue != 0)
			key->len = end - to;
	}
}

/* Like pmb_key_encode for all columns, with their residues. */
PmbKey
pmb_key_encode_row(const PmbKeyDesc *desc, const Datum *values, const bool *isnull, char *to)
{
	PmbKey key = {0};
	uint32 datums;

	encode_columns(desc, desc->natts, values, isnull, 0, to, &key, &datums);
	add_residues(desc, desc->lossy & ~datums, values, isnull, to, &key);
	return key;
}

/* Turn what pmb_key_encode_match has written into the same, for an index with no included columns. */
void
pmb_key_add_residues(const PmbKeyDesc *desc, const Datum *values, const bool *isnull, char *to, PmbKey *key)
{
	Assert(desc->natts == desc->nkeys && key->data == to);
	add_residues(desc, desc->lossy, values, isnull, to, key);
}
