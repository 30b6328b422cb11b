/*
 * radix.h
 *	  An external sort of records of one width that memcmp orders.
 */
#ifndef PMB_BUILD_RADIX_H
#define PMB_BUILD_RADIX_H

typedef struct PmbRadixSort PmbRadixSort;

/* Returns NULL if so many records could need more runs than one pass can merge. */
extern PmbRadixSort *pmb_radix_begin(int width, uint64 most_records, int memory_kb);
extern char *pmb_radix_append(PmbRadixSort *sort);
extern void pmb_radix_finish(PmbRadixSort *sort);
extern const char *pmb_radix_next(PmbRadixSort *sort);
extern void pmb_radix_end(PmbRadixSort *sort);

#endif /* PMB_BUILD_RADIX_H */
