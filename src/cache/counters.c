/*
 * counters.c
 *	  What pg_stat_pmbtree counts.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "cache/counters.h"

static PmbLocalCounts *unreported;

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

/* Add this process's counts.  It need not enter the trees, whose counters are reset with each load. */
void
pmb_report_counts(void)
{
	for (; unreported != NULL; unreported = unreported->next)
	{
		PmbLocalCounts *counts = unreported;

		for (int i = 0; i < lengthof(counts->values); i++)
		{
			if (counts->values[i] > 0 && counts->since == counts->shared->since)
				pg_atomic_fetch_add_u64(&counts->shared->values[PMB_FIRST_LOCAL_COUNTER + i], counts->values[i]);
			counts->values[i] = 0;
		}
		counts->shared = NULL;
	}
}
