/*
 * codec.h
 *	  What the files that encode and decode columns share.
 *
 * Every column begins with a marker that tells a value from a NULL, and sorts
 * the two.  No value's encoding is a prefix of another's, so keys that agree as
 * far as the shorter one goes agree in all of its columns.
 *
 * A codec has the first two of these functions, and a lossy one all four:
 *
 * encode	writes a value's ascending bytes, and returns their end.  It may stop
 *			at a limit, but goes at most PMB_KEY_SLACK bytes beyond.
 * decode	makes a datum, and advances the reader.  A lossy codec makes the
 *			plainest of the equal values.
 * residue	tells a value from the plainest, whose residue is zero.
 * restore	makes the original from the plainest value and a residue.
 */
#ifndef PMB_KEY_CODEC_H
#define PMB_KEY_CODEC_H

#include "key/key.h"

enum
{
	PMB_MARK_NULL_FIRST,
	PMB_MARK_VALUE,
	PMB_MARK_NULL_LAST,
	PMB_MARK_DATUM /* in the rest, a value that has a codec but would end beyond PMB_MAX_ORDERED */
};

#define PMB_INTERVAL_WIDTH 10

/* A varlena's residue if its whole datum follows.  Its other residues are even. */
#define PMB_RESIDUE_DATUM 1

/* A key that is being decoded. */
typedef struct PmbReader
{
	const PmbKeyDesc *desc;
	const char *from;
	const char *end;
	char *space; /* aligned room for the next datum */
} PmbReader;

/* All that decoding needs of a short key of one numeric, beyond its first two bytes. */
typedef struct PmbNumericKey
{
	uint64 digits; /* the next eight */
	uint16 len;
	uint8 before_trailer;
} PmbNumericKey;

/* Room for such a key's tuple. */
#define PMB_NUMERIC_TUPLE 24

/* float.c */
extern char *pmb_float_encode(const PmbColumn *column, Datum value, char *to);
extern uint64 pmb_float_residue(const PmbColumn *column, Datum value);
extern Datum pmb_float_restore(const PmbColumn *column, Datum plainest, uint64 residue);

/* inet.c */
extern char *pmb_inet_encode(const struct varlena *value, char *to, const char *limit);
extern Datum pmb_inet_decode(const PmbColumn *column, PmbReader *reader);

/* interval.c */
extern char *pmb_interval_encode(Datum value, char *to);
extern Datum pmb_interval_decode(const PmbColumn *column, PmbReader *reader);
extern uint64 pmb_interval_residue(Datum value);
extern Datum pmb_interval_restore(Datum plainest, uint64 residue);

/* numeric.c */
extern char *pmb_numeric_encode(const struct varlena *value, char *to, const char *limit);
extern Datum pmb_numeric_decode(const PmbColumn *column, PmbReader *reader);
extern int pmb_numeric_decode_tuples(const PmbColumn *column, const char *start, const PmbNumericKey *keys, int n, char *to);
extern uint64 pmb_numeric_residue(const struct varlena *value);
extern bool pmb_numeric_rescale(char *plainest, uint64 residue);
extern Datum pmb_numeric_restore(Datum plainest, uint64 residue, PmbReader *reader);

/* string.c, for text, bpchar and bytea */
extern char *pmb_string_encode(const PmbColumn *column, const struct varlena *value, char *to, const char *limit);
extern Datum pmb_string_decode(const PmbColumn *column, PmbReader *reader);
extern int pmb_bytea_unescape(char *datum);
extern uint64 pmb_bpchar_residue(const struct varlena *value);
extern Datum pmb_bpchar_restore(Datum plainest, uint64 residue, PmbReader *reader);

static inline int
pmb_columns_in_ordered_part(const PmbKeyDesc *desc, int natts, int ordered_len)
{
	return ordered_len == PMB_MAX_ORDERED ? 0 : Min(natts, desc->nordered);
}

static inline bool
pmb_is_integer_codec(PmbCodec codec)
{
	return codec == PMB_CODEC_SIGNED || codec == PMB_CODEC_UNSIGNED;
}

static inline bool
pmb_is_string_codec(PmbCodec codec)
{
	return codec == PMB_CODEC_TEXT || codec == PMB_CODEC_BYTEA || codec == PMB_CODEC_BPCHAR;
}

/* How many zeros end an ascending string. */
static inline int
pmb_string_end_len(const PmbColumn *column)
{
	return column->codec == PMB_CODEC_BYTEA ? 2 : 1;
}

/* What turns an integer, moved to the top of a word, into its ordered form. */
static inline uint64
pmb_integer_mask(const PmbColumn *column)
{
	uint64 mask = column->codec == PMB_CODEC_SIGNED ? UINT64CONST(1) << 63 : 0;

	return column->descending ? ~mask : mask;
}

/* The integer whose ordered form is at the top of a word. */
static inline Datum
pmb_integer_of(const PmbColumn *column, uint64 word)
{
	int shift = 64 - 8 * column->len;

	word ^= pmb_integer_mask(column);
	return column->codec == PMB_CODEC_SIGNED ? Int64GetDatum((int64) word >> shift) : UInt64GetDatum(word >> shift);
}

/* Likewise the plainest float.  That form has a negative one's bits inverted, and another's sign. */
static inline Datum
pmb_float_of(const PmbColumn *column, uint64 word)
{
	word ^= -(uint64) column->descending;
	word ^= ((word >> 63) - 1) | UINT64CONST(1) << 63;
	return Int64GetDatum((int64) word >> (64 - 8 * column->len));
}

/* What a column's ascending bytes are XORed with. */
static inline uint8
pmb_flip_of(const PmbColumn *column)
{
	return column->descending ? 0xff : 0;
}

static inline void
pmb_invert(char *from, const char *end)
{
	for (; from < end; from++)
		*from = (char) ~*from;
}

static inline void
pmb_reject_key(const PmbReader *reader)
{
	pmb_corrupt(reader->desc->storage, "It has a malformed key.");
}

/* Pass over the next len bytes, and return where they begin. */
static inline const char *
pmb_take(PmbReader *reader, Size len)
{
	const char *from = reader->from;

	if (unlikely(from + len > reader->end))
		pmb_reject_key(reader);
	reader->from += len;
	return from;
}

/* Copy the next len bytes of a column as they would be if it ascended. */
static inline void
pmb_take_ascending(const PmbColumn *column, PmbReader *reader, void *to, Size len)
{
	memcpy(to, pmb_take(reader, len), len);
	if (column->descending)
		pmb_invert(to, (char *) to + len);
}

/* Keep the datum of len bytes that has just been made in the reader's space. */
static inline Datum
pmb_keep_datum(PmbReader *reader, Size len)
{
	Datum datum = PointerGetDatum(reader->space);

	reader->space += MAXALIGN(len);
	return datum;
}

static inline Datum
pmb_keep_varlena(PmbReader *reader, const char *end)
{
	SET_VARSIZE(reader->space, end - reader->space);
	return pmb_keep_datum(reader, end - reader->space);
}

/* The first column after a key's ordered part, if it can be used where it lies, as short collated text can.  Or NULL. */
static inline const char *
pmb_first_in_place(const PmbKeyDesc *desc, const PmbKey *key)
{
	const char *marker = key->data + key->ordered_len;
	const char *datum = marker + 1;
	int room = key->len - key->ordered_len - 1;

	if (desc->columns[desc->nordered].len != -1 || key->ordered_len >= PMB_MAX_ORDERED || room <= 0 || *marker != PMB_MARK_VALUE)
		return NULL;
	return VARATT_IS_1B(datum) && !VARATT_IS_1B_E(datum) && VARSIZE_1B(datum) <= room ? datum : NULL;
}

#endif /* PMB_KEY_CODEC_H */
