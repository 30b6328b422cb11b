/*
 * counters.h
 *	  What pg_stat_pmbtree counts.
 */
#ifndef PMB_CACHE_COUNTERS_H
#define PMB_CACHE_COUNTERS_H

#include "datatype/timestamp.h"
#include "port/atomics.h"

typedef enum PmbCounter
{
	PMB_COUNT_FLUSHES,
	PMB_COUNT_LEAF_SPLITS,
	PMB_COUNT_LEAF_REWRITES,
	PMB_COUNT_LEAF_MERGES,
	PMB_COUNT_ADDING_SPLITS,
	PMB_COUNT_NORMAL_SPLITS,
	PMB_COUNT_REDUCING_SPLITS,
	PMB_COUNT_RETIRED_VERSIONS,
	PMB_COUNT_INSERTED_BYTES, /* these five, of retired versions */
	PMB_COUNT_LINE_STORES,
	PMB_COUNT_LINES_WRITTEN,
	PMB_COUNT_XPLINES_WRITTEN,
	PMB_COUNT_PAGES_WRITTEN,
	PMB_COUNT_LEAF_READS, /* each process collects the rest by itself first */
	PMB_COUNT_BUFFER_HITS,
	PMB_COUNT_SOLE_HITS,
	PMB_COUNT_MIRROR_HITS,
	PMB_COUNT_ORDER_HITS,
	PMB_COUNTERS
} PmbCounter;

#define PMB_FIRST_LOCAL_COUNTER PMB_COUNT_LEAF_READS
#define PMB_LOCAL_COUNTERS		(PMB_COUNTERS - PMB_FIRST_LOCAL_COUNTER)

typedef struct PmbCounters
{
	TimestampTz since;
	uint32 serial; /* of the load, which chooses among a process's tallies */
	pg_atomic_uint64 values[PMB_COUNTERS];
} PmbCounters;

/* What one process has counted and not yet added, since readers write no shared line. */
typedef struct PmbLocalCounts
{
	PmbCounters *shared; /* NULL if it has nothing */
	TimestampTz since;	 /* of those, which may be reset meanwhile */
	struct PmbLocalCounts *next;
	uint64 values[PMB_LOCAL_COUNTERS];
} PmbLocalCounts;

extern void pmb_counters_init(void);
extern void pmb_counters_reset(PmbCounters *counters);
extern void pmb_counters_read(PmbCounters *counters, uint64 values[PMB_COUNTERS]);
extern void pmb_list_counts(PmbLocalCounts *counts, PmbCounters *shared);
extern void pmb_report_counts(void);

#endif /* PMB_CACHE_COUNTERS_H */
