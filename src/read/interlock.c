/*
 * interlock.c
 *	  Keeping VACUUM from freeing a TID that a scan has copied.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "read/interlock.h"

/* Pin a block for the next batch, in place of the last one's pin if there is one. */
Buffer
pmb_pin_for_batch(PmbHandle *handle, Buffer pinned)
{
	BlockNumber block = handle->tree->scan_block;
	Buffer *recent = &handle->scan_buffers[block];

	if (BufferIsValid(pinned))
	{
		if (pinned == *recent && BufferGetBlockNumber(pinned) == block)
			return pinned;
		ReleaseBuffer(pinned);
	}
	if (!BufferIsValid(*recent) || !ReadRecentBuffer(handle->storage.id.locator, MAIN_FORKNUM, block, *recent))
		*recent = pmb_read_block(&handle->storage, block);
	return *recent;
}

/* Wait until no scan holds a batch from before this call, here or on a standby. */
void
pmb_wait_for_scans(PmbHandle *handle)
{
	const PmbStorage *storage = &handle->storage;

	for (BlockNumber block = 0; block < PMB_SCAN_BLOCKS; block++)
	{
		Buffer buffer;

		pmb_enter(handle);
		handle->tree->scan_block = 1 - block;
		pmb_leave(handle);

		buffer = pmb_read_block(storage, block);
		LockBufferForCleanup(buffer);
		UnlockReleaseBuffer(buffer);
	}
	if (pmb_needs_wal(storage) && XLogStandbyInfoActive())
		pmb_wal_insert(PMB_WAL_WAIT_FOR_SCANS, &storage->id.locator, sizeof(RelFileLocator));
}
