/*
 * numeric.c
 *	  The codec of numeric.
 *
 * A numeric is a sign, digits of base 10,000, the weight of the first digit, and
 * a scale that only its display depends on.  The first byte here gives the kind
 * of number and, as a rule, the weight.  Each digit then takes two bytes, whose
 * lowest bit says that another follows.  A negative number is its magnitude
 * with every byte inverted.
 *
 * PostgreSQL exports no access to these fields, but pg_upgrade keeps their
 * layout from changing.
 */
#include "postgres.h"

#include "key/codec.h"

/* A datum's first two bytes.  A long one has its weight in the next two. */
#define HEADER_KIND		  0xc000
#define HEADER_NEGATIVE	  0x4000
#define HEADER_SHORT	  0x8000
#define HEADER_SPECIAL	  0xc000
#define HEADER_NAN		  0xc000
#define HEADER_INFINITY	  0xd000
#define HEADER_MINUS_INF  0xf000
#define LONG_SCALE		  0x3fff
#define SHORT_NEGATIVE	  0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_MAX		  63 /* of the scale and of the weight */

#define DECIMALS_PER_DIGIT 4

/* The first byte of a number that is not negative.  After a tiny or a huge one's comes its weight. */
enum
{
	LEAD_ZERO = 0x80,
	LEAD_TINY,
	LEAD_WEIGHT_ZERO = 0xbf,
	LEAD_HUGE = 0xfd,
	LEAD_INFINITY,
	LEAD_NAN
};

#define WEIGHT_BIAS 0x8000

typedef struct Number
{
	uint16 special; /* the header of a NaN or an infinity, or else zero */
	bool negative;
	int weight;
	int scale;
	int ndigits;
	const char *digits; /* not aligned */
} Number;

static inline uint16
digit_at(const Number *number, int i)
{
	return pmb_get16(number->digits + i * sizeof(uint16));
}

/* Without zeros at either end, which PostgreSQL strips too but does not rely on. */
static inline Number
parse(const struct varlena *value)
{
	const char *data = VARDATA_ANY(value);
	uint16 header = pmb_get16(data);
	Number number = {.digits = data + sizeof(uint16)};

	if ((header & HEADER_KIND) == HEADER_SPECIAL)
		return (Number){.special = header, .negative = header == HEADER_MINUS_INF, .digits = data};
	if (header & HEADER_SHORT)
	{
		number.negative = (header & SHORT_NEGATIVE) != 0;
		number.scale = header >> SHORT_SCALE_SHIFT & SHORT_MAX;
		number.weight = (header & SHORT_MAX) - (header & (SHORT_MAX + 1));
	}
	else
	{
		number.negative = (header & HEADER_NEGATIVE) != 0;
		number.scale = header & LONG_SCALE;
		number.weight = (int16) pmb_get16(number.digits);
		number.digits += sizeof(int16);
	}
	number.ndigits = (int) ((data + VARSIZE_ANY_EXHDR(value) - number.digits) / sizeof(uint16));

	while (number.ndigits > 0 && digit_at(&number, number.ndigits - 1) == 0)
		number.ndigits--;
	for (; number.ndigits > 0 && digit_at(&number, 0) == 0; number.ndigits--, number.weight--)
		number.digits += sizeof(uint16);
	return number.ndigits > 0 ? number : (Number){.scale = number.scale, .digits = data};
}

static inline bool
is_short(const Number *number)
{
	return number->scale <= SHORT_MAX && number->weight <= SHORT_MAX && number->weight >= -SHORT_MAX - 1;
}

/* Write the header that PostgreSQL would, and return its end. */
static inline char *
put_header(const Number *number, char *to)
{
	if (number->special != 0)
		return pmb_put16(to, number->special);
	if (is_short(number))
		return pmb_put16(to, HEADER_SHORT | (number->negative ? SHORT_NEGATIVE : 0) |
								 number->scale << SHORT_SCALE_SHIFT | (number->weight & (2 * SHORT_MAX + 1)));
	to = pmb_put16(to, (number->negative ? HEADER_NEGATIVE : 0) | number->scale);
	return pmb_put16(to, (uint16) number->weight);
}

/* The digits may already be in the reader's space, where a short datum has them. */
static inline Datum
make_datum(const Number *number, PmbReader *reader)
{
	char *header = reader->space + VARHDRSZ;
	char *digits = header + (is_short(number) ? 1 : 2) * sizeof(uint16);
	Size len = number->ndigits * sizeof(uint16);

	if (digits != number->digits)
		memmove(digits, number->digits, len);
	put_header(number, header);
	return pmb_keep_varlena(reader, digits + len);
}

/* The scale that just shows every digit. */
static inline int
least_scale(const Number *number)
{
	int scale = (number->ndigits - 1 - number->weight) * DECIMALS_PER_DIGIT;
	int last;

	if (number->ndigits == 0 || scale <= 0)
		return 0;
	last = digit_at(number, number->ndigits - 1);
	scale -= (last % 10 == 0) + (last % 100 == 0) + (last % 1000 == 0);
	return Min(scale, LONG_SCALE);
}

char *
pmb_numeric_encode(const struct varlena *value, char *to, const char *limit)
{
	Number number = parse(value);
	int lead = LEAD_WEIGHT_ZERO + number.weight;
	char *start = to;

	if (number.special != 0)
		*to++ = (char) (number.special == HEADER_NAN ? LEAD_NAN : LEAD_INFINITY);
	else if (number.ndigits == 0)
		*to++ = (char) LEAD_ZERO;
	else if (lead > LEAD_TINY && lead < LEAD_HUGE)
		*to++ = (char) lead;
	else
	{
		*to++ = (char) (number.weight < 0 ? LEAD_TINY : LEAD_HUGE);
		to = pmb_put16(to, pg_hton16(number.weight + WEIGHT_BIAS));
	}
	for (int i = 0; i < number.ndigits && to < limit; i++)
		to = pmb_put16(to, pg_hton16(digit_at(&number, i) << 1 | (i + 1 < number.ndigits)));
	if (number.negative)
		pmb_invert(start, to);
	return to;
}

static inline uint16
take16(PmbReader *reader, uint16 flip)
{
	return pg_ntoh16(pmb_get16(pmb_take(reader, sizeof(uint16)))) ^ flip;
}

Datum
pmb_numeric_decode(const PmbColumn *column, PmbReader *reader)
{
	char *digits = reader->space + VARHDRSZ + sizeof(uint16);
	uint8 lead = *pmb_take(reader, 1) ^ pmb_flip_of(column);
	Number number = {.negative = lead < LEAD_ZERO, .digits = digits};
	uint16 flip = number.negative != column->descending ? 0xffff : 0;

	if (number.negative)
		lead = ~lead;
	if (lead == LEAD_NAN)
		number.special = HEADER_NAN;
	else if (lead == LEAD_INFINITY)
		number.special = number.negative ? HEADER_MINUS_INF : HEADER_INFINITY;
	else if (lead != LEAD_ZERO)
	{
		PmbReader local = *reader; /* which the stores below cannot alias */
		uint16 word;

		number.weight = lead == LEAD_TINY || lead == LEAD_HUGE ? take16(&local, flip) - WEIGHT_BIAS : lead - LEAD_WEIGHT_ZERO;
		do
		{
			word = take16(&local, flip);
			pmb_put16(digits + number.ndigits++ * sizeof(uint16), word >> 1);
		} while (word & 1);
		reader->from = local.from;
		number.scale = least_scale(&number);
	}
	return make_datum(&number, reader);
}

/* Twice the bits in which the scale differs from the least.  A datum from before PostgreSQL 9.1 has another header. */
uint64
pmb_numeric_residue(const struct varlena *value)
{
	Number number = parse(value);
	char header[2 * sizeof(uint16)];
	Size len = put_header(&number, header) - header;

	if (VARSIZE_ANY_EXHDR(value) != len + number.ndigits * sizeof(uint16) || memcmp(VARDATA_ANY(value), header, len) != 0)
		return PMB_RESIDUE_DATUM;
	return (uint64) (number.scale ^ least_scale(&number)) << 1;
}

/* In place, unless the header changes its size. */
Datum
pmb_numeric_restore(Datum plainest, uint64 residue, PmbReader *reader)
{
	char *data = VARDATA(DatumGetPointer(plainest));
	uint16 header = pmb_get16(data);
	int bits = (int) (residue >> 1 & LONG_SCALE);
	Number number;

	if (likely((header & HEADER_KIND) == HEADER_SHORT && bits <= SHORT_MAX))
	{
		pmb_put16(data, header ^ bits << SHORT_SCALE_SHIFT);
		return plainest;
	}
	number = parse((const struct varlena *) DatumGetPointer(plainest));
	number.scale ^= bits;
	return make_datum(&number, reader);
}
