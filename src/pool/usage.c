/*
 * usage.c
 *	  Noticing and counting the reads of a pool that go to the device.
 *
 * A mapping says nothing when it waits for the disk, and asking the kernel first would
 * slow every cached read.  So an access is timed, and the kernel is asked only about a
 * slow one.  A process that has met an uncached page is then wary: it asks first, and
 * reads what is missing by a system call, with a wait event.
 */
#include "postgres.h"

#include <sys/resource.h>

#include "pgstat.h"

#include "pool/usage.h"

/* A process stops asking after so many cached pages in a row.  That costs about as much as one read. */
#define WARY_PAGES 128

static void
count_read(PmbPool *pool, instr_time start, bool has_waited)
{
	instr_time elapsed;

	PMB_COUNT_PAGE(pool, read);
	pmb_pool_beware(pool);
	if (has_waited && InterruptHoldoffCount > 0)
		elog(DEBUG2, "read a page of index \"%s\" from disk with a node locked", pmb_storage_name(pool->storage));
	if (INSTR_TIME_IS_ZERO(start))
		return;
	elapsed = pmb_time_since(start);
	pgstat_count_buffer_read_time(INSTR_TIME_GET_MICROSEC(elapsed));
	INSTR_TIME_ADD(*pmb_io_time(pmb_pool_is_local(pool), read), elapsed);
}

/* After a slow access to the mapping: was it a major fault, and not a minor one or the scheduler? */
bool
pmb_pool_stalled(PmbPool *pool, instr_time start)
{
	static long major_faults;
	struct rusage usage;

	/* On persistent memory that only means that blocks were allocated. */
	if (pool->segments[0].is_pmem || getrusage(RUSAGE_SELF, &usage) != 0 || usage.ru_majflt == major_faults)
		return false;
	major_faults = usage.ru_majflt;
	count_read(pool, start, true);
	return true;
}

/* pmb_pool_get, counted as a read from the device. */
void
pmb_pool_get_from_device(PmbPool *pool, uint32 page, char *bytes)
{
	instr_time start = pmb_io_start();

	pmb_pool_get(pool, page, bytes);
	count_read(pool, start, page != pool->found_cached);
	pool->found_cached = 0;
}

/* pmb_pool_read, and if the page comes from the device, counted as such. */
bool
pmb_pool_try_to_get(PmbPool *pool, uint32 page, char *bytes, bool from_device)
{
	instr_time start = pmb_io_start();

	if (!pmb_pool_read(pool, page, bytes))
		return false;
	if (from_device)
		count_read(pool, start, true);
	return true;
}

/* pmb_pool_is_cached, for a page that is about to be used. */
bool
pmb_pool_has_cached(PmbPool *pool, uint32 page)
{
	if (!pmb_pool_is_cached(pool, page))
		return false;
	pool->wary -= pool->wary > 0;
	pool->found_cached = page;
	return true;
}

/* Begin to ask before each read, since much of the pool is known to be on disk. */
void
pmb_pool_beware(PmbPool *pool)
{
	pool->wary = WARY_PAGES;
}

/* Read a page and return true, unless the kernel has it cached. */
bool
pmb_pool_get_if_uncached(PmbPool *pool, uint32 page, char *bytes)
{
	bool is_cached = page == pool->found_cached || pmb_pool_has_cached(pool, page);

	pool->found_cached = 0;
	if (is_cached)
		return false;
	pmb_pool_get_from_device(pool, page, bytes);
	return true;
}
