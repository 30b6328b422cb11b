/*
 * string.c
 *	  The codecs of text and bpchar in byte order, and of bytea.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "key/codec.h"

/* In a bytea, this follows a zero byte that does not end the value. */
#define ESCAPED_ZERO 0xff

static inline int
without_blanks(const struct varlena *value)
{
	return bpchartruelen((char *) VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
}

char *
pmb_string_encode(const PmbColumn *column, const struct varlena *value, char *to, const char *limit)
{
	const char *from = VARDATA_ANY(value);
	Size len = column->codec == PMB_CODEC_BPCHAR ? without_blanks(value) : VARSIZE_ANY_EXHDR(value);

	if (column->codec == PMB_CODEC_BYTEA)
	{
		for (Size i = 0; i < len && to < limit; i++)
		{
			*to++ = from[i];
			if (from[i] == 0)
				*to++ = (char) ESCAPED_ZERO;
		}
		*to++ = 0;
	}
	else
	{
		len = Min(len, limit - to);
		to = (char *) memcpy(to, from, len) + len;
	}
	*to++ = 0;
	return to;
}

Datum
pmb_string_decode(const PmbColumn *column, PmbReader *reader)
{
	uint8 flip = pmb_flip_of(column);
	char *to = reader->space + VARHDRSZ;

	for (;;)
	{
		const char *zero = memchr(reader->from, flip, reader->end - reader->from);
		Size len;

		if (zero == NULL)
			pmb_reject_key(reader);
		len = zero - reader->from;
		pmb_take_ascending(column, reader, to, len);
		to += len;
		reader->from++;
		if (column->codec != PMB_CODEC_BYTEA || (uint8) *pmb_take(reader, 1) == flip)
			return pmb_keep_varlena(reader, to);
		*to++ = 0;
	}
}

/* Drop the byte after each zero of a bytea that was copied from an ascending key.  Returns how many. */
int
pmb_bytea_unescape(char *datum)
{
	char *end = datum + VARSIZE(datum);
	char *zero = VARDATA(datum);
	int dropped = 0;

	for (; (zero = memchr(zero, 0, end - zero)) != NULL && ++zero < end; dropped++)
		memmove(zero, zero + 1, --end - zero);
	SET_VARSIZE(datum, end - datum);
	return dropped;
}

/* Twice the number of trailing blanks. */
uint64
pmb_bpchar_residue(const struct varlena *value)
{
	return 2 * (VARSIZE_ANY_EXHDR(value) - without_blanks(value));
}

/* The caller has checked that the blanks fit. */
Datum
pmb_bpchar_restore(Datum plainest, uint64 residue, PmbReader *reader)
{
	Size size = VARSIZE(DatumGetPointer(plainest));

	memcpy(reader->space, DatumGetPointer(plainest), size);
	memset(reader->space + size, ' ', residue / 2);
	return pmb_keep_varlena(reader, reader->space + size + residue / 2);
}
