/*
 * radix.c
 *	  An external sort of records of one width that memcmp orders.
 *
 * tuplesort spends 50 bytes and some 23 comparisons on each such record.  This
 * spends the record's own bytes, and a few passes that compare nothing.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#include "base/vector.h"
#include "build/radix.h"
#include "key/key.h"

#define MAX_WIDTH 128

/* Up to so many records, comparing all pairs costs less than a pass over 256 buckets. */
#define SMALL_SORT 128

/* What each run takes during the merge: its tape's buffer, and ours. */
#define RUN_BUFFER ((Size) BLCKSZ)
#define RUN_MEMORY (2 * RUN_BUFFER)

/* Sorted records, in memory from next to end, and maybe more on tape. */
typedef struct Run
{
	const char *next;
	const char *end;
	LogicalTape *tape;
	char *buffer;
} Run;

struct PmbRadixSort
{
	int width;
	Size count;
	Size capacity;
	char *records;
	LogicalTapeSet *tapes;
	List *runs;
	binaryheap *heap;
	Run *current; /* whose record was returned last */
};

PmbRadixSort *
pmb_radix_begin(int width, uint64 most_records, int memory_kb)
{
	Size memory = (Size) memory_kb * 1024;
	Size capacity = Min(memory / width, Max(most_records, 1));
	PmbRadixSort *sort;

	if (width > MAX_WIDTH || most_records / capacity > memory / RUN_MEMORY)
		return NULL;
	sort = palloc0(sizeof(PmbRadixSort));
	sort->width = width;
	sort->capacity = capacity;
	sort->records = palloc_extended(capacity * width + PMB_KEY_SLACK, MCXT_ALLOC_HUGE);
	return sort;
}

/* Two overlapping moves, where a call to memcpy would cost more than the copy. */
static pg_attribute_always_inline void
move_record(char *to, const char *from, int width)
{
	if (width <= 16)
	{
		memcpy(to, from, 8);
		memcpy(to + width - 8, from + width - 8, 8);
	}
	else if (width <= 32)
	{
		memcpy(to, from, 16);
		memcpy(to + width - 16, from + width - 16, 16);
	}
	else
		memcpy(to, from, width);
}

/* They are never equal. */
static pg_attribute_always_inline bool
precedes(const char *a, const char *b, int width)
{
	for (int at = 0;; at = Min(at + 8, width - 8))
	{
		uint64 left = pmb_get_big_endian(a + at);
		uint64 right = pmb_get_big_endian(b + at);

		if (left != right || at == width - 8)
			return left < right;
	}
}

/* Place each of a few records by counting those before it, in eight bytes at a time.  No branch depends on their order. */
static void
sort_few(char *records, int n, int depth, int width)
{
	static char sorted[SMALL_SORT * MAX_WIDTH];
	int at = Min(depth, width - 8);
	uint64 heads[SMALL_SORT + PMB_HEAD_STRIDE];
	uint8 below[SMALL_SORT];
	uint8 equals[SMALL_SORT] = {0}; /* by the place of the first */

	for (int i = 0; i < n; i++)
		heads[i] = pmb_get_big_endian(records + i * width + at);
	for (int i = 0; i < PMB_HEAD_STRIDE; i++)
		heads[n + i] = PG_UINT64_MAX;
	for (int i = 0; i < n; i++)
		below[i] = pmb_count_below(heads, n, heads[i]);
	for (int i = 0; i < n; i++)
		move_record(sorted + (below[i] + equals[below[i]]++) * width, records + i * width, width);
	memcpy(records, sorted, (Size) n * width);

	for (int i = 0; i < n && at + 8 < width; i++)
	{
		if (equals[i] > 1)
			sort_few(records + i * width, equals[i], at + 8, width);
	}
}

/*
 * Bring each record to the bucket of its byte at the depth.  Every swap places
 * one.  Sweeping, rather than following a cycle, lets their cache misses overlap.
 */
static void
distribute(char *records, const Size *counts, int depth, int width)
{
	char *next[256];
	char *end[256];
	char held[MAX_WIDTH];
	bool done;

	for (int byte = 0; byte < 256; byte++)
	{
		next[byte] = byte == 0 ? records : end[byte - 1];
		end[byte] = next[byte] + counts[byte] * width;
	}
	do
	{
		done = true;
		for (int byte = 0; byte < 256; byte++)
		{
			for (char *record = next[byte]; record < end[byte]; record += width)
			{
				char *home = next[(uint8) record[depth]];

				next[(uint8) record[depth]] += width;
				move_record(held, record, width);
				if (home != record)
					move_record(record, home, width);
				move_record(home, held, width);
			}
			done &= next[byte] == end[byte];
		}
	} while (!done);
}

/* The first byte from a depth on in which the records do not all agree. */
static int
first_difference(const char *records, Size n, int depth, int width)
{
	int shared = width - depth;

	for (Size i = 1; i < n && shared > 0; i++)
	{
		if (memcmp(records + depth, records + i * width + depth, shared) != 0)
			shared = pmb_common_prefix(records + depth, records + i * width + depth, shared);
	}
	return depth + shared;
}

static void
radix_sort(char *records, Size n, int depth, int width)
{
	Size counts[256];

	if (n <= SMALL_SORT)
	{
		sort_few(records, (int) n, depth, width);
		return;
	}
	CHECK_FOR_INTERRUPTS();

	depth = first_difference(records, n, depth, width);
	if (depth == width)
		return;
	memset(counts, 0, sizeof(counts));
	for (Size i = 0; i < n; i++)
		counts[(uint8) records[i * width + depth]]++;

	distribute(records, counts, depth, width);
	for (int byte = 0; byte < 256; records += counts[byte++] * width)
	{
		if (counts[byte] > 1)
			radix_sort(records, counts[byte], depth + 1, width);
	}
}

static void
sort_memory(PmbRadixSort *sort)
{
	int width = sort->width;
	Size i = 1;

	while (i < sort->count && precedes(sort->records + (i - 1) * width, sort->records + i * width, width))
		i++;
	if (i < sort->count)
		radix_sort(sort->records, sort->count, 0, width);
}

static void
spill(PmbRadixSort *sort)
{
	Run *run = palloc0(sizeof(Run));

	if (sort->tapes == NULL)
	{
		PrepareTempTablespaces();
		sort->tapes = LogicalTapeSetCreate(false, NULL, -1);
	}
	sort_memory(sort);
	run->tape = LogicalTapeCreate(sort->tapes);
	LogicalTapeWrite(run->tape, sort->records, sort->count * sort->width);
	LogicalTapeRewindForRead(run->tape, RUN_BUFFER);
	sort->runs = lappend(sort->runs, run);
	sort->count = 0;
}

/* Room for the next record, which is at least 8 bytes wide. */
char *
pmb_radix_append(PmbRadixSort *sort)
{
	if (unlikely(sort->count == sort->capacity))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(sort));

		spill(sort);
		MemoryContextSwitchTo(caller);
	}
	return sort->records + sort->count++ * sort->width;
}

static bool
refill(const PmbRadixSort *sort, Run *run)
{
	if (run->tape == NULL)
		return false;
	if (run->buffer == NULL)
		run->buffer = palloc(RUN_BUFFER + PMB_KEY_SLACK);
	run->next = run->buffer;
	run->end = run->buffer + LogicalTapeRead(run->tape, run->buffer, RUN_BUFFER / sort->width * sort->width);
	return run->next < run->end;
}

/* The heap puts the greatest first. */
static int
compare_runs(Datum a, Datum b, void *arg)
{
	const PmbRadixSort *sort = arg;

	return precedes(((Run *) DatumGetPointer(a))->next, ((Run *) DatumGetPointer(b))->next, sort->width) ? 1 : -1;
}

void
pmb_radix_finish(PmbRadixSort *sort)
{
	ListCell *lc;

	/* The last run stays in memory, unless the merge needs that for its buffers. */
	if (list_length(sort->runs) * RUN_MEMORY > sort->capacity * sort->width / 8)
	{
		spill(sort);
		sort->records = repalloc(sort->records, PMB_KEY_SLACK);
	}
	else
	{
		Run *run = palloc0(sizeof(Run));

		sort_memory(sort);
		run->next = sort->records;
		run->end = sort->records + sort->count * sort->width;
		sort->runs = lappend(sort->runs, run);
	}

	sort->heap = binaryheap_allocate(list_length(sort->runs), compare_runs, sort);
	foreach(lc, sort->runs)
	{
		Run *run = lfirst(lc);

		if (run->next < run->end || refill(sort, run))
			binaryheap_add(sort->heap, PointerGetDatum(run));
	}
}

/* The next record, which is valid until the next call, or NULL. */
const char *
pmb_radix_next(PmbRadixSort *sort)
{
	Run *run = sort->current;

	if (run != NULL)
	{
		run->next += sort->width;
		if (run->next < run->end || refill(sort, run))
			binaryheap_replace_first(sort->heap, PointerGetDatum(run));
		else
			binaryheap_remove_first(sort->heap);
	}
	sort->current = binaryheap_empty(sort->heap) ? NULL : (Run *) DatumGetPointer(binaryheap_first(sort->heap));
	return sort->current != NULL ? sort->current->next : NULL;
}

/* Removes the temporary file.  The memory goes with the caller's context. */
void
pmb_radix_end(PmbRadixSort *sort)
{
	if (sort->tapes != NULL)
		LogicalTapeSetClose(sort->tapes);
}
