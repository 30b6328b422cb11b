/*
 * fork.c
 *	  The main fork: reading its pages, creating and extending it, and moving the metapage past a version.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"

#include "base/crashpoint.h"
#include "log/log.h"

/* Read and verify the metapage. */
PmbMeta
pmb_meta_read(const PmbStorage *storage)
{
	Buffer buffer;
	PmbMeta meta;

	if (pmb_fork_blocks(storage) == 0)
		pmb_corrupt(storage, "The metapage is missing.");
	buffer = pmb_read_block(storage, PMB_META_BLOCK);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	meta = pmb_meta_get(storage, BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return meta;
}

/* Read a log page into private memory, and verify it. */
void
pmb_log_page_copy(const PmbStorage *storage, BlockNumber block, uint64 build_id, PGAlignedBlock *copy)
{
	Buffer buffer = pmb_read_block(storage, block);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(copy->data, BufferGetPage(buffer), BLCKSZ);
	UnlockReleaseBuffer(buffer);
	pmb_log_page_verify(storage, block, build_id, copy->data);
}

/* The size of the main fork, or 0 if it is missing. */
uint32
pmb_fork_blocks(const PmbStorage *storage)
{
	SMgrRelation smgr = smgropen(storage->id.locator, storage->id.backend);

	return pmb_smgr_exists(smgr, MAIN_FORKNUM) ? smgrnblocks(smgr, MAIN_FORKNUM) : 0;
}

/* Pin a block that is to be overwritten.  An earlier attempt may have left it. */
static Buffer
pin_new_block(Relation index, BlockNumber block)
{
	Buffer buffer;

	if (block < RelationGetNumberOfBlocks(index))
		return ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_ZERO_ON_ERROR, NULL);
	buffer = pmb_extend_main_fork(index);
	if (BufferGetBlockNumber(buffer) != block)
		elog(ERROR, "unexpected block %u in index \"%s\"",
			 BufferGetBlockNumber(buffer), RelationGetRelationName(index));
	return buffer;
}

/* Each record holds the whole metapage, so redo never reads it. */
static void
register_meta(Buffer buffer)
{
	char *stored = PageGetContents(BufferGetPage(buffer));

	XLogRegisterBuffer(0, buffer, REGBUF_WILL_INIT | REGBUF_STANDARD);
	XLogRegisterBufData(0, stored, pmb_meta_size(((PmbMeta *) stored)->format));
}

/*
 * Write the metapage, and empty log pages from a block to the end.  With every
 * block initialised, a load can tell a lost page from an unused one.
 */
static void
write_extension(const PmbStorage *storage, Buffer *buffers, int nbuffers, const PmbMeta *meta)
{
	PmbLogPageHeader header = {.build_id = meta->build_id};

	for (int i = 1; i < nbuffers; i++)
		LockBuffer(buffers[i], BUFFER_LOCK_EXCLUSIVE);
	if (pmb_needs_wal(storage))
		XLogEnsureRecordSpace(nbuffers, 0);

	START_CRIT_SECTION();
	pmb_meta_put(BufferGetPage(buffers[0]), meta);
	for (int i = 1; i < nbuffers; i++)
		pmb_log_page_init(BufferGetPage(buffers[i]), &header);
	for (int i = 0; i < nbuffers; i++)
		MarkBufferDirty(buffers[i]);

	if (pmb_needs_wal(storage))
	{
		XLogRecPtr lsn;

		XLogBeginInsert();
		register_meta(buffers[0]);
		for (int i = 1; i < nbuffers; i++)
			XLogRegisterBuffer(i, buffers[i], REGBUF_WILL_INIT | REGBUF_STANDARD);
		lsn = XLogInsert(PMB_RMGR_ID, PMB_WAL_EXTEND);
		for (int i = 0; i < nbuffers; i++)
			PageSetLSN(BufferGetPage(buffers[i]), lsn);
	}
	END_CRIT_SECTION();

	for (int i = 0; i < nbuffers; i++)
		UnlockReleaseBuffer(buffers[i]);
}

/* The last step of a build: the metapage, and a log of one page. */
void
pmb_fork_create(const PmbStorage *storage, const PmbMeta *meta)
{
	Buffer buffers[PMB_FIRST_LOG_BLOCK + 1];
	PmbMeta first = *meta;

	for (int i = 0; i < lengthof(buffers); i++)
		buffers[i] = pin_new_block(storage->rel, i);
	first.nblocks = lengthof(buffers);
	LockBuffer(buffers[0], BUFFER_LOCK_EXCLUSIVE);
	write_extension(storage, buffers, lengthof(buffers), &first);
}

/* Write an unlogged index's init fork.  Core resets the index to it after a crash, and removes its pool. */
void
pmb_fork_create_init(Relation index, const PmbKeyDesc *desc)
{
	PGIOAlignedBlock block;
	PmbMeta meta = pmb_meta_new(desc, PMB_NOT_BUILT);

	pmb_meta_put(block.data, &meta);
	log_newpage(&pmb_locator_of(index), INIT_FORKNUM, PMB_META_BLOCK, block.data, true);
	PMB_CRASH_POINT("build-before-init-fork");
	PageSetChecksum(block.data, PMB_META_BLOCK);
	smgrextend(RelationGetSmgr(index), INIT_FORKNUM, PMB_META_BLOCK, block.data, true);

	/* It bypassed shared buffers, so a checkpoint since the record missed it. */
	smgrimmedsync(RelationGetSmgr(index), INIT_FORKNUM);
}

/* Make the log end at a block, with empty pages from another on.  Only adding pages needs the relation. */
void
pmb_fork_extend(const PmbStorage *storage, uint32 from, uint32 to)
{
	Buffer buffers[XLR_MAX_BLOCK_ID + 1];
	int nbuffers = 0;
	PmbMeta meta;

	Assert(to - from < XLR_MAX_BLOCK_ID);
	buffers[nbuffers++] = pmb_read_block(storage, PMB_META_BLOCK);
	for (BlockNumber block = from; block < to; block++)
		buffers[nbuffers++] = pin_new_block(storage->rel, block);

	LockBuffer(buffers[0], BUFFER_LOCK_EXCLUSIVE);
	meta = pmb_meta_get(storage, BufferGetPage(buffers[0]));
	meta.nblocks = to;
	write_extension(storage, buffers, nbuffers, &meta);
}

/*
 * A recovery from the horizon or earlier will apply the version's pages, which
 * may by then be torn or reused on disk.  Its WAL rebuilds those that were
 * initialised after the horizon.  The others need an image.
 */
static void
log_older_pages(const PmbStorage *storage, const PmbVersion *version, XLogRecPtr horizon)
{
	for (int i = 0; i < version->npages; i++)
	{
		Buffer buffer;

		if (version->initialised[i] > horizon)
			continue;
		buffer = pmb_read_block(storage, version->pages[i].block);
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		START_CRIT_SECTION();
		MarkBufferDirty(buffer);
		log_newpage_buffer(buffer, true);
		END_CRIT_SECTION();
		UnlockReleaseBuffer(buffer);
	}
}

static void
advance_meta(const PmbStorage *storage, const PmbVersion *version, uint32 pool_pages,
			 XLogRecPtr horizon)
{
	Buffer buffer = pmb_read_block(storage, PMB_META_BLOCK);
	PmbWalRetire retire = {.horizon = horizon, .npages = version->npages};
	PmbMeta meta;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	meta = pmb_meta_get(storage, BufferGetPage(buffer));
	retire.old_pool_pages = meta.pool_pages;
	meta.retired = version->number;
	meta.pool_pages = pool_pages;

	START_CRIT_SECTION();
	pmb_meta_put(BufferGetPage(buffer), &meta);
	MarkBufferDirty(buffer);
	if (pmb_needs_wal(storage))
	{
		XLogRecPtr lsn;

		XLogBeginInsert();
		register_meta(buffer);
		XLogRegisterData((char *) &retire, sizeof(retire));
		XLogRegisterData((char *) version->pages, version->npages * sizeof(PmbVersionPage));
		lsn = XLogInsert(PMB_RMGR_ID, PMB_WAL_RETIRE);
		PageSetLSN(BufferGetPage(buffer), lsn);
	}
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

/*
 * GetRedoRecPtr can lag a checkpoint that is just beginning, until the process
 * inserts a record. A recovery from that checkpoint would then replay an earlier
 * retirement or the build over the pool, and skip this one.
 */
static XLogRecPtr
current_redo_pointer(void)
{
	pmb_wal_mark();
	return GetRedoRecPtr();
}

static void
log_retirement(const PmbStorage *storage, const PmbVersion *version, uint32 pool_pages)
{
	/* After a promotion the redo pointer lags until the first checkpoint. */
	XLogRecPtr redo = current_redo_pointer();
	XLogRecPtr recovered = GetXLogReplayRecPtr(NULL);
	XLogRecPtr horizon = Max(redo, recovered);

	log_older_pages(storage, version, horizon);
	PMB_CRASH_POINT("retire-before-record");
	advance_meta(storage, version, pool_pages, horizon);
}

/*
 * Declare a version retired, once its effect is in the pool and the syncs are
 * requested.  Must run in a transaction, or the checkpointer ignores the delay.
 *
 * A checkpoint that begins after the horizon syncs the effect here.  The delay
 * puts its record after ours, so that a standby's restartpoint there does too.
 */
void
pmb_fork_retire(const PmbStorage *storage, const PmbVersion *version, uint32 pool_pages)
{
	if (!pmb_needs_wal(storage))
	{
		advance_meta(storage, version, pool_pages, InvalidXLogRecPtr);
		return;
	}

	Assert((MyProc->delayChkptFlags & DELAY_CHKPT_START) == 0);
	MyProc->delayChkptFlags |= DELAY_CHKPT_START;
	PG_TRY();
	{
		log_retirement(storage, version, pool_pages);
	}
	PG_FINALLY();
	{
		MyProc->delayChkptFlags &= ~DELAY_CHKPT_START;
	}
	PG_END_TRY();
}
