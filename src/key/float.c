/*
 * float.c
 *	  The codec of float4 and float8.
 *
 * IEEE 754 orders magnitudes as their bits do.  PostgreSQL also holds the two
 * zeros equal, and all NaNs equal to each other and above everything else.  Both
 * types are handled as a word that has their bits at its top.
 */
#include "postgres.h"

#include "key/codec.h"

#define SIGN (UINT64CONST(1) << 63)

static inline uint64
word_of(const PmbColumn *column, Datum value)
{
	return DatumGetUInt64(value) << (64 - 8 * column->len);
}

static inline Datum
datum_of(const PmbColumn *column, uint64 word)
{
	return Int64GetDatum((int64) word >> (64 - 8 * column->len));
}

/* The positive zero for either, and the positive quiet NaN for any. */
static inline uint64
plainest_word(const PmbColumn *column, uint64 word)
{
	uint64 infinity = column->len == sizeof(float8) ? UINT64CONST(0x7ff) << 52 : UINT64CONST(0xff) << 55;
	uint64 magnitude = word & ~SIGN;

	if (magnitude > infinity)
		return infinity | infinity >> 1;
	return magnitude == 0 ? 0 : word;
}

char *
pmb_float_encode(const PmbColumn *column, Datum value, char *to)
{
	uint64 word = plainest_word(column, word_of(column, value));

	word = pg_hton64(word & SIGN ? ~word : word | SIGN);
	memcpy(to, &word, sizeof(word));
	return to + column->len;
}

/* The bits that differ, with their bytes reversed so that a sign alone is a small number. */
uint64
pmb_float_residue(const PmbColumn *column, Datum value)
{
	uint64 word = word_of(column, value);

	return pg_bswap64(word ^ plainest_word(column, word));
}

Datum
pmb_float_restore(const PmbColumn *column, Datum plainest, uint64 residue)
{
	return datum_of(column, word_of(column, plainest) ^ pg_bswap64(residue));
}
