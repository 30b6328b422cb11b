/*
 * bundle.c
 *	  Filling and writing bundles.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"

#include "base/crashpoint.h"
#include "log/bundle.h"
#include "log/chunks.h"

StaticAssertDecl((PG_UINT16_MAX + 1) % PMB_LOG_PARTITIONS == 0, "a tag keeps its partition when it wraps around");
StaticAssertDecl(PMB_BUNDLES_AT_ONCE <= XLR_NORMAL_MAX_BLOCK_ID + 1, "a WAL record has room for the blocks");

/* Give an unlocked log partition the memory for its bundles, which most small indexes never need. */
void
pmb_bundle_reserve(PmbLogPartition *partition, PmbArena *arena)
{
	char *bundle;

	if (likely(partition->bundle != NULL))
		return;
	bundle = pmb_alloc_raw(arena, PMB_BUNDLE_SIZE);
	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	if (partition->bundle == NULL)
		partition->bundle = bundle;
	LWLockRelease(&partition->lock);
	if (partition->bundle != bundle)
		pmb_free(arena, bundle);
}

static inline PmbLogPartition *
partition_of(const PmbBundle *bundle)
{
	return pmb_log_partition(bundle->log, bundle->tag % PMB_LOG_PARTITIONS);
}

/* Append bundles of locked log partitions as one WAL record, and open the next ones.  An error changes nothing. */
static void
append_bundles(const PmbBundle *bundles, int n)
{
	Buffer buffers[PMB_BUNDLES_AT_ONCE];
	XLogRecPtr lsn;

	PMB_CRASH_POINT("change-before-bundle");
	for (int i = 0; i < n; i++)
		buffers[i] = pmb_chunks_lock_open_page(bundles[i].log, partition_of(&bundles[i]), bundles[i].storage);

	START_CRIT_SECTION();
	XLogBeginInsert();
	for (int i = 0; i < n; i++)
	{
		PmbLogPartition *partition = partition_of(&bundles[i]);

		Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE) && partition->bundle_len > 0);
		pmb_log_page_append(BufferGetPage(buffers[i]), partition->bundle, partition->bundle_len);
		MarkBufferDirty(buffers[i]);
		XLogRegisterBuffer(i, buffers[i], REGBUF_STANDARD | REGBUF_KEEP_DATA);
		XLogRegisterBufData(i, partition->bundle, partition->bundle_len);
	}
	lsn = XLogInsert(PMB_RMGR_ID, n > 1 ? PMB_WAL_BUNDLES : PMB_WAL_APPEND);
	for (int i = 0; i < n; i++)
	{
		PmbLogPartition *partition = partition_of(&bundles[i]);

		PageSetLSN(BufferGetPage(buffers[i]), lsn);
		partition->end += partition->bundle_len;
		partition->bundle_len = 0;
		pg_write_barrier();
		partition->tag += PMB_LOG_PARTITIONS;
	}
	END_CRIT_SECTION();
	for (int i = 0; i < n; i++)
		UnlockReleaseBuffer(buffers[i]);
}

/* Append a log partition's bundle, if it has records.  An error changes nothing. */
void
pmb_bundle_write_locked(PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage)
{
	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	if (unlikely(partition->bundle_len > 0))
		append_bundles(&(PmbBundle){log, storage, partition->tag}, 1);
}

/* Put an append's one record in the bundle.  Returns false if it must open a page, or is too long. */
bool
pmb_bundle_add(PmbAppend *append, const PmbStorage *storage, const PmbRecord *record)
{
	PmbLogPartition *partition = append->partition;
	int len = PMB_RECORD_OVERHEAD + record->slot.len;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	Assert(record->type == PMB_RECORD_INSERT && partition->bundle != NULL);
	if (partition->version != append->turn.version || !pmb_partition_has_room(partition, record->slot.len) ||
		len > PMB_BUNDLE_SIZE / 2)
		return false;
	if (partition->bundle_len + len > PMB_BUNDLE_SIZE)
		pmb_bundle_write_locked(append->log, partition, storage);
	partition->bundle_len = pmb_record_encode(record, partition->bundle + partition->bundle_len) - partition->bundle;
	return true;
}

static int
compare_logs(const void *a, const void *b)
{
	uintptr_t left = (uintptr_t) ((const PmbBundle *) a)->log;
	uintptr_t right = (uintptr_t) ((const PmbBundle *) b)->log;

	return (left > right) - (left < right);
}

/*
 * See that the records of bundles, each of another log, are in the WAL.  The
 * caller holds no log partition.  Logs are locked in the order of their
 * addresses, which are the same in every process.  The array is overwritten.
 */
void
pmb_bundles_write(PmbBundle *bundles, int n)
{
	int nlocked = 0;

	Assert(n <= PMB_BUNDLES_AT_ONCE);
	if (n > 1)
		qsort(bundles, n, sizeof(PmbBundle), compare_logs);
	for (const PmbBundle *bundle = bundles; bundle < bundles + n; bundle++)
	{
		PmbLogPartition *partition = partition_of(bundle);

		Assert(!LWLockHeldByMe(&partition->lock));
		if (!pmb_bundle_is_open(bundle->log, bundle->tag))
			continue;
		LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
		if (pmb_bundle_is_open(bundle->log, bundle->tag) && partition->bundle_len > 0)
			bundles[nlocked++] = *bundle;
		else
			LWLockRelease(&partition->lock);
	}

	/* Without any, what the caller logs next must still follow what another process has written. */
	if (nlocked > 0)
		append_bundles(bundles, nlocked);
	else
		pg_memory_barrier();
	while (nlocked > 0)
		LWLockRelease(&partition_of(&bundles[--nlocked])->lock);
}

/* pmb_bundles_write, for one. */
void
pmb_bundle_write(PmbLog *log, const PmbStorage *storage, PmbBundleTag tag)
{
	pmb_bundles_write(&(PmbBundle){log, storage, tag}, 1);
}

/* Does any bundle have records?  No process may be using the log. */
bool
pmb_bundles_pending(PmbLog *log)
{
	for (int i = 0; i < pmb_log_partitions(log); i++)
	{
		if (pmb_log_partition(log, i)->bundle_len > 0)
			return true;
	}
	return false;
}
