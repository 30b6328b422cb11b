/*
 * persist.c
 *	  Making stores to a pool durable, each cache line once.
 *
 * Stores are not flushed as they are made.  Whoever needs them durable names
 * the bytes, and the lines that they touch are then flushed together, in order.
 */
#include "postgres.h"

#include <libpmem.h>

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "pool/pool.h"

/* A page's lines are the bits of one word, and an XPLine is four of them. */
#define LINE_SIZE		 64
#define FIRST_OF_XPLINES UINT64CONST(0x1111111111111111)
#define INITIAL_CAPACITY 1024

/* The dirty lines of the pages from first on.  One pool at a time has any. */
static struct
{
	uint64 *lines;
	uint32 capacity;
	uint32 first;
	uint64 stores;
} dirty;

/* Begin to name bytes, forgetting any that an error has left. */
void
pmb_persist_begin(void)
{
	if (dirty.lines != NULL)
		pfree(dirty.lines);
	memset(&dirty, 0, sizeof(dirty));
}

static pg_noinline void
cover(uint32 page)
{
	uint32 first;
	uint32 end;
	uint64 *lines;

	if (dirty.lines == NULL)
		dirty.first = page;

	first = page < dirty.first ? 0 : dirty.first;
	end = Max(dirty.first + dirty.capacity, page + Max((page - first) / 2, INITIAL_CAPACITY));
	lines = MemoryContextAllocExtended(TopMemoryContext, (Size) (end - first) * sizeof(uint64),
									   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	if (dirty.lines != NULL)
	{
		memcpy(lines + (dirty.first - first), dirty.lines, dirty.capacity * sizeof(uint64));
		pfree(dirty.lines);
	}
	dirty.lines = lines;
	dirty.first = first;
	dirty.capacity = end - first;
}

/* Have the next pmb_pool_sync cover these bytes, whichever process wrote them. */
void
pmb_pool_persist(PmbPool *pool, uint32 page, Size offset, Size len)
{
	int first = offset / LINE_SIZE;
	int nlines = len == 0 ? 0 : (offset + len - 1) / LINE_SIZE - first + 1;

	pmb_pool_page(pool, page);
	pool->segments[page / PMB_SEGMENT_PAGES].unsynced = true;
	if (nlines == 0)
		return;
	if (unlikely(page - dirty.first >= dirty.capacity))
		cover(page);
	dirty.lines[page - dirty.first] |= PG_UINT64_MAX >> (64 - nlines) << first;
	dirty.stores += nlines;
}

static void
flush_lines(const char *page, uint64 lines)
{
	while (lines != 0)
	{
		int first = pg_rightmost_one_pos64(lines);
		uint64 after = lines + (UINT64CONST(1) << first); /* carries through the run */
		int end = after == 0 ? 64 : pg_rightmost_one_pos64(after);

		pmem_flush(page + first * LINE_SIZE, (Size) (end - first) * LINE_SIZE);
		lines &= after;
	}
}

static PmbWritten
flush_dirty(PmbPool *pool)
{
	PmbWritten written = {.stores = dirty.stores};

	for (uint32 i = 0; i < dirty.capacity; i++)
	{
		uint64 lines = dirty.lines[i];
		uint32 page = dirty.first + i;

		if (lines == 0)
			continue;
		if (pool->segments[page / PMB_SEGMENT_PAGES].is_pmem)
			flush_lines(pmb_pool_page(pool, page), lines);
		written.lines += pg_popcount64(lines);
		written.xplines += pg_popcount64((lines | lines >> 1 | lines >> 2 | lines >> 3) & FIRST_OF_XPLINES);
		written.pages++;
	}
	return written;
}

/*
 * Persistent memory is durable on return, and a file by the end of the next
 * checkpoint.  The sync is requested for both: it makes the file's size
 * durable, and PMEM_IS_PMEM_FORCE can make libpmem's answer wrong.
 */
PmbWritten
pmb_pool_sync(PmbPool *pool)
{
	PmbWritten written = flush_dirty(pool);

	pmb_persist_begin();
	pmem_drain();
	for (uint32 i = 0; i < pool->nsegments; i++)
	{
		if (pool->segments[i].unsynced)
			pmb_segment_sync(pool->storage, i);
		pool->segments[i].unsynced = false;
	}
	return written;
}
