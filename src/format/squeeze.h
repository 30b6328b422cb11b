/*
 * squeeze.h
 *	  A fresh packed leaf, in the form in which it is logged.
 */
#ifndef PMB_FORMAT_SQUEEZE_H
#define PMB_FORMAT_SQUEEZE_H

#include "format/run.h"

/* Leaves room for the lanes' headers, and for writing whole words. */
#define PMB_MAX_SQUEEZED (PMB_PAGE_SIZE + 512)

extern int pmb_squeeze(const PmbLeafImage *image, int match_len, char *to);
extern bool pmb_squeezed_is_sound(const char *data, int len);
extern void pmb_squeezed_ranges(const char *data, PmbRange *ranges);
extern void pmb_unsqueeze(const char *data, int len, char *page);

#endif /* PMB_FORMAT_SQUEEZE_H */
