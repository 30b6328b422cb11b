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
#include "log/bundle.h"
#include "log/chunks.h"

/* The turn of the next change in a locked partition, to a node whose last change had another. */
static inline PmbLogTurn
take_turn(PmbLog *log, PmbLogPartition *partition, const PmbLogTurn *after)
{
	PmbLogTurn turn = {pmb_log_open_version(log), 0, partition->number};

	Assert(after->version <= turn.version);
	if (partition->version == turn.version)
		turn.sequence = partition->sequence;
	if (after->version == turn.version)
		turn.sequence = Max(turn.sequence, after->sequence + (after->partition != turn.partition));
	partition->sequence = turn.sequence;
	return turn;
}

/*
 * Give the records their turn, and lock the pages that they will go to.  The caller
 * holds the lock of the node that they change, and passes the turn of its last change.
 * Returns false, with nothing held, if the log has too few free pages.
 * Otherwise nothing may fail from here on: a bundled record is in place already.
 */
bool
pmb_append_begin(PmbAppend *append, PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage,
				 PmbRecord *records, int nrecords, const PmbLogTurn *after, bool may_bundle)
{
	bool sealed;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	sealed = unlikely(log->is_tight) && !pmb_partition_has_room(partition, records->slot.len) &&
			 pmb_log_seal_if_half_full(log, partition->version);
	*append = (PmbAppend){.log = log,
						  .partition = partition,
						  .turn = take_turn(log, partition, after),
						  .logged = pmb_needs_wal(storage),
						  .wakes_worker = sealed};
	for (int i = 0; i < nrecords; i++)
		records[i].sequence = append->turn.sequence;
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
	/* A partition that is added too late to be counted here must see the seal. */
	pg_memory_barrier();
	for (int i = 0; i < pmb_log_partitions(log); i++)
	{
		PmbLogPartition *partition = pmb_log_partition(log, i);

		LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
		pmb_bundle_write_locked(log, partition, storage);
		LWLockRelease(&partition->lock);
	}
}
