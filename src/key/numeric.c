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

#include "port/pg_bitutils.h"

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

/* In four encoded digits, the bits that say that another follows. */
#define DIGIT_FLAGS UINT64CONST(0x0001000100010001)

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
static pg_attribute_always_inline char *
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
static pg_attribute_always_inline Datum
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

/* The scale that just shows a digit at some place after the point. */
static inline int
scale_to_show(int place, uint32 digit)
{
	int scale = place * DECIMALS_PER_DIGIT - (digit % 10 == 0) - (digit % 100 == 0) - (digit % 1000 == 0);

	return Min(Max(scale, 0), LONG_SCALE);
}

/* The scale that just shows every digit. */
static inline int
least_scale(const Number *number)
{
	int last = number->ndigits - 1;

	return last < 0 ? 0 : scale_to_show(last - number->weight, digit_at(number, last));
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

/* Write four encoded digits as a datum has them, and return their end. */
static inline char *
put_digits(char *to, uint64 word)
{
	word = (word & ~DIGIT_FLAGS) >> 1;
#ifndef WORDS_BIGENDIAN
	word = word << 32 | word >> 32;
	word = (word & UINT64CONST(0x0000ffff0000ffff)) << 16 | (word >> 16 & UINT64CONST(0x0000ffff0000ffff));
#endif
	return (char *) memcpy(to, &word, sizeof(word)) + sizeof(word);
}

/* Decode digits, four at a time so that their number decides no branch.  Returns that number, and sets the last. */
static pg_attribute_always_inline int
take_digits(PmbReader *reader, uint64 flip, char *to, int *last)
{
	for (int ndigits = 0;; ndigits += 4)
	{
		uint64 word = pmb_get_big_endian(reader->from) ^ flip;
		uint64 ends = ~word & DIGIT_FLAGS;
		int end = ends != 0 ? pg_leftmost_one_pos64(ends) : 0;

		pmb_take(reader, sizeof(word) - end / BITS_PER_BYTE);
		to = put_digits(to, word);
		if (likely(ends != 0))
		{
			*last = (uint16) (word >> end) >> 1;
			return ndigits + 4 - end / 16;
		}
	}
}

/* What follows the first byte of a number whose weight is not in that, or that has none. */
static pg_noinline Datum
decode_unusual(PmbReader *reader, uint8 lead, bool negative, uint64 flip)
{
	char *digits = reader->space + VARHDRSZ + sizeof(uint16);
	Number number = {.negative = negative, .digits = digits};
	int last;

	if (lead == LEAD_NAN)
		number.special = HEADER_NAN;
	else if (lead == LEAD_INFINITY)
		number.special = negative ? HEADER_MINUS_INF : HEADER_INFINITY;
	else if (lead != LEAD_ZERO)
	{
		number.weight = take16(reader, (uint16) flip) - WEIGHT_BIAS;
		number.ndigits = take_digits(reader, flip, digits, &last);
		number.scale = least_scale(&number);
	}
	return make_datum(&number, reader);
}

Datum
pmb_numeric_decode(const PmbColumn *column, PmbReader *reader)
{
	char *header = reader->space + VARHDRSZ;
	uint8 lead = *pmb_take(reader, 1) ^ pmb_flip_of(column);
	Number number = {.negative = lead < LEAD_ZERO, .digits = header + sizeof(uint16)};
	uint64 flip = number.negative != column->descending ? PG_UINT64_MAX : 0;
	int last;

	if (number.negative)
		lead = ~lead;
	if (unlikely(lead <= LEAD_TINY || lead >= LEAD_HUGE))
		return decode_unusual(reader, lead, number.negative, flip);
	number.weight = lead - LEAD_WEIGHT_ZERO;
	number.ndigits = take_digits(reader, flip, header + sizeof(uint16), &last);
	number.scale = scale_to_show(number.ndigits - 1 - number.weight, last);
	return make_datum(&number, reader);
}

/*
 * Decode up to n keys of an index of this one column, which share their first two bytes, into tuples of PMB_NUMERIC_TUPLE
 * bytes each.  Stops at a number that is not ordinary, with up to four digits and a short header.  Returns how many.
 */
int
pmb_numeric_decode_tuples(const PmbColumn *column, const char *start, const PmbNumericKey *keys, int n, char *to)
{
	const Size offset = IndexInfoFindDataOffset(0);
	uint8 lead = start[1] ^ pmb_flip_of(column);
	bool negative = lead < LEAD_ZERO;
	uint64 flip = -(uint64) (negative != column->descending);
	Number number = {.negative = negative, .weight = (uint8) (negative ? ~lead : lead) - LEAD_WEIGHT_ZERO};
	char unscaled[2 * sizeof(uint16)];
	int i = 0;

	if (number.weight <= LEAD_TINY - LEAD_WEIGHT_ZERO || number.weight >= LEAD_HUGE - LEAD_WEIGHT_ZERO)
		return 0;
	Assert(is_short(&number));
	put_header(&number, unscaled);
	for (; i < n; i++, to += PMB_NUMERIC_TUPLE)
	{
		uint64 word = keys[i].digits ^ flip;
		uint64 ends = ~word & DIGIT_FLAGS;
		int end = pg_leftmost_one_pos64(ends | 1);
		int ndigits = 4 - (end >> 4);
		int residue_len = keys[i].len - 3 - ndigits * (int) sizeof(uint16); /* less marker, lead and trailer */
		int residue = keys[i].before_trailer & -residue_len;
		int scale = scale_to_show(ndigits - 1 - number.weight, (uint16) (word >> end) >> 1) ^ residue >> 1;
		Size size = VARHDRSZ + (1 + ndigits) * sizeof(uint16);

		if (unlikely(ends == 0 || (unsigned) residue_len > 1 || (residue & (0x80 | PMB_RESIDUE_DATUM)) != 0 || scale > SHORT_MAX))
			break;
		put_digits(pmb_put16(to + offset + VARHDRSZ, pmb_get16(unscaled) | scale << SHORT_SCALE_SHIFT), word);
		SET_VARSIZE(to + offset, size);
		((IndexTuple) to)->t_info = INDEX_VAR_MASK | (offset + size);
	}
	return i;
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

/* Restore a value in place.  Returns false if its header is long, or would become so. */
bool
pmb_numeric_rescale(char *plainest, uint64 residue)
{
	uint16 header = pmb_get16(VARDATA(plainest));

	if (unlikely((header & HEADER_KIND) != HEADER_SHORT || residue >> 1 > SHORT_MAX))
		return false;
	pmb_put16(VARDATA(plainest), header ^ residue >> 1 << SHORT_SCALE_SHIFT);
	return true;
}

Datum
pmb_numeric_restore(Datum plainest, uint64 residue, PmbReader *reader)
{
	Number number;

	if (pmb_numeric_rescale(DatumGetPointer(plainest), residue))
		return plainest;
	number = parse((const struct varlena *) DatumGetPointer(plainest));
	number.scale ^= (int) (residue >> 1 & LONG_SCALE);
	return make_datum(&number, reader);
}
