/*
 * append.c
 *	  Appending one change to the version log, as one WAL record.
 *
 * pmb_append_begin does all that can fail.  pmb_append_write runs in the
 * caller's critical section.  The partition stays locked until pmb_append_end,
 * and that is what makes an append "in flight".
 * An insert may go into a bundle instead: see bundle.h.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "base/numa.h"
#include "log/bundle.h"
#include "log/chunks.h"

/* The backends of one NUMA node share a range of partitions, whose lines stay there. */
PmbLogPartition *
pmb_log_choose_partition(PmbLog *log)
{
	uint32 npartitions = log->npartitions;
	uint32 each;

	if (likely(pmb_numa_nodes == 1))
		return &log->partitions[MyProcNumber & (npartitions - 1)];
	each = Max(npartitions / pmb_numa_nodes, 1);
	return &log->partitions[(pmb_numa_node() * each + (uint32) MyProcNumber % each) % npartitions];
}

/*
 * Give the records their version and sequence number, and lock the pages that
 * they will go to.  The caller holds the lock of the node that they change.
 * Returns false, with nothing held, if the log has too few free pages.
 * Otherwise nothing may fail from here on: a bundled record is in place already.
 */
bool
pmb_append_begin(PmbAppend *append, PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage,
				 PmbRecord *records, int nrecords, bool may_bundle)
{
	uint64 now;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	now = pg_atomic_fetch_add_u64(&log->clock, 1);
	*append = (PmbAppend){.log = log,
						  .partition = partition,
						  .version = now >> PMB_SEQUENCE_BITS,
						  .logged = pmb_needs_wal(storage)};
	for (int i = 0; i < nrecords; i++)
		records[i].sequence = now & ((1 << PMB_SEQUENCE_BITS) - 1);
	PMB_CRASH_POINT("change-in-flight");

	Assert(!may_bundle || (append->logged && nrecords == 1));
	if (may_bundle && pmb_bundle_add(append, storage, records))
		return true;
	pmb_bundle_write_locked(log, partition, storage);

	pmb_chunks_add_records(append, records, nrecords);
	if (likely(pmb_chunks_lock(append, storage)))
		return true;
	LWLockRelease(&partition->lock);
	return false;
}

/* Unlock what pmb_append_begin locked. */
void
pmb_append_end(PmbAppend *append)
{
	pmb_chunks_unlock(append);
	LWLockRelease(&append->partition->lock);
}

/* Wait for the appends in flight, and write the bundles.  What was sealed before is then complete. */
void
pmb_log_drain(PmbLog *log, const PmbStorage *storage)
{
	for (PmbLogPartition *partition = log->partitions; partition < log->partitions + PMB_LOG_PARTITIONS; partition++)
	{
		LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
		pmb_bundle_write_locked(log, partition, storage);
		LWLockRelease(&partition->lock);
	}
}
