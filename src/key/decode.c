/*
 * decode.c
 *	  The bytes of a key to columns.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "port/pg_bitutils.h"
#include "utils/uuid.h"

#include "key/codec.h"

static pg_attribute_always_inline Datum
decode_integer(const PmbColumn *column, PmbReader *reader)
{
	return pmb_integer_of(column, pmb_get_big_endian(pmb_take(reader, column->len)));
}

static pg_attribute_always_inline Datum
decode_value(const PmbColumn *column, PmbReader *reader)
{
	if (likely(pmb_is_integer_codec(column->codec)))
		return decode_integer(column, reader);
	switch (column->codec)
	{
		case PMB_CODEC_UUID:
			pmb_take_ascending(column, reader, reader->space, UUID_LEN);
			return pmb_keep_datum(reader, UUID_LEN);
		case PMB_CODEC_INET:
			return pmb_inet_decode(column, reader);
		case PMB_CODEC_FLOAT:
			return pmb_float_of(column, pmb_get_big_endian(pmb_take(reader, column->len)));
		case PMB_CODEC_NUMERIC:
			return pmb_numeric_decode(column, reader);
		case PMB_CODEC_INTERVAL:
			return pmb_interval_decode(column, reader);
		default:
			return pmb_string_decode(column, reader);
	}
}

static pg_attribute_always_inline Size
stored_size(const PmbColumn *column, const PmbReader *reader)
{
	const char *from = reader->from;
	uint32 header;

	if (column->len > 0)
		return column->len;
	if (column->len == -2)
		return strnlen(from, reader->end - from) + 1;
	if (VARATT_IS_1B_E(from))
		pmb_reject_key(reader);
	if (VARATT_IS_1B(from))
		return VARSIZE_1B(from);
	memcpy(&header, from, sizeof(header));
#ifdef WORDS_BIGENDIAN
	return header & 0x3fffffff;
#else
	return header >> 2;
#endif
}

/* Keys are not aligned, so what needs alignment is copied to the reader's space. */
static Datum
fetch_datum(const PmbColumn *column, PmbReader *reader)
{
	Size len = stored_size(column, reader);
	const char *from = pmb_take(reader, len);

	if (column->len == -2 || (column->len == -1 && VARATT_IS_1B(from)))
		return PointerGetDatum(from);
	memcpy(reader->space, from, len);
	return fetch_att(DatumGetPointer(pmb_keep_datum(reader, len)), column->by_value, column->len);
}

/* Read what follows the marker of an encoded value or a NULL. */
static pg_attribute_always_inline void
decode_column(const PmbColumn *column, PmbReader *reader, uint8 marker, Datum *value, bool *isnull)
{
	*isnull = marker != PMB_MARK_VALUE;
	if (likely(!*isnull))
		*value = decode_value(column, reader);
	else
	{
		*value = (Datum) 0;
		pmb_take(reader, Max(column->width, 0));
	}
}

/* Read the columns from first up to natts, which lie in the rest.  Returns a bit for each that is a datum. */
static uint32
decode_rest(PmbReader *reader, const PmbKey *key, int first, int natts, PmbDatums *datums)
{
	const char *end = key->data + key->len;
	uint32 stored = 0;

	for (int i = first; i < natts; i++)
	{
		const PmbColumn *column = &reader->desc->columns[i];
		bool may_be_encoded = column->codec != PMB_CODEC_NONE && reader->from < key->data + PMB_MAX_ORDERED;
		uint8 marker = *pmb_take(reader, 1);

		if (may_be_encoded && marker != PMB_MARK_DATUM)
		{
			if (marker == PMB_MARK_VALUE)
				reader->end = key->data + Min(key->len, PMB_MAX_ORDERED);
			decode_column(column, reader, marker, &datums->values[i], &datums->isnull[i]);
			reader->end = end;
			continue;
		}
		datums->isnull[i] = marker == PMB_MARK_NULL_LAST;
		datums->values[i] = datums->isnull[i] ? (Datum) 0 : fetch_datum(column, reader);
		if (!datums->isnull[i])
			stored |= 1U << i;
		else if (reader->desc->fixed_len > 0)
			pmb_take(reader, column->len);
	}
	return stored;
}

/* Leaves the reader after the columns.  Returns a bit for each that is stored as a datum. */
static pg_attribute_always_inline uint32
decode_columns(const PmbKeyDesc *desc, const PmbKey *key, int natts, PmbDatums *datums, PmbReader *reader)
{
	int nordered = pmb_columns_in_ordered_part(desc, natts, key->ordered_len);

	*reader = (PmbReader){desc, key->data, key->data + key->ordered_len, datums->space.bytes};
	if (unlikely(key->ordered_len > Min(key->len, PMB_MAX_ORDERED) || key->len > PMB_MAX_KEY_SIZE))
		pmb_reject_key(reader);

	for (int i = 0; i < nordered; i++)
		decode_column(&desc->columns[i], reader, *pmb_take(reader, 1), &datums->values[i], &datums->isnull[i]);
	reader->end = key->data + key->len;
	if (nordered == natts)
		return 0;
	reader->from = key->data + key->ordered_len;
	return decode_rest(reader, key, nordered, natts, datums);
}

/*
 * Decode the first natts columns of a key or a fence.  The values equal the row's, but
 * may look otherwise.  Returns how many of the key's first bytes settle them.
 */
int
pmb_key_decode(const PmbKeyDesc *desc, const PmbKey *key, int natts, PmbDatums *datums)
{
	PmbReader reader;

	decode_columns(desc, key, natts, datums, &reader);
	return (int) (reader.from - key->data);
}

static inline uint64
take_varint(PmbReader *reader)
{
	uint64 number = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8 byte = *pmb_take(reader, 1);

		number |= (uint64) (byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return number;
}

/* *room is for trailing blanks.  A row has no more than would fit in its key, or they would be compressed. */
static inline Datum
restore(const PmbColumn *column, Datum plainest, uint64 residue, PmbReader *reader, uint64 *room)
{
	if (column->codec == PMB_CODEC_FLOAT)
		return pmb_float_restore(column, plainest, residue);
	if (column->codec == PMB_CODEC_INTERVAL)
		return pmb_interval_restore(plainest, residue);
	if (residue == PMB_RESIDUE_DATUM)
		return fetch_datum(column, reader);
	if (column->codec == PMB_CODEC_NUMERIC)
		return pmb_numeric_restore(plainest, residue, reader);

	if (residue / 2 > *room)
		pmb_reject_key(reader);
	*room -= residue / 2;
	return pmb_bpchar_restore(plainest, residue, reader);
}

/* Leave out the trailer, so that the reader ends with the residues. */
static inline void
drop_trailer(PmbReader *reader)
{
	if (reader->desc->ordered_len < 0)
		reader->end -= (uint8) reader->end[-1] < 0x80 ? 1 : 2;
}

/* Decode every column of an entry's key, exactly as the row had it. */
void
pmb_key_decode_row(const PmbKeyDesc *desc, const PmbKey *key, PmbDatums *datums)
{
	PmbReader reader;
	uint32 left = desc->lossy & ~decode_columns(desc, key, desc->natts, datums, &reader);
	uint64 room = PMB_MAX_KEY_SIZE - key->len;

	if (likely(left == 0))
		return;
	drop_trailer(&reader);
	for (; left != 0 && reader.from < reader.end; left &= left - 1)
	{
		int i = pg_rightmost_one_pos32(left);
		uint64 residue = take_varint(&reader);

		if (residue != 0 && !datums->isnull[i])
			datums->values[i] = restore(&desc->columns[i], datums->values[i], residue, &reader, &room);
	}
}

/* Only zeros tell padding from a short header. */
static inline char *
pad(char *to, const PmbColumn *column)
{
	memset(to, 0, MAXIMUM_ALIGNOF);
	return (char *) TYPEALIGN(column->alignment, to);
}

/* Is a column decoded without a call? */
static inline bool
is_plain(const PmbColumn *column)
{
	return column->codec <= PMB_CODEC_UUID;
}

/* Put such a column's value in a tuple, from this place on.  Returns where it ends. */
static pg_attribute_always_inline char *
put_plain(const PmbColumn *column, PmbReader *reader, char *to)
{
	if (column->codec == PMB_CODEC_NONE)
	{
		Size len = stored_size(column, reader);
		const char *from = pmb_take(reader, len);

		if (column->len != -1 || !VARATT_IS_1B(from))
			to = pad(to, column);
		pmb_copy_with_slack(to, from, (int) len);
		return to + len;
	}

	to = pad(to, column);
	if (column->codec == PMB_CODEC_UUID)
		pmb_take_ascending(column, reader, to, UUID_LEN);
	else
		store_att_byval(to, decode_integer(column, reader), column->len);
	return to + column->len;
}

/* Likewise for any other, at a place that is aligned for it. */
static inline char *
put_decoded(const PmbColumn *column, PmbReader *reader, char *to)
{
	Datum value;

	reader->space = to;
	value = decode_value(column, reader);
	if (column->by_value)
		store_att_byval(to, value, column->len);
	return to + (column->len > 0 ? column->len : VARSIZE(to));
}

/* Apply a residue to a value in a tuple.  Returns false if that cannot be done in place. */
static inline bool
restore_in_place(const PmbColumn *column, char *value, uint64 residue)
{
	if (column->codec == PMB_CODEC_NUMERIC)
		return residue != PMB_RESIDUE_DATUM && pmb_numeric_rescale(value, residue);
	if (column->codec == PMB_CODEC_INTERVAL)
		pmb_interval_restore(PointerGetDatum(value), residue);
	return column->codec == PMB_CODEC_INTERVAL;
}

static inline void
set_tuple_end(const PmbKeyDesc *desc, IndexTuple tuple, const char *end)
{
	tuple->t_info = (desc->fixed_len > 0 ? 0 : INDEX_VAR_MASK) | (end - (char *) tuple);
}

/* Go on with a tuple from its first column that is not plain. */
static pg_noinline bool
finish_tuple(const PmbKeyDesc *desc, int first, const char *from, const char *end, IndexTuple tuple, char *to)
{
	PmbReader reader = {desc, from, end};
	char *starts[INDEX_MAX_KEYS];

	for (int i = first; i < desc->natts; i++)
	{
		const PmbColumn *column = &desc->columns[i];

		if (unlikely(*pmb_take(&reader, 1) != PMB_MARK_VALUE))
			return false;
		if (is_plain(column))
			to = put_plain(column, &reader, to);
		else
			to = put_decoded(column, &reader, starts[i] = pad(to, column));
	}
	set_tuple_end(desc, tuple, to);
	if (desc->lossy == 0)
		return true;

	drop_trailer(&reader);
	for (uint32 left = desc->lossy; left != 0 && reader.from < reader.end; left &= left - 1)
	{
		int i = pg_rightmost_one_pos32(left);
		uint64 residue = take_varint(&reader);

		if (residue != 0 && !restore_in_place(&desc->columns[i], starts[i], residue))
			return false;
	}
	return true;
}

/*
 * pmb_key_decode_row, straight into an aligned index tuple that has PMB_KEY_SLACK
 * bytes to spare.  Returns false, leaving rubbish, for what that will not do: a NULL,
 * a long key, or a residue that changes the size of its value.
 */
bool
pmb_key_decode_tuple(const PmbKeyDesc *desc, const char *key, int len, IndexTuple tuple)
{
	PmbReader reader = {desc, key, key + len}; /* no call takes its address, so it stays in registers */
	const PmbColumn *column = desc->columns;
	char *to = (char *) tuple + IndexInfoFindDataOffset(0);

	if (unlikely(len >= PMB_MAX_ORDERED))
		return false;
	for (; column < desc->columns + desc->natts; column++)
	{
		if (!is_plain(column))
			return finish_tuple(desc, (int) (column - desc->columns), reader.from, reader.end, tuple, to);
		if (unlikely(*pmb_take(&reader, 1) != PMB_MARK_VALUE))
			return false;
		to = put_plain(column, &reader, to);
	}
	set_tuple_end(desc, tuple, to);
	return true;
}

/*
 * Where the desc->later_len bytes begin that order the keys which agree before
 * them.  Returns -1 if this key is too long to have them all.
 */
int
pmb_key_later_offset(const PmbKeyDesc *desc, const PmbKey *key)
{
	PmbDatums datums;
	int offset = pmb_key_decode(desc, key, desc->first_later, &datums);

	Assert(desc->later_len > 0);
	return offset + desc->later_len < Min(key->len + 1, PMB_MAX_ORDERED) ? offset : -1;
}
