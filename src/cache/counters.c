/*
 * counters.c
 *	  What pg_stat_pmbtree counts.
 *
 * What readers count would be a write to a shared line at every commit.  So each
 * process has a few tallies of its own in shared memory, and the view adds them up.
 * A tally goes to its tree's counters only when another tree needs its place.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "base/arena.h"
#include "base/compat.h"
#include "cache/counters.h"

/* A process can use so many trees, if they were loaded one after another, without writing a shared line. */
#define TALLIES 8

/* Only its process writes it.  A reader that races with a change of tree may be off by its counts. */
typedef struct Tally
{
	PmbCounters *shared;
	TimestampTz since;
	uint64 values[PMB_LOCAL_COUNTERS];
} pg_attribute_aligned(64) Tally;

typedef Tally Tallies[TALLIES];

static Tallies *tallies;
static int nprocesses;
static PmbLocalCounts *unreported;

/* Runs in the postmaster, at startup and again after a crash. */
void
pmb_counters_init(void)
{
	nprocesses = MaxBackends + NUM_AUXILIARY_PROCS;
	tallies = pmb_alloc_forever(nprocesses * sizeof(Tallies));
}

void
pmb_counters_reset(PmbCounters *counters)
{
	for (int i = 0; i < PMB_COUNTERS; i++)
		pg_atomic_write_u64(&counters->values[i], 0);
	counters->since = GetCurrentTimestamp();
}

/* Have the next pmb_report_counts add a process's counts to a tree's. */
void
pmb_list_counts(PmbLocalCounts *counts, PmbCounters *shared)
{
	Assert(counts->shared == NULL);
	counts->shared = shared;
	counts->since = shared->since;
	counts->next = unreported;
	unreported = counts;
}

/* This process's tally for a tree, after handing over any other counts that it has. */
static Tally *
claim_tally(PmbCounters *shared, TimestampTz since)
{
	Tally *tally = &tallies[MyProcNumber][shared->serial % TALLIES];
	Tally old = *tally;

	if (likely(old.shared == shared && old.since == since))
		return tally;
	*tally = (Tally){shared, since};
	for (int i = 0; old.shared != NULL && old.since == old.shared->since && i < PMB_LOCAL_COUNTERS; i++)
	{
		if (old.values[i] > 0)
			pg_atomic_fetch_add_u64(&old.shared->values[PMB_FIRST_LOCAL_COUNTER + i], old.values[i]);
	}
	return tally;
}

/* Let others see this process's counts.  It need not enter the trees, whose counters are reset with each load. */
void
pmb_report_counts(void)
{
	for (; unreported != NULL; unreported = unreported->next)
	{
		PmbLocalCounts *counts = unreported;

		if (counts->since == counts->shared->since)
		{
			Tally *tally = claim_tally(counts->shared, counts->since);

			for (int i = 0; i < PMB_LOCAL_COUNTERS; i++)
				tally->values[i] += counts->values[i];
		}
		memset(counts->values, 0, sizeof(counts->values));
		counts->shared = NULL;
	}
}

/* Add up a tree's counters and the tallies of all processes, including those that have ended. */
void
pmb_counters_read(PmbCounters *counters, uint64 values[PMB_COUNTERS])
{
	for (int i = 0; i < PMB_COUNTERS; i++)
		values[i] = pg_atomic_read_u64(&counters->values[i]);
	for (int process = 0; process < nprocesses; process++)
	{
		const volatile Tally *tally = &tallies[process][counters->serial % TALLIES];

		if (tally->shared != counters || tally->since != counters->since)
			continue;
		for (int i = 0; i < PMB_LOCAL_COUNTERS; i++)
			values[PMB_FIRST_LOCAL_COUNTER + i] += tally->values[i];
	}
}
