/*
 * arena.c
 *	  Shared memory, at the same address in every process.
 *
 * The postmaster reserves one region of address space, which costs nothing
 * until it is touched, so the limit can be raised without a restart.  A DSA
 * area manages it in place.  The area never makes a segment of its own: those
 * live in /dev/shm, which is tiny in containers, and move between processes.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/pg_shmem.h"
#include "utils/dsa.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/arena.h"
#include "base/compat.h"
#include "base/crashpoint.h"
#include "base/locks.h"
#include "base/settings.h"

#define CACHE_LINE 64

/* Allocations from this size on begin on a cache line. */
#define ALIGNED_SIZE 512

/* Room for the allocator's own overhead. */
#define REGION_SLACK ((Size) 64 * 1024 * 1024)

#define HUGE_PAGE ((Size) 2 * 1024 * 1024)

/* Since Linux 6.1, which may be newer than the C library. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define WARNING_INTERVAL_MS (5 * 60 * 1000)

/* Comes just before the memory that is handed out. */
typedef struct Chunk
{
	dlist_node link;
	uint64 size : 56;
	uint64 padding : 8; /* from the start of the DSA allocation */
} Chunk;

typedef struct Usage
{
	pg_atomic_uint64 bytes;
	pg_atomic_uint64 warned_at;

	/* Offsets in the region.  Both are hints, which a race may set back. */
	volatile Size highest;
	volatile Size collapsed;
	volatile bool is_wanted;
} Usage;

static char *mapping;
static char *region; /* the part of it from the first huge page on */
static Size region_size;
static dsa_area *area;
static Usage *usage;
static PmbReclaimer reclaim;

static Size
memory_limit(void)
{
	return (Size) pmb_max_memory_kb * 1024;
}

/* Under strict accounting the kernel charges for the whole reservation. */
static bool
overcommit_is_strict(void)
{
	FILE *file = AllocateFile("/proc/sys/vm/overcommit_memory", "r");
	bool strict = file != NULL && fgetc(file) == '2';

	if (file != NULL)
		FreeFile(file);
	return strict;
}

static bool
map_region(Size size)
{
	region_size = TYPEALIGN(REGION_SLACK, size + size / 4 + REGION_SLACK);
	mapping = mmap(NULL, region_size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED)
		return false;

	/* Huge pages need the address to be aligned as the offset is. */
	region = mmap((void *) TYPEALIGN(HUGE_PAGE, mapping), region_size, PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
	if (region == MAP_FAILED)
		munmap(mapping, region_size + HUGE_PAGE);
	return region != MAP_FAILED;
}

static void
reserve_region(void)
{
	Size ram = (Size) sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	Size most = Min(Max(ram, memory_limit()), (Size) 512 << 30);

	if ((overcommit_is_strict() || !map_region(most)) && !map_region(memory_limit()))
		ereport(FATAL,
				(errcode(ERRCODE_OUT_OF_MEMORY),
				 errmsg("could not reserve shared memory for pmbtree: %m"),
				 errhint("Lower \"pmbtree.max_memory\".")));

	/* Both are only advice.  A core dump would touch the whole reservation. */
	(void) madvise(region, region_size, MADV_HUGEPAGE);
	(void) madvise(region, region_size, MADV_DONTDUMP);
}

/*
 * release_chunk takes the dsa_pointer of an address to be its offset in the
 * region, which spares each chunk eight bytes.  Core does not promise that.
 */
static void
check_pointer_encoding(void)
{
	dsa_pointer pointer = dsa_allocate(area, HUGE_PAGE);

	if (dsa_get_address(area, pointer) != region + pointer)
		ereport(FATAL,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("this server's shared memory allocator is not one that pmbtree supports")));
	dsa_free(area, pointer);
}

/* Reserve the region.  Runs in the postmaster, at startup and again after a crash. */
void
pmb_region_init(PmbReclaimer reclaimer)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (area != NULL)
	{
		pfree(area);
		munmap(mapping, region_size + HUGE_PAGE);
	}
	reserve_region();
	area = dsa_create_in_place(region, region_size, pmb_tranche(PMB_LOCK_ARENA), NULL);
	dsa_pin(area);
	dsa_set_size_limit(area, region_size);
	MemoryContextSwitchTo(caller);
	check_pointer_encoding();

	usage = pmb_alloc_forever(sizeof(Usage));
	pg_atomic_init_u64(&usage->bytes, 0);
	pg_atomic_init_u64(&usage->warned_at, 0);
	usage->highest = (char *) usage - region;
	usage->collapsed = TYPEALIGN(HUGE_PAGE, usage->highest);
	reclaim = reclaimer;
}

void
pmb_require_preload(void)
{
	if (area == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("pmbtree must be loaded via \"shared_preload_libraries\""),
				 errhint("Add pmbtree to \"shared_preload_libraries\" and restart the server.")));
}

Size
pmb_region_used(void)
{
	return pg_atomic_read_u64(&usage->bytes);
}

/* Is more than so many sixteenths of the limit in use? */
bool
pmb_region_exceeds(int sixteenths)
{
	return pmb_region_used() > memory_limit() / 16 * sixteenths;
}

/* May memory go to what only speeds things up?  A refusal is noted, so that idle nodes make way. */
bool
pmb_region_has_spare(void)
{
	if (likely(!pmb_region_exceeds(PMB_SPARE_LIMIT)))
		return true;
	if (!usage->is_wanted)
		usage->is_wanted = true;
	return false;
}

/* Has spare memory been refused since the last call? */
bool
pmb_region_is_wanted(void)
{
	bool was_wanted = usage->is_wanted;

	usage->is_wanted = false;
	return was_wanted;
}

/*
 * Ask for huge pages under what has been allocated, and under so many bytes
 * that are about to be.  That spares searches their TLB misses, and each new
 * process its faults.  By default Linux gives shared memory none unasked.
 */
void
pmb_region_use_huge_pages(Size expected)
{
	Size wanted = Min(pmb_region_used() + expected, memory_limit());
	Size end = Min(Max(usage->highest, (char *) usage - region + wanted), region_size);

	for (Size at = usage->collapsed; huge_pages != HUGE_PAGES_OFF && at + HUGE_PAGE <= end; at += HUGE_PAGE)
	{
		CHECK_FOR_INTERRUPTS();
		usage->collapsed = at + HUGE_PAGE;

		/* The kernel collapses only a range that has a page already. */
		(void) *(volatile char *) (region + at);
		(void) madvise(region + at, HUGE_PAGE, MADV_COLLAPSE);
	}
}

/* Zeroed, aligned memory that is never freed and does not count as used. */
void *
pmb_alloc_forever(Size size)
{
	dsa_pointer pointer = dsa_allocate0(area, size + CACHE_LINE);

	return (void *) TYPEALIGN(CACHE_LINE, dsa_get_address(area, pointer));
}

/* Make a hash table in the region, from the postmaster.  Its keys have no padding. */
dshash_table *
pmb_region_hash_table(Size key_size, Size entry_size)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	dshash_parameters parameters = {.key_size = key_size,
									.entry_size = entry_size,
									.compare_function = dshash_memcmp,
									.hash_function = dshash_memhash,
									.tranche_id = pmb_tranche(PMB_LOCK_REGISTRY),
									PMB_DSHASH_COPIES_BYTES};
	dshash_table *table = dshash_create(area, &parameters, NULL);

	MemoryContextSwitchTo(caller);
	return table;
}

/* Count memory from pmb_alloc_forever as used, or no longer. */
void
pmb_region_charge(int64 bytes)
{
	pg_atomic_fetch_add_u64(&usage->bytes, bytes);
}

/* Say now and then that the limit has been reached. */
static void
report_limit(void)
{
	uint64 now = GetCurrentTimestamp();
	uint64 last = pg_atomic_read_u64(&usage->warned_at);

	if (TimestampDifferenceExceeds(last, now, WARNING_INTERVAL_MS) &&
		pg_atomic_compare_exchange_u64(&usage->warned_at, &last, now))
		ereport(LOG,
				(errmsg("pmbtree is using %zu kB of the %d kB of shared memory that it may use",
						pmb_region_used() / 1024, pmb_max_memory_kb),
				 errdetail("The coldest nodes are moved to files, and read again when they are needed."),
				 errhint("Consider increasing \"pmbtree.max_memory\".")));
}

/* Reclaim memory until so much more is within the limit.  Returns false if too little can go. */
bool
pmb_region_make_room(Size size)
{
	if (likely(pmb_region_used() + size <= memory_limit()))
		return true;
	report_limit();
	while (pmb_region_used() + size > memory_limit())
	{
		if (!reclaim())
			return false;
	}
	return true;
}

/* Chunks that begin on a page of the system can give their pages back. */
static void
release_chunk(Chunk *chunk, bool to_system)
{
	char *start = (char *) chunk - chunk->padding;
	Size size = chunk->size;

	pg_atomic_sub_fetch_u64(&usage->bytes, size);
	if (to_system && (uintptr_t) start % getpagesize() == 0)
		(void) madvise(start, TYPEALIGN_DOWN(getpagesize(), size), MADV_REMOVE);
	dsa_free(area, start - region);
}

void
pmb_arena_init(PmbArena *arena)
{
	SpinLockInit(&arena->mutex);
	dlist_init(&arena->chunks);
	arena->bytes = 0;
}

/* Nobody else may be using the arena. */
void
pmb_arena_reset(PmbArena *arena)
{
	while (!dlist_is_empty(&arena->chunks))
		release_chunk(dlist_container(Chunk, link, dlist_pop_head_node(&arena->chunks)), false);
	arena->bytes = 0;
}

/* Memory regardless of the limit, not zeroed.  Returns NULL if the region is full. */
static void *
take_chunk(PmbArena *arena, Size size)
{
	Size alignment = size >= ALIGNED_SIZE ? CACHE_LINE : MAXIMUM_ALIGNOF;
	Size total = MAXALIGN(size) + sizeof(Chunk) + alignment - MAXIMUM_ALIGNOF;
	dsa_pointer pointer = InvalidDsaPointer;
	Chunk *chunk;

	if (!PMB_INJECT_FAULT("alloc"))
		pointer = dsa_allocate_extended(area, total, DSA_ALLOC_HUGE | DSA_ALLOC_NO_OOM);
	if (!DsaPointerIsValid(pointer))
		return NULL;
	pg_atomic_fetch_add_u64(&usage->bytes, total);
	if (pointer + total > usage->highest)
		usage->highest = pointer + total;

	chunk = (Chunk *) TYPEALIGN(alignment, region + pointer + sizeof(Chunk)) - 1;
	chunk->size = total;
	chunk->padding = (char *) chunk - (region + pointer);

	SpinLockAcquire(&arena->mutex);
	dlist_push_head(&arena->chunks, &chunk->link);
	arena->bytes += total;
	SpinLockRelease(&arena->mutex);
	return chunk + 1;
}

/* Zeroed memory that the caller can do without, or NULL.  Nothing is reclaimed for it. */
void *
pmb_alloc_spare(PmbArena *arena, Size size)
{
	void *pointer = pmb_region_has_spare() ? take_chunk(arena, size) : NULL;

	return pointer != NULL ? memset(pointer, 0, size) : NULL;
}

/*
 * Memory that is needed, not zeroed.  If too little can be reclaimed, because it
 * is locked or the disk is full, the limit gives way rather than the statement.
 */
void *
pmb_alloc_raw(PmbArena *arena, Size size)
{
	void *pointer;

	pmb_region_make_room(size + sizeof(Chunk) + CACHE_LINE);
	pointer = take_chunk(arena, size);
	if (pointer == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OUT_OF_MEMORY),
				 errmsg("out of shared memory for pmbtree indexes"),
				 errdetail("The indexes in use hold %zu kB, and %zu more bytes were needed.",
						   pmb_region_used() / 1024, size),
				 errhint("Increase \"pmbtree.max_memory\" and restart the server.")));
	return pointer;
}

void *
pmb_alloc(PmbArena *arena, Size size)
{
	return memset(pmb_alloc_raw(arena, size), 0, size);
}

static Chunk *
unlink_chunk(PmbArena *arena, void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	SpinLockAcquire(&arena->mutex);
	dlist_delete(&chunk->link);
	arena->bytes -= chunk->size;
	SpinLockRelease(&arena->mutex);
	return chunk;
}

void
pmb_free(PmbArena *arena, void *pointer)
{
	release_chunk(unlink_chunk(arena, pointer), false);
}

/* pmb_free, for a large allocation whose memory is of more use to the page cache than to a later one. */
void
pmb_free_to_system(PmbArena *arena, void *pointer)
{
	release_chunk(unlink_chunk(arena, pointer), true);
}
