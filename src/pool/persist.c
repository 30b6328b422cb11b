/*
 * persist.c
 *	  Making stores to a pool durable, each cache line once.
 *
 * Stores are not flushed as they are made.  Whoever needs them durable names
 * the bytes, and the lines that they touch are then flushed together, in order.
 */
#include "postgres.h"

#include <time.h>

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "pool/pool.h"

/* A page's lines are the bits of one word, and an XPLine is four of them. */
#define LINE_SIZE		 64
#define FIRST_OF_XPLINES UINT64CONST(0x1111111111111111)

/* Lines are kept in chunks of this many pages, so that a small version takes little. */
#define CHUNK_PAGES 512

/* The dirty lines.  One pool at a time has any. */
static struct
{
	MemoryContext context;
	uint64 **chunks;
	uint32 nchunks;
	uint64 stores;
} dirty;

/* Begin to name bytes, forgetting any that an error has left. */
void
pmb_persist_begin(void)
{
	if (dirty.context == NULL)
		dirty.context = AllocSetContextCreate(TopMemoryContext, "pmbtree dirty lines", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(dirty.context);
	dirty.chunks = NULL;
	dirty.nchunks = 0;
	dirty.stores = 0;
}

static pg_noinline void
add_chunk(uint32 chunk)
{
	if (chunk >= dirty.nchunks)
	{
		uint32 nchunks = 2 * (chunk + 1);
		uint64 **chunks = MemoryContextAllocZero(dirty.context, nchunks * sizeof(uint64 *));

		for (uint32 i = 0; i < dirty.nchunks; i++)
			chunks[i] = dirty.chunks[i];
		dirty.chunks = chunks;
		dirty.nchunks = nchunks;
	}
	dirty.chunks[chunk] = MemoryContextAllocZero(dirty.context, CHUNK_PAGES * sizeof(uint64));
}

/* The lines of a page that some of its bytes lie in. */
uint64
pmb_lines_of(Size offset, Size len)
{
	int first = offset / LINE_SIZE;

	return len == 0 ? 0 : PG_UINT64_MAX >> (63 - ((offset + len - 1) / LINE_SIZE - first)) << first;
}

/* Count some lines of one page as written. */
void
pmb_count_lines(PmbWritten *written, uint64 lines)
{
	written->lines += pg_popcount64(lines);
	written->xplines += pg_popcount64((lines | lines >> 1 | lines >> 2 | lines >> 3) & FIRST_OF_XPLINES);
	written->pages++;
}

/* Have the next pmb_pool_sync cover these bytes, whichever process wrote them. */
void
pmb_pool_persist(PmbPool *pool, uint32 page, Size offset, Size len)
{
	uint32 chunk = page / CHUNK_PAGES;
	uint64 lines = pmb_lines_of(offset, len);

	pmb_pool_address(pool, page);
	pool->segments[page / PMB_SEGMENT_PAGES].unsynced = true;
	if (lines == 0)
		return;
	if (unlikely(chunk >= dirty.nchunks || dirty.chunks[chunk] == NULL))
		add_chunk(chunk);
	dirty.chunks[chunk][page % CHUNK_PAGES] |= lines;
	dirty.stores += (offset + len - 1) / LINE_SIZE - offset / LINE_SIZE + 1;
}

static void
flush_lines(const char *page, uint64 lines)
{
	while (lines != 0)
	{
		int first = pg_rightmost_one_pos64(lines);
		uint64 after = lines + (UINT64CONST(1) << first); /* carries through the run */
		int end = after == 0 ? 64 : pg_rightmost_one_pos64(after);

		pmb_pmem_flush(page + first * LINE_SIZE, (Size) (end - first) * LINE_SIZE);
		lines &= after;
	}
}

static void
flush_chunk(PmbPool *pool, uint32 chunk, PmbWritten *written)
{
	for (uint32 i = 0; i < CHUNK_PAGES; i++)
	{
		uint64 lines = dirty.chunks[chunk][i];
		uint32 page = chunk * CHUNK_PAGES + i;

		if (lines == 0)
			continue;
		if (pool->segments[page / PMB_SEGMENT_PAGES].is_pmem)
			flush_lines(pmb_pool_page(pool, page), lines);
		pmb_count_lines(written, lines);
	}
}

/*
 * Persistent memory is durable on return, and a file by the end of the next
 * checkpoint.  The sync is requested for both: it makes the file's size
 * durable, and PMEM_IS_PMEM_FORCE can make libpmem's answer wrong.
 */
PmbWritten
pmb_pool_sync(PmbPool *pool)
{
	PmbWritten written = {.stores = dirty.stores};

	for (uint32 chunk = 0; chunk < dirty.nchunks; chunk++)
	{
		if (dirty.chunks[chunk] != NULL)
			flush_chunk(pool, chunk, &written);
	}
	pmb_persist_begin();
	pmb_pmem_drain();
	for (uint32 i = 0; i < pool->nsegments; i++)
	{
		if (pool->segments[i].unsynced)
			pmb_segment_sync(pool->storage, i);
		pool->segments[i].unsynced = false;
	}
	return written;
}

/* pmb_pool_sync for one page on a disk.  Backup tools compare whole seconds, so a file's time is set once in each. */
void
pmb_pool_sync_page(PmbPool *pool, uint32 page)
{
	PmbSegment *segment = &pool->segments[page / PMB_SEGMENT_PAGES];
	time_t now = time(NULL);

	Assert(!segment->is_pmem);
	if (segment->touched == now)
		pmb_segment_request_sync(pool->storage, page / PMB_SEGMENT_PAGES);
	else
		pmb_segment_sync(pool->storage, page / PMB_SEGMENT_PAGES);
	segment->touched = now;
}
