/*
 * chunks.c
 *	  Getting an append's bytes onto the pages of a log partition, as one WAL record.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "log/chunks.h"

/* An image is not cut to leave less than this on a page. */
#define MIN_FRAGMENT 64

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
	else if (partition->version == append->turn.version && partition->end + len <= BLCKSZ)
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

/* Lay out the records of an append over the open page and as many fresh ones as they need. */
void
pmb_chunks_add_records(PmbAppend *append, const PmbRecord *records, int nrecords)
{
	for (const PmbRecord *record = records; record < records + nrecords; record++)
	{
		if (record->type == PMB_RECORD_IMAGE)
			encode_image(append, *record);
		else
			encode(chunk_for(append, PMB_RECORD_OVERHEAD + record->slot.len), record);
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

/* A free page is not read, which the device might refuse.  Should the append fail, it must still look free to a load. */
static Buffer
pin_free_page(const PmbStorage *storage, BlockNumber block, uint64 build_id)
{
	Buffer buffer = pmb_lock_unread_block(storage, block);

	if (PageIsNew(BufferGetPage(buffer)))
		pmb_log_page_init(BufferGetPage(buffer), &(PmbLogPageHeader){.build_id = build_id});
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return buffer;
}

static inline void
check_open_page(const PmbStorage *storage, const PmbLogPartition *partition, Buffer buffer)
{
	if (unlikely(pmb_page_end(BufferGetPage(buffer)) != partition->end))
		pmb_corrupt(storage, "Log block %u has lost records.", partition->block);
}

/* Pin and lock the page that a locked log partition is filling. */
Buffer
pmb_chunks_lock_open_page(const PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage)
{
	Buffer buffer = pin_open_page(storage, partition, log->build_id);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	check_open_page(storage, partition, buffer);
	return buffer;
}

/* Pin and lock the pages of an append.  Returns false, holding none, if too few are free. */
bool
pmb_chunks_lock(PmbAppend *append, const PmbStorage *storage)
{
	PmbLogPartition *partition = append->partition;
	int nfresh = append->nchunks - !chunks[0].fresh;
	int spare;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	if (nfresh > partition->nspares && !pmb_log_take_spares(append->log, partition, nfresh))
		return false;

	spare = partition->nspares;
	for (int i = 0; i < append->nchunks; i++)
	{
		if (chunks[i].fresh)
			chunks[i].buffer = pin_free_page(storage, partition->spares[--spare], append->log->build_id);
		else
			chunks[i].buffer = pin_open_page(storage, partition, append->log->build_id);
	}
	for (int i = 0; i < append->nchunks; i++)
		LockBuffer(chunks[i].buffer, BUFFER_LOCK_EXCLUSIVE);

	if (!chunks[0].fresh)
		check_open_page(storage, partition, chunks[0].buffer);
	return true;
}

static void
open_page(PmbAppend *append, PmbChunk *chunk)
{
	PmbLogPartition *partition = append->partition;

	partition->ordinal = partition->version == append->turn.version ? partition->ordinal + 1 : 0;
	partition->version = append->turn.version;
	partition->block = partition->spares[--partition->nspares];
	partition->buffer = chunk->buffer;

	chunk->header = (PmbLogPageHeader){.build_id = append->log->build_id,
									   .version = append->turn.version,
									   .partition = partition->number,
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
	if (unlikely(append->images != NULL))
		XLogRegisterData(append->images->data, append->images->len);
	lsn = XLogInsert(PMB_RMGR_ID, append->images != NULL ? PMB_WAL_APPEND_LEAVES : PMB_WAL_APPEND);
	for (int i = 0; i < append->nchunks; i++)
		PageSetLSN(BufferGetPage(chunks[i].buffer), lsn);
	return lsn;
}

/* Copy an append to its locked pages and to the WAL, in a critical section. */
void
pmb_append_write(PmbAppend *append)
{
	XLogRecPtr lsn = InvalidXLogRecPtr;

	Assert(CritSectionCount > 0);
	Assert(LWLockHeldByMeInMode(&append->partition->lock, LW_EXCLUSIVE));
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
			PmbLivePage live = {.version = append->turn.version,
								.initialised = lsn,
								.opened = GetCurrentTimestamp(),
								.page = {BufferGetBlockNumber(chunk->buffer), chunk->header.partition}};

			append->opened_page = true;
			append->wakes_worker |= pmb_log_note_opened(append->log, &live);
		}
	}
}

void
pmb_chunks_unlock(const PmbAppend *append)
{
	for (int i = 0; i < append->nchunks; i++)
		UnlockReleaseBuffer(chunks[i].buffer);
}
