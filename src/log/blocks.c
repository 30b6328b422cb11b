/*
 * blocks.c
 *	  Which pages of the log are free, and which version each of the others has.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/timestamp.h"

#include "base/crashpoint.h"
#include "log/log.h"

/*
 * A version is about this share of the pool.  Then the surrogate buffers hold
 * two or three, and a load stays quick.
 */
#define POOL_PER_VERSION  48
#define MIN_VERSION_PAGES (256 * 1024 / BLCKSZ)
#define MAX_VERSION_PAGES (16 * 1024 * 1024 / BLCKSZ)

/* A version counts as busy from this share of its size. */
#define BUSY_DIVISOR 16

/* Writers retire versions themselves rather than let the log exceed this many. */
#define VERSIONS_PER_LOG 4

/*
 * Nor may the log have more than about this many pages for each leaf.  An index
 * that only grows logs about one, so only a small one whose entries come and go
 * meets this limit.  The least log holds some 700 inserts.
 */
#define PAGES_PER_LEAF 2
#define MIN_LOG_PAGES  2

/* A small log has few partitions, since each holds pages of its own, and that of a tiny pool has one. */
#define PAGES_PER_PARTITION 16
#define TINY_POOL_PAGES		16

/* As many as one WAL record can name, with the metapage. */
#define MAX_GROWTH 16

static uint32
version_pages_for(uint32 pool_pages)
{
	uint64 pages = (uint64) pool_pages * PMB_PAGE_SIZE / POOL_PER_VERSION / BLCKSZ;

	return Min(Max(pages, MIN_VERSION_PAGES), MAX_VERSION_PAGES);
}

void
pmb_log_size_versions(PmbLog *log, uint32 pool_pages)
{
	uint32 version_pages = version_pages_for(pool_pages);
	uint32 npartitions = pool_pages <= TINY_POOL_PAGES ? 1 : version_pages / PAGES_PER_PARTITION;

	log->version_pages = PMB_SCALED(version_pages, 2);
	log->npartitions = pg_prevpower2_32(Min(Max(npartitions, 1), PMB_LOG_PARTITIONS));
}

/* Make room in the lists for so many blocks.  Only one process at a time may call this. */
void
pmb_log_reserve(PmbLog *log, PmbArena *arena, uint32 nblocks)
{
	PmbLivePage *old = log->live;
	PmbLivePage *live;
	uint32 capacity = Max(nblocks + nblocks / 4, 8);
	Size size = capacity * (sizeof(PmbLivePage) + sizeof(BlockNumber));

	if (nblocks <= log->capacity)
		return;
	live = arena != NULL ? pmb_alloc(arena, size) : palloc(size);

	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	if (old != NULL)
	{
		memcpy(live, old, log->nlive * sizeof(PmbLivePage));
		memcpy(live + capacity, log->free, log->nfree * sizeof(BlockNumber));
	}
	log->live = live;
	log->free = (BlockNumber *) (live + capacity);
	log->capacity = capacity;
	LWLockRelease(&log->lock);

	if (old != NULL)
		pmb_free(arena, old);
}

/* Set up a log that has neither live nor free pages.  With no arena it is in private memory, and only for reading. */
void
pmb_log_init(PmbLog *log, PmbArena *arena, const PmbMeta *meta)
{
	memset(log, 0, sizeof(PmbLog));
	pg_atomic_init_u64(&log->open_version, 0);
	pmb_log_init_partitions(log);
	LWLockInitialize(&log->lock, pmb_tranche(PMB_LOCK_LOG_BLOCKS));
	log->build_id = meta->build_id;
	log->layout = pmb_meta_layout(meta);
	log->nblocks = meta->nblocks;
	log->retired = meta->retired;
	log->published_pages = meta->pool_pages;
	pmb_log_size_versions(log, meta->pool_pages);
	pmb_log_reserve(log, arena, meta->nblocks);
}

/*
 * Bring a locked partition's spare pages to n.  They stay its own until they
 * are opened, so an error in between loses none.
 */
bool
pmb_log_take_spares(PmbLog *log, PmbLogPartition *partition, int n)
{
	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	while (partition->nspares < n && log->nfree > 0)
		partition->spares[partition->nspares++] = log->free[--log->nfree];
	LWLockRelease(&log->lock);
	return partition->nspares >= n;
}

/* Free the spare pages of the other partitions.  Returns false if they had none. */
bool
pmb_log_recall_spares(PmbLog *log, const PmbLogPartition *except)
{
	bool any = false;

	for (int i = 0; i < pmb_log_partitions(log); i++)
	{
		PmbLogPartition *partition = pmb_log_partition(log, i);

		LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
		LWLockAcquire(&log->lock, LW_EXCLUSIVE);
		for (; partition != except && partition->nspares > 0; any = true)
			log->free[log->nfree++] = partition->spares[--partition->nspares];
		LWLockRelease(&log->lock);
		LWLockRelease(&partition->lock);
	}
	return any;
}

/* Returns true if the page makes its version busy, or fills it.  A full one is sealed. */
bool
pmb_log_note_opened(PmbLog *log, const PmbLivePage *page)
{
	bool full;
	bool busy;

	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	log->live[log->nlive++] = *page;
	if (page->version > log->counted_version)
	{
		log->counted_version = page->version;
		log->counted_since = page->opened;
		log->counted_pages = 0;
	}
	full = page->version == log->counted_version && ++log->counted_pages >= Max(log->version_pages, log->long_pages);
	busy = log->counted_version > log->busy_version && log->version_pages > MIN_VERSION_PAGES &&
		   log->counted_pages >= log->version_pages / BUSY_DIVISOR;
	if (busy)
		log->busy_version = log->counted_version;
	LWLockRelease(&log->lock);

	return (full && pmb_log_seal(log, page->version)) || busy;
}

/*
 * Before a version of a tight log takes another page.  If it has half of them, it is sealed instead, so that
 * the worker waits for the WAL while writers fill the other half.  A stale count only moves that moment.
 */
bool
pmb_log_seal_if_half_full(PmbLog *log, uint64 version)
{
	return log->counted_version == version && log->counted_pages >= (log->nblocks - PMB_FIRST_LOG_BLOCK) / 2 && pmb_log_seal(log, version);
}

/* Only a hint by the time that it returns. */
bool
pmb_log_has_spares(PmbLog *log)
{
	return log->nfree > 0;
}

/*
 * Should a writer that lacks pages add some, rather than retire a version?  A
 * frugal one may be out of disk space, and gets by with the least log.
 */
bool
pmb_log_may_grow(PmbLog *log, uint32 nleaves, bool frugal)
{
	uint64 by_versions = (uint64) VERSIONS_PER_LOG * (frugal ? MIN_VERSION_PAGES : log->version_pages);
	uint64 by_leaves = Max((uint64) PAGES_PER_LEAF * nleaves, PMB_FIRST_LOG_BLOCK + MIN_LOG_PAGES);
	uint64 by_pace = frugal ? 0 : (uint64) log->long_pages + log->long_pages / PMB_HEADROOM_DIVISOR;
	bool may_grow;

	/* One change can need more pages than a small log has in all. */
	LWLockAcquire(&log->lock, LW_SHARED);
	may_grow = log->nblocks < Max(Min(by_versions, by_leaves), by_pace) || log->nlive + log->nfree == 0;
	LWLockRelease(&log->lock);
	return may_grow;
}

/* Add free pages.  Only one process at a time may call this. */
void
pmb_log_grow(PmbLog *log, PmbArena *arena, const PmbStorage *storage)
{
	uint32 from = log->nblocks;
	uint32 to = from + Min(Max(from / 4, 1), MAX_GROWTH);

	pmb_log_reserve(log, arena, to);
	pmb_fork_extend(storage, from, to);

	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	for (BlockNumber block = to; block > from; block--)
		log->free[log->nfree++] = block - 1;
	log->nblocks = to;
	LWLockRelease(&log->lock);
}

/* The live page that was opened first.  Returns false if there is none. */
bool
pmb_log_oldest(PmbLog *log, PmbLivePage *oldest)
{
	bool found;

	LWLockAcquire(&log->lock, LW_SHARED);
	found = log->nlive > 0;
	if (found)
		*oldest = log->live[0];
	LWLockRelease(&log->lock);
	return found;
}

/* Send new appends to the next version.  False if that was done already. */
bool
pmb_log_seal(PmbLog *log, uint64 version)
{
	return pg_atomic_compare_exchange_u64(&log->open_version, &version, version + 1);
}

/* List the pages of the oldest live version between two others, if there is one. */
bool
pmb_log_next_version(PmbLog *log, uint64 after, uint64 before, PmbVersion *version)
{
	*version = (PmbVersion){.number = before, .layout = log->layout};

	LWLockAcquire(&log->lock, LW_SHARED);
	for (uint32 i = 0; i < log->nlive; i++)
	{
		if (log->live[i].version > after)
			version->number = Min(version->number, log->live[i].version);
	}
	if (version->number < before)
	{
		version->pages = palloc(log->nlive * sizeof(PmbVersionPage));
		version->initialised = palloc(log->nlive * sizeof(XLogRecPtr));
		for (const PmbLivePage *live = log->live; live < log->live + log->nlive; live++)
		{
			if (live->version != version->number)
				continue;
			version->pages[version->npages] = live->page;
			version->initialised[version->npages++] = live->initialised;
		}
	}
	LWLockRelease(&log->lock);
	return version->npages > 0;
}

static int
compare_backward(const void *left, const void *right)
{
	return (*(const BlockNumber *) left < *(const BlockNumber *) right) - (*(const BlockNumber *) left > *(const BlockNumber *) right);
}

/*
 * Give up the free blocks at the end of a log, if they are most of it.  A load reads all
 * blocks, and should not pay for a long version of the past.  The file keeps its size.  Only
 * one process at a time may call this or pmb_log_grow.
 */
void
pmb_log_shrink(PmbLog *log, const PmbStorage *storage)
{
	uint32 least = log->version_pages;
	uint32 unused = 0;
	bool shrinks;

	if (log->nblocks <= VERSIONS_PER_LOG * log->version_pages)
		return;
	pmb_log_recall_spares(log, NULL);

	/* The lowest blocks are then taken first, so that a later call may succeed. */
	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	qsort(log->free, log->nfree, sizeof(BlockNumber), compare_backward);
	while (unused < log->nfree && unused + least < log->nblocks && log->free[unused] == log->nblocks - 1 - unused)
		unused++;
	shrinks = unused > log->nblocks / 2;
	if (shrinks)
	{
		log->nblocks -= unused;
		log->nfree -= unused;
		memmove(log->free, log->free + unused, log->nfree * sizeof(BlockNumber));
	}
	LWLockRelease(&log->lock);
	if (!shrinks)
		return;
	pmb_fork_extend(storage, log->nblocks, log->nblocks);
	PMB_CRASH_POINT("large-shrunk");
}

/* Free the pages of a version that has been retired. */
void
pmb_log_release(PmbLog *log, uint64 version)
{
	uint32 kept = 0;

	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	for (uint32 i = 0; i < log->nlive; i++)
	{
		if (log->live[i].version == version)
			log->free[log->nfree++] = log->live[i].page.block;
		else
			log->live[kept++] = log->live[i];
	}
	log->nlive = kept;
	log->retired = version;
	LWLockRelease(&log->lock);
}
