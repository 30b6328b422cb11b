/*
 * partitions.c
 *	  Making the partitions of a log, and choosing a backend's.
 */
#include "postgres.h"

#include "base/numa.h"
#include "log/log.h"

static void
init_partitions(PmbLogPartition *partitions, int first, int end)
{
	for (int number = first; number < end; number++)
	{
		PmbLogPartition *partition = &partitions[number - first];

		*partition = (PmbLogPartition){.number = number, .tag = PMB_LOG_PARTITIONS + number}; /* new nodes have tag 0 */
		LWLockInitialize(&partition->lock, pmb_tranche(PMB_LOCK_LOG_PARTITION));
	}
}

/* Set up the partitions that every log has. */
void
pmb_log_init_partitions(PmbLog *log)
{
	init_partitions(log->few, 0, PMB_FEW_PARTITIONS);
	log->more = NULL;
}

/* Give a log the rest of its partitions, unless another process does so first. */
void
pmb_log_add_partitions(PmbLog *log, PmbArena *arena)
{
	PmbLogPartition *more = pmb_alloc_raw(arena, (PMB_LOG_PARTITIONS - PMB_FEW_PARTITIONS) * sizeof(PmbLogPartition));

	init_partitions(more, PMB_FEW_PARTITIONS, PMB_LOG_PARTITIONS);
	pg_write_barrier(); /* others follow the pointer without the lock */
	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	if (log->more == NULL)
		log->more = more;
	LWLockRelease(&log->lock);
	if (log->more != more)
		pmb_free(arena, more);
}

/* The backends of one NUMA node share a range of partitions, whose lines stay there. */
static inline uint32
choose_number(uint32 npartitions)
{
	uint32 each;

	if (likely(pmb_numa_nodes == 1))
		return MyProcNumber & (npartitions - 1);
	each = Max(npartitions / pmb_numa_nodes, 1);
	return (pmb_numa_node() * each + (uint32) MyProcNumber % each) % npartitions;
}

/* The partition that this process appends to now.  The caller holds none. */
PmbLogPartition *
pmb_log_choose_partition(PmbLog *log, PmbArena *arena)
{
	uint32 number = choose_number(log->npartitions);

	if (unlikely(number >= pmb_log_partitions(log)))
		pmb_log_add_partitions(log, arena);
	return pmb_log_partition(log, number);
}
