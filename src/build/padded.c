/*
 * padded.c
 *	  Short keys of varying length as records of one width, for the radix sort.
 *
 * A record is the ordered part padded with zeros, the TID, a Summary, and the
 * rest.  No ordered part is a prefix of another and no two TIDs are equal, so
 * neither the padding nor what follows the TID decides the order.
 */
#include "postgres.h"

#include "build/padded.h"

/* For a value without its marker: 28 decimal digits, or any IPv4 address. */
#define VALUE_ROOM 16

/* Any usual residue fits, such as an interval's for up to three months. */
#define RESIDUE_ROOM 5

typedef struct Summary
{
	uint8 fingerprint;
	uint8 ordered_len;
	uint8 rest_len;
} Summary;

/* What the column's values should mostly take, or 0 if that cannot be guessed. */
static int
likely_width(const PmbColumn *column, Form_pg_attribute attribute)
{
	if (column->width > 0)
		return column->width;
	if (column->codec == PMB_CODEC_BPCHAR)
		return attribute->atttypmod > VARHDRSZ ? attribute->atttypmod - VARHDRSZ + 1 : 0;
	return column->codec == PMB_CODEC_NUMERIC || column->codec == PMB_CODEC_INET ? VALUE_ROOM : 0;
}

/* Only a guess: the caller must sort the keys that do not fit in another way. */
PmbPadding
pmb_padding_for(const PmbKeyDesc *desc, TupleDesc tupdesc)
{
	PmbPadding padding = {.rest = 1}; /* for the trailer */

	for (int i = 0; i < desc->natts; i++)
	{
		int width = i < desc->nordered ? likely_width(&desc->columns[i], TupleDescAttr(tupdesc, i)) : 0;

		if (width == 0)
			return (PmbPadding){0};
		padding.ordered += 1 + width;
		padding.rest += (desc->lossy >> i & 1) * RESIDUE_ROOM;
	}
	padding.width = padding.ordered + PMB_TID_SIZE + (int) sizeof(Summary) + padding.rest;
	return padding;
}

/* The entry's key must fit. */
void
pmb_padded_write(PmbPadding padding, const PmbEntry *entry, char *record)
{
	const PmbKey *key = &entry->key;
	Summary summary = {entry->fingerprint, key->ordered_len, key->len - key->ordered_len};
	char *after_tid;

	Assert(pmb_padded_fits(padding, key) && padding.width <= PG_UINT8_MAX);
	memset(record, 0, padding.width);
	memcpy(record, key->data, key->ordered_len);
	after_tid = pmb_tid_write(record + padding.ordered, entry->tid);
	memcpy(after_tid, &summary, sizeof(summary));
	memcpy(after_tid + sizeof(summary), key->data + key->ordered_len, summary.rest_len);
}

/* The entry's key is put together in the space. */
void
pmb_padded_read(PmbPadding padding, const PmbKeyDesc *desc, const char *record, char *space, PmbEntry *entry)
{
	const char *after_tid = record + padding.ordered + PMB_TID_SIZE;
	Summary summary;

	memcpy(&summary, after_tid, sizeof(summary));
	pmb_copy_with_slack(space, record, summary.ordered_len);
	pmb_copy_with_slack(space + summary.ordered_len, after_tid + sizeof(summary), summary.rest_len);
	*entry = (PmbEntry){{space, summary.ordered_len + summary.rest_len, summary.ordered_len, desc->nkeys},
						pmb_tid_read(record + padding.ordered),
						summary.fingerprint};
}
