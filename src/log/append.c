/*
 * append.c
 *	  Appending one change to the version log, as one WAL record.
 *
 * pmb_append_begin does all that can fail.  pmb_append_write runs in the
 * caller's critical section.  The partition stays locked until pmb_append_end,
 * and that is what makes an append "in flight".
 *
 * An insert may instead go into its partition's bundle, which is appended as a
 * whole before anything else is.  cache/bundling.c says when that is safe.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/crashpoint.h"
#include "base/numa.h"
#include "log/log.h"

/* An image is not cut to leave less than this on a page. */
#define MIN_FRAGMENT 64

/* A small log has few partitions, since each holds pages of its own. */
#define PAGES_PER_PARTITION 16

StaticAssertDecl((PG_UINT16_MAX + 1) % PMB_LOG_PARTITIONS == 0, "a tag keeps its partition when it wraps around");

/* The bytes bound for one page. */
typedef struct PmbChunk
{
	Buffer buffer;
	bool fresh;
	int len;
	int room;
	PmbLogPageHeader header; /* of a fresh page */
	char data[PMB_LOG_PAGE_SPACE];
} PmbChunk;

/* Nothing that could append runs between the beginning and the end of one. */
static PmbChunk chunks[1 + PMB_MAX_FRESH_PAGES];

static PmbChunk *
add_chunk(PmbAppend *append, bool fresh, int room)
{
	PmbChunk *chunk = &chunks[append->nchunks++];

	if (append->nchunks > lengthof(chunks))
		elog(ERROR, "pmbtree change is too large for the log");
	chunk->fresh = fresh;
	chunk->len = 0;
	chunk->room = room;
	return chunk;
}

/* A chunk with room for len bytes: the last one, or one for a fresh page. */
static inline PmbChunk *
chunk_for(PmbAppend *append, int len)
{
	PmbLogPartition *partition = append->partition;

	if (append->nchunks > 0)
	{
		PmbChunk *last = &chunks[append->nchunks - 1];

		if (last->len + len <= last->room)
			return last;
	}
	else if (partition->version == append->version && partition->end + len <= BLCKSZ)
		return add_chunk(append, false, BLCKSZ - partition->end);
	return add_chunk(append, true, PMB_LOG_PAGE_SPACE);
}

static inline void
encode(PmbChunk *chunk, const PmbRecord *record)
{
	chunk->len = pmb_record_encode(record, chunk->data + chunk->len) - chunk->data;
}

/* Any part of an image is an image, so one can fill up a page. */
static void
encode_image(PmbAppend *append, PmbRecord rest)
{
	while (rest.slot.len > 0)
	{
		PmbChunk *chunk = chunk_for(append, PMB_RECORD_OVERHEAD + Min(rest.slot.len, MIN_FRAGMENT));
		PmbRecord fragment = rest;

		fragment.slot.len = Min(rest.slot.len, chunk->room - chunk->len - PMB_RECORD_OVERHEAD);
		encode(chunk, &fragment);
		rest.slot.item += fragment.slot.len;
		rest.slot.offset += fragment.slot.len;
		rest.slot.len -= fragment.slot.len;
	}
}

static inline Buffer
pin_open_page(const PmbStorage *storage, PmbLogPartition *partition, uint64 build_id)
{
	Buffer buffer = partition->buffer;

	if (likely(!BufferIsLocal(buffer) &&
			   ReadRecentBuffer(storage->id.locator, MAIN_FORKNUM, partition->block, buffer)))
		return buffer;

	/* The page may have been on disk since. */
	buffer = pmb_read_block(storage, partition->block);
	if (!BufferIsLocal(buffer) || buffer != partition->buffer)
		pmb_log_page_verify(storage, partition->block, build_id, BufferGetPage(buffer));
	partition->buffer = buffer;
	return buffer;
}

static bool
lock_pages(PmbAppend *append, const PmbStorage *storage)
{
	PmbLogPartition *partition = append->partition;
	int nfresh = append->nchunks - !chunks[0].fresh;
	int spare;

	if (nfresh > partition->nspares && !pmb_log_take_spares(append->log, partition, nfresh))
		return false;

	spare = partition->nspares;
	for (int i = 0; i < append->nchunks; i++)
	{
		if (chunks[i].fresh)
			chunks[i].buffer = pmb_read_block(storage, partition->spares[--spare]);
		else
			chunks[i].buffer = pin_open_page(storage, partition, append->log->build_id);
	}
	for (int i = 0; i < append->nchunks; i++)
		LockBuffer(chunks[i].buffer, BUFFER_LOCK_EXCLUSIVE);

	if (unlikely(!chunks[0].fresh && pmb_page_end(BufferGetPage(chunks[0].buffer)) != partition->end))
		pmb_corrupt(storage, "Log block %u has lost records.", partition->block);
	return true;
}

/* The backends of one NUMA node share a range of partitions, whose lines stay there. */
PmbLogPartition *
pmb_log_choose_partition(PmbLog *log)
{
	uint32 npartitions = pg_prevpower2_32(Min(log->version_pages / PAGES_PER_PARTITION, PMB_LOG_PARTITIONS));
	uint32 each;

	if (likely(pmb_numa_nodes == 1))
		return &log->partitions[MyProcNumber & (npartitions - 1)];
	each = Max(npartitions / pmb_numa_nodes, 1);
	return &log->partitions[(pmb_numa_node() * each + (uint32) MyProcNumber % each) % npartitions];
}

static void
release_pages(const PmbAppend *append)
{
	for (int i = 0; i < append->nchunks; i++)
		UnlockReleaseBuffer(chunks[i].buffer);
}

/* Append a locked partition's bundle, and open the next.  An error changes nothing. */
static void
write_bundle(PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage)
{
	PmbAppend append = {.log = log, .partition = partition, .version = partition->version, .logged = true};
	PmbChunk *chunk;

	if (likely(partition->bundle_len == 0))
		return;
	chunk = add_chunk(&append, false, partition->bundle_len);
	chunk->len = partition->bundle_len;
	memcpy(chunk->data, partition->bundle, chunk->len);
	PMB_CRASH_POINT("change-before-bundle");
	lock_pages(&append, storage);

	START_CRIT_SECTION();
	pmb_append_write(&append);
	partition->bundle_len = 0;
	pg_write_barrier();
	log->bundles[partition - log->partitions] += PMB_LOG_PARTITIONS;
	END_CRIT_SECTION();
	release_pages(&append);
}

/* Returns false if the record must open a page, or is too long for a bundle. */
static inline bool
add_to_bundle(PmbAppend *append, const PmbStorage *storage, const PmbRecord *record)
{
	PmbLogPartition *partition = append->partition;
	int len = PMB_RECORD_OVERHEAD + record->slot.len;

	if (partition->version != append->version || partition->end + partition->bundle_len + len > BLCKSZ ||
		len > PMB_BUNDLE_SIZE / 2)
		return false;
	if (partition->bundle_len + len > PMB_BUNDLE_SIZE)
		write_bundle(append->log, partition, storage);
	partition->bundle_len = pmb_record_encode(record, partition->bundle + partition->bundle_len) - partition->bundle;
	return true;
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
	if (may_bundle && add_to_bundle(append, storage, records))
		return true;
	write_bundle(log, partition, storage);

	for (const PmbRecord *record = records; record < records + nrecords; record++)
	{
		if (record->type == PMB_RECORD_IMAGE)
			encode_image(append, *record);
		else
			encode(chunk_for(append, PMB_RECORD_OVERHEAD + record->slot.len), record);
	}
	if (likely(lock_pages(append, storage)))
		return true;
	LWLockRelease(&partition->lock);
	return false;
}

static void
open_page(PmbAppend *append, PmbChunk *chunk)
{
	PmbLogPartition *partition = append->partition;

	partition->ordinal = partition->version == append->version ? partition->ordinal + 1 : 0;
	partition->version = append->version;
	partition->block = partition->spares[--partition->nspares];
	partition->buffer = chunk->buffer;

	chunk->header = (PmbLogPageHeader){.build_id = append->log->build_id,
									   .version = append->version,
									   .partition = partition - append->log->partitions,
									   .ordinal = partition->ordinal};
	pmb_log_page_init(BufferGetPage(chunk->buffer), &chunk->header);
}

static XLogRecPtr
write_wal(const PmbAppend *append)
{
	XLogRecPtr lsn;

	XLogBeginInsert();
	for (int i = 0; i < append->nchunks; i++)
	{
		PmbChunk *chunk = &chunks[i];

		/* A standby's loaded tree needs the records even beside a page image. */
		XLogRegisterBuffer(i, chunk->buffer,
						   REGBUF_STANDARD | REGBUF_KEEP_DATA | (chunk->fresh ? REGBUF_WILL_INIT : 0));
		if (chunk->fresh)
			XLogRegisterBufData(i, (char *) &chunk->header, sizeof(chunk->header));
		XLogRegisterBufData(i, chunk->data, chunk->len);
	}
	lsn = XLogInsert(PMB_RMGR_ID, PMB_WAL_APPEND);
	for (int i = 0; i < append->nchunks; i++)
		PageSetLSN(BufferGetPage(chunks[i].buffer), lsn);
	return lsn;
}

void
pmb_append_write(PmbAppend *append)
{
	XLogRecPtr lsn = InvalidXLogRecPtr;

	Assert(CritSectionCount > 0);
	if (append->nchunks == 0)
		return;
	for (PmbChunk *chunk = chunks; chunk < chunks + append->nchunks; chunk++)
	{
		Page page = BufferGetPage(chunk->buffer);

		if (chunk->fresh)
			open_page(append, chunk);
		pmb_log_page_append(page, chunk->data, chunk->len);
		append->partition->end = pmb_page_end(page);
		MarkBufferDirty(chunk->buffer);
	}
	if (append->logged)
		lsn = write_wal(append);

	for (PmbChunk *chunk = chunks; chunk < chunks + append->nchunks; chunk++)
	{
		if (chunk->fresh)
		{
			PmbLivePage live = {.version = append->version,
								.initialised = lsn,
								.opened = GetCurrentTimestamp(),
								.page = {BufferGetBlockNumber(chunk->buffer), chunk->header.partition}};

			append->wakes_worker |= pmb_log_note_opened(append->log, &live);
		}
	}
}

void
pmb_append_end(PmbAppend *append)
{
	release_pages(append);
	LWLockRelease(&append->partition->lock);
}

/* See that a bundle's records are in the WAL.  The caller holds no partition. */
void
pmb_log_write_bundle(PmbLog *log, const PmbStorage *storage, PmbBundleTag tag)
{
	PmbLogPartition *partition = &log->partitions[tag % PMB_LOG_PARTITIONS];

	if (!pmb_bundle_is_open(log, tag))
	{
		pg_memory_barrier();
		return;
	}
	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	if (pmb_bundle_is_open(log, tag))
		write_bundle(log, partition, storage);
	LWLockRelease(&partition->lock);
}

/* Wait for the appends in flight, and write the bundles.  What was sealed before is then complete. */
void
pmb_log_drain(PmbLog *log, const PmbStorage *storage)
{
	for (PmbLogPartition *partition = log->partitions; partition < log->partitions + PMB_LOG_PARTITIONS; partition++)
	{
		LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
		write_bundle(log, partition, storage);
		LWLockRelease(&partition->lock);
	}
}
