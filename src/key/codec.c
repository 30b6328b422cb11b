/*
 * codec.c
 *	  Columns to key bytes, and back.
 *
 * Every column begins with a marker that tells a value from a NULL, and sorts
 * the two.  No column's encoding is a prefix of another value's, so keys that
 * agree as far as the shorter one goes agree in all of its columns.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "utils/uuid.h"

#include "key/key.h"

enum
{
	MARK_NULL_FIRST,
	MARK_VALUE,
	MARK_NULL_LAST
};

/* In a bytea, this follows a zero byte that does not end the value. */
#define ESCAPED_ZERO 0xff

static inline uint8
flip_of(const PmbColumn *column)
{
	return column->descending ? 0xff : 0;
}

/* What turns an integer, moved to the top of a word, into its ordered form. */
static inline uint64
integer_mask(const PmbColumn *column)
{
	uint64 mask = column->codec == PMB_CODEC_SIGNED ? UINT64CONST(1) << 63 : 0;

	return column->descending ? ~mask : mask;
}

static inline void
encode_integer(const PmbColumn *column, Datum value, char *to)
{
	uint64 word = pg_hton64((DatumGetUInt64(value) << (64 - 8 * column->len)) ^ integer_mask(column));

	memcpy(to, &word, sizeof(word));
}

static inline Datum
decode_integer(const PmbColumn *column, const char *from)
{
	uint64 word = pmb_get_big_endian(from) ^ integer_mask(column);
	int shift = 64 - 8 * column->len;

	if (column->codec == PMB_CODEC_SIGNED)
		return Int64GetDatum((int64) word >> shift);
	return UInt64GetDatum(word >> shift);
}

static inline void
copy_flipped(char *to, const char *from, int len, uint8 flip)
{
	memcpy(to, from, len);
	for (int i = 0; flip != 0 && i < len; i++)
		to[i] = (char) ~to[i];
}

/* Stops soon after the limit. */
static char *
encode_string(const PmbColumn *column, Datum value, char *to, const char *limit)
{
	struct varlena *string = PG_DETOAST_DATUM_PACKED(value);
	const char *from = VARDATA_ANY(string);
	Size len = VARSIZE_ANY_EXHDR(string);
	uint8 flip = flip_of(column);

	if (column->codec == PMB_CODEC_TEXT)
	{
		len = Min(len, limit - to);
		copy_flipped(to, from, len, flip);
		to += len;
	}
	else
	{
		for (Size i = 0; i < len && to < limit; i++)
		{
			*to++ = (char) (from[i] ^ flip);
			if (from[i] == 0)
				*to++ = (char) (ESCAPED_ZERO ^ flip);
		}
		*to++ = (char) flip;
	}
	*to++ = (char) flip;

	if ((Pointer) string != DatumGetPointer(value))
		pfree(string);
	return to;
}

static void
reject_key(const PmbKeyDesc *desc)
{
	pmb_corrupt(desc->storage, "It has a malformed key.");
}

/* Returns where the next column begins. */
static const char *
decode_string(const PmbKeyDesc *desc, const PmbColumn *column, const char *from, const char *end, char *varlena)
{
	uint8 flip = flip_of(column);
	char *to = varlena + VARHDRSZ;

	for (;;)
	{
		const char *zero = from < end ? memchr(from, flip, end - from) : NULL;

		if (zero == NULL)
			reject_key(desc);
		copy_flipped(to, from, zero - from, flip);
		to += zero - from;
		from = zero + 1;
		if (column->codec == PMB_CODEC_TEXT || (uint8) *from++ == flip)
			break;
		*to++ = 0;
	}
	SET_VARSIZE(varlena, to - varlena);
	return from;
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
	{
		const PmbColumn *column = &desc->columns[i];

		if (unlikely(isnull[i]))
		{
			*to++ = column->nulls_first ? MARK_NULL_FIRST : MARK_NULL_LAST;
			memset(to, 0, Max(column->len, 0));
		}
		else
		{
			*to++ = MARK_VALUE;
			if (column->by_value)
				encode_integer(column, values[i], to);
			else if (column->codec == PMB_CODEC_UUID)
				copy_flipped(to, DatumGetPointer(values[i]), UUID_LEN, flip_of(column));
			else
				to = encode_string(column, values[i], to, limit);
		}
		to += Max(column->len, 0);
	}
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

static Size
stored_size(const PmbKeyDesc *desc, const PmbColumn *column, const char *from, const char *end)
{
	uint32 header;

	if (column->len > 0)
		return column->len;
	if (column->len == -2)
		return strnlen(from, end - from) + 1;
	if (VARATT_IS_1B_E(from))
		reject_key(desc);
	if (VARATT_IS_1B(from))
		return VARSIZE_1B(from);
	memcpy(&header, from, sizeof(header));
#ifdef WORDS_BIGENDIAN
	return header & 0x3fffffff;
#else
	return header >> 2;
#endif
}

/* Keys are not aligned, so what needs alignment is copied to *space. */
static const char *
fetch_datum(const PmbKeyDesc *desc, const PmbColumn *column, const char *from, const char *end,
			char **space, Datum *value)
{
	Size len = stored_size(desc, column, from, end);

	if (from + len > end)
		reject_key(desc);
	if (column->len == -2 || (column->len == -1 && VARATT_IS_1B(from)))
		*value = PointerGetDatum(from);
	else
	{
		memcpy(*space, from, len);
		*value = fetch_att(*space, column->by_value, column->len);
		*space += MAXALIGN(len);
	}
	return from + len;
}

static inline int
columns_in_ordered_part(const PmbKeyDesc *desc, int natts, int ordered_len)
{
	return ordered_len == PMB_MAX_ORDERED ? 0 : Min(natts, desc->nordered);
}

/*
 * Encode the first natts columns, without a trailer.  The caller has seen to
 * it that they fit, and that none is toasted out of line.
 */
PmbKey
pmb_key_encode(const PmbKeyDesc *desc, int natts, const Datum *values,
			   const bool *isnull, char *to)
{
	int ordered_len = pmb_encode_ordered(desc, Min(natts, desc->nordered), values, isnull, to);
	char *end = to + ordered_len;

	for (int i = columns_in_ordered_part(desc, natts, ordered_len); i < natts; i++)
	{
		const PmbColumn *column = &desc->columns[i];

		*end++ = isnull[i] ? MARK_NULL_LAST : MARK_VALUE;
		if (!isnull[i])
			end = store_datum(column, values[i], end);
		else if (desc->fixed_len > 0)
			end = (char *) memset(end, 0, column->len) + column->len;
	}
	return (PmbKey){to, end - to, ordered_len, Min(natts, desc->nkeys)};
}

/* Decode the first natts columns of a key. */
void
pmb_key_decode(const PmbKeyDesc *desc, const PmbKey *key, int natts, PmbDatums *datums)
{
	int nordered = columns_in_ordered_part(desc, natts, key->ordered_len);
	const char *from = key->data;
	const char *end = key->data + key->len;
	char *space = datums->space.bytes;

	if (unlikely(key->ordered_len > key->len || key->len > PMB_MAX_KEY_SIZE))
		reject_key(desc);

	for (int i = 0; i < nordered; i++)
	{
		const PmbColumn *column = &desc->columns[i];

		datums->isnull[i] = *from++ != MARK_VALUE;
		if (unlikely(datums->isnull[i]))
			datums->values[i] = (Datum) 0;
		else if (column->by_value)
			datums->values[i] = decode_integer(column, from);
		else if (column->codec == PMB_CODEC_UUID)
		{
			copy_flipped(space, from, UUID_LEN, flip_of(column));
			datums->values[i] = PointerGetDatum(space);
			space += UUID_LEN;
		}
		else
		{
			from = decode_string(desc, column, from, end, space);
			datums->values[i] = PointerGetDatum(space);
			space += MAXALIGN(VARSIZE(space));
		}
		from += Max(column->len, 0);
	}

	from = key->data + key->ordered_len;
	for (int i = nordered; i < natts; i++)
	{
		if (unlikely(from >= end))
			reject_key(desc);
		datums->isnull[i] = *from++ != MARK_VALUE;
		datums->values[i] = (Datum) 0;
		if (!datums->isnull[i])
			from = fetch_datum(desc, &desc->columns[i], from, end, &space, &datums->values[i]);
		else if (desc->fixed_len > 0)
			from += desc->columns[i].len;
	}
}
