/*
 * padded.h
 *	  Short keys of varying length as records of one width, for the radix sort.
 */
#ifndef PMB_BUILD_PADDED_H
#define PMB_BUILD_PADDED_H

#include "key/key.h"

#define PMB_SAMPLE_SIZE 256

/* The lengths of the parts of some keys. */
typedef struct PmbKeySample
{
	int n;
	uint16 ordered[PMB_SAMPLE_SIZE];
	uint16 rest[PMB_SAMPLE_SIZE];
} PmbKeySample;

/* The room that a record has for the parts of a key. */
typedef struct PmbPadding
{
	int ordered;
	int rest;
	int width; /* of it all */
} PmbPadding;

extern PmbPadding pmb_padding_for(const PmbKeyDesc *desc, const PmbKeySample *sample);
extern void pmb_padded_write(PmbPadding padding, const PmbEntry *entry, char *record);
extern void pmb_padded_read(PmbPadding padding, const PmbKeyDesc *desc, const char *record, char *space, PmbEntry *entry);

static inline bool
pmb_padded_fits(PmbPadding padding, const PmbKey *key)
{
	return key->ordered_len <= padding.ordered && key->len - key->ordered_len <= padding.rest;
}

#endif /* PMB_BUILD_PADDED_H */
