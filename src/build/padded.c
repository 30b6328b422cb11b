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

/* One key in so many may be left too long for a record, so that a few do not widen all. */
#define OUTLIER_RATIO 32

/* A table's first rows often have its shortest keys, such as serial numbers in text. */
#define GROWTH_ROOM 6

typedef struct Summary
{
	uint8 fingerprint;
	uint8 ordered_len;
	uint8 rest_len;
} Summary;

/* The room that a part of nearly all keys should find enough, by its lengths in a sample. */
static int
likely_room(const uint16 *lengths, int n)
{
	int counts[PG_UINT8_MAX + 1] = {0};
	int room = PG_UINT8_MAX;

	for (int i = 0; i < n; i++)
		counts[Min(lengths[i], PG_UINT8_MAX)]++;
	for (int longer = counts[room]; room > 0 && longer <= n / OUTLIER_RATIO;)
		longer += counts[--room];
	return room + GROWTH_ROOM;
}

/* Only a guess: the caller must sort the keys that do not fit in another way. */
PmbPadding
pmb_padding_for(const PmbKeyDesc *desc, const PmbKeySample *sample)
{
	PmbPadding padding;

	Assert(pmb_is_ordered_by_bytes(desc));
	padding.ordered = desc->ordered_len >= 0 ? desc->ordered_len : likely_room(sample->ordered, sample->n);
	if (desc->fixed_len > 0)
		padding.rest = desc->fixed_len - desc->ordered_len;
	else
		padding.rest = pmb_is_all_key(desc) ? 1 : likely_room(sample->rest, sample->n); /* the trailer is in it */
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
