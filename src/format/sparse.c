/*
 * sparse.c
 *	  Pages of a pool without their cache lines of zeros, for the WAL.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "format/sparse.h"

#define PAGE_LINES 64
#define LINE_SIZE  (PMB_PAGE_SIZE / PAGE_LINES)

static inline bool
is_zeros(const char *line)
{
	uint64 words[LINE_SIZE / sizeof(uint64)];
	uint64 found = 0;

	memcpy(words, line, LINE_SIZE);
	for (int i = 0; i < lengthof(words); i++)
		found |= words[i];
	return found == 0;
}

/* Returns the length of the output, which is at most PMB_MAX_SPARSE_PAGE for each page. */
Size
pmb_sparse_encode(const char *pages, uint32 npages, char *to)
{
	char *next = to;

	for (uint32 i = 0; i < npages; i++)
	{
		char *header = next;
		uint64 kept = 0;

		next += sizeof(kept);
		for (int line = 0; line < PAGE_LINES; line++, pages += LINE_SIZE)
		{
			if (is_zeros(pages))
				continue;
			kept |= UINT64CONST(1) << line;
			memcpy(next, pages, LINE_SIZE);
			next += LINE_SIZE;
		}
		memcpy(header, &kept, sizeof(kept));
	}
	return next - to;
}

/* Fill in pages that are zeroed.  Returns false unless the input is exactly so many. */
bool
pmb_sparse_decode(const char *from, Size len, uint32 npages, char *pages)
{
	const char *end = from + len;

	for (uint32 i = 0; i < npages; i++, pages += PMB_PAGE_SIZE)
	{
		uint64 kept;

		if ((Size) (end - from) < sizeof(kept))
			return false;
		memcpy(&kept, from, sizeof(kept));
		from += sizeof(kept);
		if (end - from < pg_popcount64(kept) * LINE_SIZE)
			return false;
		for (; kept != 0; kept &= kept - 1, from += LINE_SIZE)
			memcpy(pages + pg_rightmost_one_pos64(kept) * LINE_SIZE, from, LINE_SIZE);
	}
	return from == end;
}
