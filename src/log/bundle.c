/*
 * bundle.c
 *	  Filling and writing bundles.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "log/bundle.h"
#include "log/chunks.h"

StaticAssertDecl((PG_UINT16_MAX + 1) % PMB_LOG_PARTITIONS == 0, "a tag keeps its partition when it wraps around");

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

/* Append a log partition's bundle, and open the next.  An error changes nothing. */
void
pmb_bundle_write_locked(PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage)
{
	PmbAppend append = {.log = log, .partition = partition, .version = partition->version, .logged = true};

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	if (likely(partition->bundle_len == 0))
		return;
	pmb_chunks_add_encoded(&append, partition->bundle, partition->bundle_len);
	PMB_CRASH_POINT("change-before-bundle");
	pmb_chunks_lock(&append, storage);

	START_CRIT_SECTION();
	pmb_append_write(&append);
	partition->bundle_len = 0;
	pg_write_barrier();
	log->bundles[partition - log->partitions] += PMB_LOG_PARTITIONS;
	END_CRIT_SECTION();
	pmb_chunks_unlock(&append);
}

/* Put an append's one record in the bundle.  Returns false if it must open a page, or is too long. */
bool
pmb_bundle_add(PmbAppend *append, const PmbStorage *storage, const PmbRecord *record)
{
	PmbLogPartition *partition = append->partition;
	int len = PMB_RECORD_OVERHEAD + record->slot.len;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	Assert(record->type == PMB_RECORD_INSERT && partition->bundle != NULL);
	if (partition->version != append->version || partition->end + partition->bundle_len + len > BLCKSZ ||
		len > PMB_BUNDLE_SIZE / 2)
		return false;
	if (partition->bundle_len + len > PMB_BUNDLE_SIZE)
		pmb_bundle_write_locked(append->log, partition, storage);
	partition->bundle_len = pmb_record_encode(record, partition->bundle + partition->bundle_len) - partition->bundle;
	return true;
}

/* See that a bundle's records are in the WAL.  The caller holds no log partition. */
void
pmb_bundle_write(PmbLog *log, const PmbStorage *storage, PmbBundleTag tag)
{
	PmbLogPartition *partition = &log->partitions[tag % PMB_LOG_PARTITIONS];

	Assert(!LWLockHeldByMe(&partition->lock));
	if (!pmb_bundle_is_open(log, tag))
	{
		pg_memory_barrier();
		return;
	}
	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	if (pmb_bundle_is_open(log, tag))
		pmb_bundle_write_locked(log, partition, storage);
	LWLockRelease(&partition->lock);
}
