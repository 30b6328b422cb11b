/*
 * mapping.c
 *	  Mapping a pool.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "base/crashpoint.h"
#include "pool/pool.h"

/* The kernel cuts a request down to the device's read-ahead, by default 128 kB. */
#define PREFETCH_PAGES 32

/*
 * A small pool is mapped only this far.  Mappings of a whole segment lie too far
 * apart to share page tables, which would cost each process 8 kB for each index.
 */
#define WINDOW_PAGES 64
#define WINDOW_SIZE	 ((Size) WINDOW_PAGES * PMB_PAGE_SIZE)

/* So many reads that each open the file cost about as much as mapping it, one fault and unmapping it. */
#define MAX_GLIMPSES 3

/* Up to so many pages, one for each SAMPLE_SPACING, tell whether a pool is cached. */
#define MAX_SAMPLES	   64
#define SAMPLE_SPACING 32

/*
 * A backend reads leaves through up to 6 MB of page tables, and beyond them by system
 * calls.  Other accesses may bring that to 7 MB, and then it drops them all.  So it does
 * after so many reads beyond them, in case its work has moved elsewhere.
 */
#define READ_TABLES	 1536
#define MAX_TABLES	 1792
#define MAX_REFUSALS (1024 * 1024)

/* Lets the signal handler tell a fault on a pool from any other. */
typedef struct Mapped
{
	dlist_node link;
	PmbPool *pool;
	PmbSegment segments[FLEXIBLE_ARRAY_MEMBER];
} Mapped;

static dlist_head mapped_pools = DLIST_STATIC_INIT(mapped_pools);
static struct sigaction outer_action;
static int ntables; /* in all pools */
static int refusals;
static sigjmp_buf *volatile copying; /* see pmb_copy_mapped */

/* The page of a pool that an address lies in, or -1. */
static int64
page_at(const PmbPool *pool, const char *address)
{
	if (pool->window != NULL && address >= pool->window && address < pool->window + WINDOW_SIZE)
		return (address - pool->window) / PMB_PAGE_SIZE;
	for (uint32 i = 0; i < pool->nsegments; i++)
	{
		const char *base = pool->segments[i].base;

		if (base != pool->window && address >= base && address < base + PMB_SEGMENT_SIZE)
			return (int64) i * PMB_SEGMENT_PAGES + (address - base) / PMB_PAGE_SIZE;
	}
	return -1;
}

/*
 * An I/O error on a mapping arrives as SIGBUS.  Pools are touched only by plain
 * loads and stores at places where an error may be raised, so raising one from
 * here is as safe as it is for SIGFPE.
 */
static void
handle_fault(int signal_number, siginfo_t *info, void *context)
{
	dlist_iter iter;

	if (copying != NULL)
		siglongjmp(*copying, 1);
	dlist_foreach(iter, &mapped_pools)
	{
		PmbPool *pool = dlist_container(Mapped, link, iter.cur)->pool;
		int64 page = page_at(pool, info->si_addr);

		if (page >= 0)
		{
			pmb_pool_fault(pool, page);
			return;
		}
	}
	sigaction(SIGBUS, &outer_action, NULL);
	raise(SIGBUS);
}

static void
catch_faults(void)
{
	static bool installed = false;
	struct sigaction action = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};

	if (!installed)
		installed = sigaction(SIGBUS, &action, &outer_action) == 0;
}

/* Copy from a mapping of a file that is not a pool.  Returns false if the device fails or the file is too short. */
bool
pmb_copy_mapped(void *to, const void *from, Size len)
{
	sigjmp_buf on_fault;

	catch_faults();
	if (sigsetjmp(on_fault, 0) != 0)
	{
		copying = NULL;
		return false;
	}
	copying = &on_fault;
	pg_compiler_barrier();
	memcpy(to, from, len);
	pg_compiler_barrier();
	copying = NULL;
	return true;
}

static void
forget_tables(PmbSegment *segment)
{
	if (!segment->counts_tables)
		return;
	ntables -= (int) pg_popcount((const char *) segment->tables, sizeof(segment->tables));
	memset(segment->tables, 0, sizeof(segment->tables));
}

/* Map a segment, or only a window if that holds both the file and the first npages. */
static void
map_segment(PmbPool *pool, uint32 number, uint32 npages)
{
	const PmbStorage *storage = pool->storage;
	char *path = pmb_segment_path(&storage->id, number);
	struct stat status;
	bool found = stat(path, &status) == 0;
	bool small = found && npages <= WINDOW_PAGES && status.st_size <= (off_t) WINDOW_SIZE;
	Size size = small ? WINDOW_SIZE : PMB_SEGMENT_SIZE;
	int is_pmem = 0;
	void *base = MAP_FAILED;

	if (found ? status.st_size == 0 : errno == ENOENT)
		pmb_corrupt(storage, "File \"%s\" is missing or empty.", path);
	if (found && !PMB_INJECT_FAULT("map"))
		base = pmb_map_file(path, status.st_dev, size, &is_pmem);
	if (base == MAP_FAILED)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not map file \"%s\": %m", path)));
	pfree(path);

	/* Read-ahead would make large folios, which one store dirties whole. */
	if (!PMB_WITHOUT(PMB_SMALL_FOLIOS))
		(void) madvise(base, size, MADV_RANDOM);
	(void) madvise(base, size, MADV_DONTDUMP);

	forget_tables(&pool->segments[number]);
	pool->segments[number].base = base;
	pool->segments[number].inode = status.st_ino;
	pool->segments[number].is_pmem = is_pmem != 0;
	pool->nsegments = number + 1;
	pool->reach = number * PMB_SEGMENT_PAGES + size / PMB_PAGE_SIZE;
	if (small)
		pool->window = base;

	/* Windows share their page tables, and persistent memory has no cheaper way in. */
	pool->segments[number].counts_tables = !small && !is_pmem;
	memset(pool->segments[number].tables, pool->segments[number].counts_tables ? 0 : 0xff, sizeof(pool->segments->tables));
}

/*
 * Read one of a process's first few pages of a pool without mapping it, since a new
 * connection may want one leaf of each of a thousand partitions.  The bytes may have come
 * from a quick device.  Returns false after any failure, which the mapping will meet again
 * and report.  If the page is not cached, that sets the flag too: the kernel has begun to
 * read it, and so would soon say that it is.
 */
bool
pmb_pool_glimpse(PmbPool *pool, uint32 page, char *bytes, bool *uncached)
{
#ifdef RWF_NOWAIT
	struct iovec target = {bytes, PMB_PAGE_SIZE};
	char *path;
	ssize_t got;
	int fd;

	if (pool->wary > 0 || pool->glimpses >= MAX_GLIMPSES)
		return false;
	pool->glimpses++;
	path = pmb_segment_path(&pool->storage->id, page / PMB_SEGMENT_PAGES);
	fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	pfree(path);
	if (fd < 0)
		return false;
	got = preadv2(fd, &target, 1, (off_t) (page % PMB_SEGMENT_PAGES) * PMB_PAGE_SIZE, RWF_NOWAIT);
	*uncached = got < 0 && errno == EAGAIN;
	CloseTransientFile(fd);
	return got == PMB_PAGE_SIZE;
#else
	return false;
#endif
}

static void
release_segment_array(PmbPool *pool)
{
	Mapped *mapped;

	if (pool->segments == NULL)
		return;
	mapped = (Mapped *) ((char *) pool->segments - offsetof(Mapped, segments));
	dlist_delete(&mapped->link);
	pfree(mapped);
	pool->segments = NULL;
}

/* Map the segments that hold the first npages.  Earlier addresses stay valid, also those in an outgrown window. */
void
pmb_pool_map(PmbPool *pool, uint32 npages)
{
	uint32 nsegments = (npages + PMB_SEGMENT_PAGES - 1) / PMB_SEGMENT_PAGES;
	Mapped *mapped;

	if (npages <= pool->reach)
		return;
	catch_faults();

	mapped = MemoryContextAllocZero(TopMemoryContext, offsetof(Mapped, segments) + nsegments * sizeof(PmbSegment));
	mapped->pool = pool;
	for (uint32 i = 0; i < pool->nsegments; i++)
		mapped->segments[i] = pool->segments[i];
	release_segment_array(pool);
	pool->segments = mapped->segments;
	dlist_push_head(&mapped_pools, &mapped->link);

	while (pool->reach < npages)
		map_segment(pool, pool->reach / PMB_SEGMENT_PAGES, npages);
}

void
pmb_pool_unmap(PmbPool *pool)
{
	for (uint32 i = 0; i < pool->nsegments; i++)
	{
		forget_tables(&pool->segments[i]);
		if (pool->segments[i].base != pool->window)
			munmap(pool->segments[i].base, PMB_SEGMENT_SIZE);
		if (pool->segments[i].file > 0)
			FileClose(pool->segments[i].file);
	}
	if (pool->window != NULL)
		munmap(pool->window, WINDOW_SIZE);
	pool->window = NULL;
	pool->nsegments = pool->reach = 0;
	release_segment_array(pool);
}

/* For redo, which is not told when files are dropped and their names reused. */
void
pmb_pool_unmap_if_replaced(PmbPool *pool)
{
	char *path;
	struct stat status;

	if (pool->nsegments == 0)
		return;
	path = pmb_segment_path(&pool->storage->id, 0);
	if (stat(path, &status) != 0 || status.st_ino != pool->segments[0].inode)
		pmb_pool_unmap(pool);
	pfree(path);
}

/* Only unmapping frees page tables, so a duplicate that has none is moved over the mapping.  Addresses stay valid. */
static void
drop_tables(PmbSegment *segment)
{
	Size size = PMB_SEGMENT_SIZE;
	void *duplicate;

	if (!segment->counts_tables || pg_popcount((const char *) segment->tables, sizeof(segment->tables)) == 0)
		return;
	duplicate = mremap(segment->base, 0, size, MREMAP_MAYMOVE);

	/* A move that fails may have unmapped its target. */
	if (duplicate != MAP_FAILED && mremap(duplicate, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, segment->base) == MAP_FAILED)
		ereport(FATAL,
				(errcode(ERRCODE_OUT_OF_MEMORY),
				 errmsg("could not map a pmbtree index again: %m")));
	forget_tables(segment);
}

static void
drop_all_tables(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &mapped_pools)
	{
		PmbPool *pool = dlist_container(Mapped, link, iter.cur)->pool;

		for (uint32 i = 0; i < pool->nsegments; i++)
			drop_tables(&pool->segments[i]);
	}
	refusals = 0;
}

/* The worker, a loader and redo visit a whole pool at random, and are few. */
static bool
limits_tables(const PmbPool *pool)
{
	return pool->storage->rel != NULL;
}

/* Count the page table that touching a page will take. */
void
pmb_pool_add_table(PmbPool *pool, uint32 page)
{
	int table = pmb_table_of(pool, page);

	Assert(!pmb_pool_has_table(pool, page));
	if (ntables >= MAX_TABLES && limits_tables(pool))
		drop_all_tables();
	pmb_bit_set(pool->segments[page / PMB_SEGMENT_PAGES].tables, table);
	ntables++;
}

/* pmb_pool_add_table, for a reader that can do without the mapping.  Returns false if it should. */
bool
pmb_pool_admit(PmbPool *pool, uint32 page)
{
	if (ntables >= READ_TABLES && limits_tables(pool))
	{
		if (++refusals < MAX_REFUSALS)
			return false;
		drop_all_tables();
	}
	pmb_pool_add_table(pool, page);
	return true;
}

/* Start reading pages that will soon be needed. */
void
pmb_pool_prefetch(PmbPool *pool, uint32 page, uint32 npages)
{
	while (npages > 0)
	{
		uint32 step = Min(Min(npages, PREFETCH_PAGES), PMB_SEGMENT_PAGES - page % PMB_SEGMENT_PAGES);
		char *start = pmb_pool_address(pool, page);
		Size before = (uintptr_t) start % getpagesize(); /* the kernel's pages may be larger than ours */

		(void) madvise(start - before, before + (Size) step * PMB_PAGE_SIZE, MADV_WILLNEED);
		page += step;
		npages -= step;
	}
}

/* Could the page be read without waiting for the disk? */
bool
pmb_pool_is_cached(PmbPool *pool, uint32 page)
{
	unsigned char resident = 0;

	if (PMB_INJECT_FAULT("uncached"))
		return false;

	/* The kernel's pages may be larger than ours. */
	return mincore((void *) TYPEALIGN_DOWN(getpagesize(), pmb_pool_address(pool, page)), 1, &resident) != 0 || (resident & 1);
}

/* Is nearly all of a sample of a pool's pages cached?  Each call looks at others. */
bool
pmb_pool_seems_cached(PmbPool *pool, uint32 npages)
{
	static uint32 turn;
	uint32 stride = Max(npages / MAX_SAMPLES, SAMPLE_SPACING);
	uint32 uncached = 0;

	/* What the pool has just grown by is not cached, but needs no read. */
	npages -= npages / 16;
	for (uint32 page = turn++ % stride; page < npages; page += stride)
		uncached += !pmb_pool_is_cached(pool, page);
	return uncached <= npages / stride / 32;
}
