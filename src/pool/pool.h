/*
 * pool.h
 *	  An index's mapped files, which hold its leaves and their directory.
 *
 * The pool is an array of 4 kB pages over the segments RELFILENODE_fsm.1, .2,
 * and so on.  Core drops, backs up and rewinds files of that name, but never
 * reads them.  Its checksum tools skip a block whose bytes 14 and 15 are zero,
 * so every page keeps those zero.  A temporary index's are RELFILENODE.1 and so on.
 */
#ifndef PMB_POOL_POOL_H
#define PMB_POOL_POOL_H

#include <sys/types.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/fd.h"

#include "base/ablation.h"
#include "base/bits.h"
#include "format/directory.h"
#include "pool/pmem.h"

#define PMB_SEGMENT_SIZE  ((Size) 1 << 30)
#define PMB_SEGMENT_PAGES ((uint32) (PMB_SEGMENT_SIZE / PMB_PAGE_SIZE))

/* More bad pages than this mean a device that is away, and may come back with all of them. */
#define PMB_MAX_GIVEN_UP 64

/* One page table maps 2 MB, where the kernel's pages have 4 kB.  Larger pages need fewer. */
#define PMB_TABLE_SHIFT	   21
#define PMB_SEGMENT_TABLES ((PMB_SEGMENT_SIZE >> PMB_TABLE_SHIFT) + 1)

typedef struct PmbSegment
{
	char *base;
	ino_t inode;
	File file;		/* for explicit I/O, or 0 */
	time_t touched; /* when this process last set its time */
	bool is_pmem;
	bool unsynced; /* named since the last pmb_pool_sync */

	bool counts_tables;									  /* if not, all bits of the next are set */
	uint8 tables[PMB_SEGMENT_TABLES / BITS_PER_BYTE + 1]; /* the page tables that this process may have filled */
} PmbSegment;

/* One process's view of a pool. */
typedef struct PmbPool
{
	const PmbStorage *storage;
	PmbSegment *segments;
	uint32 nsegments; /* that are mapped */
	uint32 reach;	  /* the pages that they have addresses for */
	char *window;	  /* the short mapping that a small pool began with, or NULL */

	int glimpses; /* pages that it has read before mapping any */

	bool explicit_io; /* stores go through system calls: see explicit.c */

	int wary;			 /* for so many more pages, it asks whether they are cached: see usage.c */
	uint32 found_cached; /* the page that it has just asked about, or 0 */

	/* See fault.c. */
	volatile bool insists; /* on the stores that it is making */
	uint32 given_up;	   /* pages that it has zeroed for that, or written anew */
	int64 unreadable_page; /* that raised the last error, or -1 if that was of another kind */
} PmbPool;

/* What a sync has covered, in the units in which each medium is written. */
typedef struct PmbWritten
{
	uint64 stores; /* lines, counted each time that they were named */
	uint64 lines;
	uint64 xplines;
	uint64 pages;
} PmbWritten;

/* segment.c */
extern char *pmb_segment_path(const PmbFileId *id, uint32 segment);
extern bool pmb_pool_exists(const PmbFileId *id);
extern uint32 pmb_pool_file_pages(const PmbStorage *storage);
extern uint32 pmb_pool_require(const PmbStorage *storage, uint32 npages);
extern void pmb_pool_extend(const PmbStorage *storage, uint32 from_page, uint32 to_page);
extern uint64 pmb_pool_disk_room(const PmbStorage *storage);
extern void pmb_pool_truncate(const PmbStorage *storage);
extern void pmb_pool_put_first_pages(const PmbStorage *storage, const char *pages, uint32 npages);
extern void pmb_segment_request_sync(const PmbStorage *storage, uint32 segment);
extern void pmb_segment_sync(const PmbStorage *storage, uint32 segment);

/* mapping.c */
extern bool pmb_copy_mapped(void *to, const void *from, Size len);
extern bool pmb_pool_glimpse(PmbPool *pool, uint32 page, char *bytes, bool *uncached);
extern void pmb_pool_map(PmbPool *pool, uint32 npages);
extern void pmb_pool_unmap(PmbPool *pool);
extern void pmb_pool_unmap_if_replaced(PmbPool *pool);
extern bool pmb_pool_admit(PmbPool *pool, uint32 page);
extern void pmb_pool_add_table(PmbPool *pool, uint32 page);
extern void pmb_pool_prefetch(PmbPool *pool, uint32 page, uint32 npages);
extern bool pmb_pool_is_cached(PmbPool *pool, uint32 page);
extern bool pmb_pool_seems_cached(PmbPool *pool, uint32 npages);

/* explicit.c */
extern bool pmb_pool_read(PmbPool *pool, uint32 page, char *bytes);
extern void pmb_pool_get(PmbPool *pool, uint32 page, char *bytes);
extern void pmb_pool_put(PmbPool *pool, uint32 page, Size offset, const void *data, Size len);

/* fault.c */
extern void pmb_pool_fault(PmbPool *pool, uint32 page);
extern bool pmb_pool_attempt(PmbPool *pool, void (*action)(void *arg), void *arg);
extern bool pmb_pool_is_readable(PmbPool *pool, uint32 page);
extern void pmb_pool_give_up(PmbPool *pool, uint32 page);
extern void pmb_pool_overwrite(PmbPool *pool, uint32 page, const char *bytes);

/* persist.c */
extern uint64 pmb_lines_of(Size offset, Size len);
extern void pmb_count_lines(PmbWritten *written, uint64 lines);
extern void pmb_persist_begin(void);
extern void pmb_pool_persist(PmbPool *pool, uint32 page, Size offset, Size len);
extern void pmb_pool_sync_page(PmbPool *pool, uint32 page);
extern PmbWritten pmb_pool_sync(PmbPool *pool);

/* The address of a page, which must be within the files, for a caller that will not touch it. */
static inline char *
pmb_pool_address(PmbPool *pool, uint32 page)
{
	Assert(CritSectionCount == 0);
	if (unlikely(page >= pool->reach))
		pmb_pool_map(pool, page + 1);
	return pool->segments[page / PMB_SEGMENT_PAGES].base +
		   (Size) (page % PMB_SEGMENT_PAGES) * PMB_PAGE_SIZE;
}

/* Which of its segment's page tables maps a page. */
static inline int
pmb_table_of(PmbPool *pool, uint32 page)
{
	uintptr_t address = (uintptr_t) pmb_pool_address(pool, page);

	return (int) ((address >> PMB_TABLE_SHIFT) - ((uintptr_t) pool->segments[page / PMB_SEGMENT_PAGES].base >> PMB_TABLE_SHIFT));
}

/* Can a page be touched without the cost of another page table? */
static inline bool
pmb_pool_has_table(PmbPool *pool, uint32 page)
{
	int table = pmb_table_of(pool, page);

	return pmb_bit_test(pool->segments[page / PMB_SEGMENT_PAGES].tables, table);
}

/*
 * The address of a page, which must be within the files.  Touching it raises an
 * error if the device fails, which a critical section would turn into a PANIC.
 */
static inline char *
pmb_pool_page(PmbPool *pool, uint32 page)
{
	if (unlikely(!pmb_pool_has_table(pool, page)))
		pmb_pool_add_table(pool, page);
	return pmb_pool_address(pool, page);
}

/* Every store to a pool goes through here. */
static inline void
pmb_pool_write(PmbPool *pool, uint32 page, Size offset, const void *data, Size len)
{
	Assert(offset + len <= PMB_PAGE_SIZE);
	if (unlikely(pool->explicit_io))
		pmb_pool_put(pool, page, offset, data, len);
	else
		memcpy(pmb_pool_page(pool, page) + offset, data, len);
	if (PMB_WITHOUT(PMB_DEFERRED_PERSIST) && pool->segments[0].is_pmem)
	{
		pmb_pmem_flush(pmb_pool_page(pool, page) + offset, len);
		pmb_pmem_drain();
	}
}

/* Have stores to a leaf's page succeed until pmb_pool_relent, even at the cost of the page if it cannot be read. */
static inline void
pmb_pool_insist(PmbPool *pool, uint32 page)
{
	pmb_pool_address(pool, page); /* mapping it is all that can fail otherwise */
	pool->insists = true;
	pg_compiler_barrier();
}

static inline void
pmb_pool_relent(PmbPool *pool)
{
	pg_compiler_barrier();
	pool->insists = false;
}

#endif /* PMB_POOL_POOL_H */
