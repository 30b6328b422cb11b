/*
 * sparse.h
 *	  Pages of a pool without their cache lines of zeros, for the WAL.
 */
#ifndef PMB_FORMAT_SPARSE_H
#define PMB_FORMAT_SPARSE_H

#include "format/leaf.h"

/* A sparse page is a word with a bit for each line that is not all zeros, then those lines. */
#define PMB_MAX_SPARSE_PAGE (sizeof(uint64) + PMB_PAGE_SIZE)

extern Size pmb_sparse_encode(const char *pages, uint32 npages, char *to);
extern bool pmb_sparse_decode(const char *from, Size len, uint32 npages, char *pages);

#endif /* PMB_FORMAT_SPARSE_H */
