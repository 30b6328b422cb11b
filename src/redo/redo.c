/*
 * redo.c
 *	  The resource manager: one function for each kind of WAL record.
 *
 * Redo has no catalogs and compares no keys.  It rebuilds the log's pages, and
 * writes to the pool only where the primary retired a version or built a pool.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "utils/memutils.h"

#include "base/crashpoint.h"
#include "format/sparse.h"
#include "log/pages.h"
#include "redo/database.h"
#include "redo/redo.h"

static XLogRecPtr recovery_start;
static MemoryContext redo_context;

static void
finish_page(XLogReaderState *record, Buffer buffer)
{
	PageSetLSN(BufferGetPage(buffer), record->EndRecPtr);
	MarkBufferDirty(buffer);
}

/*
 * A damaged or missing page reads as zeros and stays so.  Later WAL may replace
 * it, and otherwise the next load reports it.
 */
static void
append_to_page(XLogReaderState *record, int block)
{
	const PmbLogPageHeader *header;
	Size len;
	const char *records = pmb_wal_appended(record, block, &header, &len);
	ReadBufferMode mode = header != NULL ? RBM_ZERO_AND_LOCK : RBM_ZERO_ON_ERROR;
	Buffer buffer;

	/* A cached page is not zeroed, and its LSN may be that of a later use. */
	if (XLogReadBufferForRedoExtended(record, block, mode, false, &buffer) == BLK_NEEDS_REDO || header != NULL)
	{
		Page page = BufferGetPage(buffer);

		if (header != NULL)
			pmb_log_page_init(page, header);
		if (pmb_log_page_has_room(page, len))
		{
			pmb_log_page_append(page, records, len);
			finish_page(record, buffer);
		}
	}
	if (BufferIsValid(buffer))
		UnlockReleaseBuffer(buffer);
}

static void
append_to_pages(XLogReaderState *record)
{
	for (int block = 0; block <= XLogRecMaxBlockId(record); block++)
		append_to_page(record, block);
	PMB_CRASH_POINT("redo-after-append");
}

static void
append_to_tree(PmbHandle *handle, XLogReaderState *wal)
{
	for (int block = 0; block <= XLogRecMaxBlockId(wal); block++)
	{
		const PmbLogPageHeader *header;
		Size len;
		const char *next = pmb_wal_appended(wal, block, &header, &len);
		const char *end = next + len;
		PmbRecord record;

		while (next < end)
		{
			next = pmb_record_decode(handle->tree->space.layout, next, end, &record);
			if (next == NULL)
				pmb_corrupt(&handle->storage, "A WAL record holds a malformed log record.");
			pmb_redo_in_tree(handle, &record);
		}
	}
}

static PmbMeta
meta_of(XLogReaderState *record)
{
	return pmb_meta_decode(XLogRecGetBlockData(record, 0, NULL));
}

/* Write the metapage, and any free log pages that the record names. */
static void
write_meta_pages(XLogReaderState *record)
{
	PmbMeta meta = meta_of(record);
	PmbLogPageHeader header = {.build_id = meta.build_id};

	for (int block = XLogRecMaxBlockId(record); block >= 0; block--)
	{
		Buffer buffer = XLogInitBufferForRedo(record, block);

		if (block == 0)
			pmb_meta_put(BufferGetPage(buffer), &meta);
		else
			pmb_log_page_init(BufferGetPage(buffer), &header);
		finish_page(record, buffer);
		UnlockReleaseBuffer(buffer);
	}
}

/* The WAL since the horizon has rebuilt or restored each page of the version. */
static void
publish_version(PmbHandle *handle, XLogReaderState *wal)
{
	const PmbWalRetire *retire = (const PmbWalRetire *) XLogRecGetData(wal);
	PmbMeta meta = meta_of(wal);
	PmbVersion version = {meta.retired, (int) retire->npages, (PmbVersionPage *) (retire + 1), NULL, pmb_meta_layout(&meta)};
	PmbVersionReader *reader = pmb_version_open(&handle->storage, meta.build_id, &version);
	const PmbRecord *record;

	/* A copy of the files may end early, or have holes, only where nothing was published yet. */
	pmb_pool_require(&handle->storage, retire->old_pool_pages);
	pmb_pool_extend(&handle->storage, retire->old_pool_pages, meta.pool_pages);
	pmb_pool_unmap_if_replaced(&handle->pool);

	pmb_persist_begin();
	while ((record = pmb_version_next(reader)) != NULL)
	{
		pmb_record_write_data(&handle->pool, record);
		pmb_record_publish(&handle->pool, version.layout, record);
		PMB_CRASH_POINT("redo-publishing");
	}
	pmb_labels_write(&handle->pool, version.layout, meta.build_id, retire->old_pool_pages, meta.pool_pages);
	PMB_CRASH_POINT("redo-before-sync");
	pmb_pool_sync(&handle->pool);
}

static void
redo_retire(const RelFileLocator *locator, XLogReaderState *record)
{
	const PmbWalRetire *retire = (const PmbWalRetire *) XLogRecGetData(record);

	/*
	 * This advances the minimum recovery point, as writing a buffer would.  The
	 * pool is about to show the version, and the space that it freed be reused.
	 */
	XLogFlush(record->EndRecPtr);

	/*
	 * A recovery that began after the horizon began from a checkpoint that had
	 * synced the version's effect, and its pages may be torn or reused.
	 */
	pmb_redo_exclusively(locator, record, write_meta_pages,
						 recovery_start <= retire->horizon ? publish_version : NULL, false);
	PMB_CRASH_POINT("redo-after-retire");
}

static void
reset_pool(PmbHandle *handle, XLogReaderState *record)
{
	/* Earlier records will not find their pool again, so consistency must not come before this. */
	XLogFlush(record->EndRecPtr);
	pmb_pages_reset(&handle->pool);
	pmb_damage_forget(&handle->storage.id);
}

static void
write_pool_pages(PmbHandle *handle, XLogReaderState *record)
{
	const PmbWalPoolPages *header = (const PmbWalPoolPages *) XLogRecGetData(record);
	const char *pages = (const char *) (header + 1);

	if (pmb_wal_kind(record) == PMB_WAL_SPARSE_PAGES)
	{
		char *whole = palloc0((Size) header->npages * PMB_PAGE_SIZE);

		if (!pmb_sparse_decode(pages, XLogRecGetDataLen(record) - sizeof(*header), header->npages, whole))
			pmb_corrupt(&handle->storage, "A WAL record holds malformed pages.");
		pages = whole;
	}
	pmb_pool_unmap_if_replaced(&handle->pool);
	pmb_pages_write(&handle->pool, header->first, header->npages, pages);
}

static void
redo_forget_database(Oid database)
{
	pmb_discard_database(database);
	pmb_handle_close_all(0);
}

/* Redo's mappings would keep the space of the removed files. */
static void
redo_remove_directory(const PmbWalDatabaseDirectory *directory)
{
	redo_forget_database(directory->database);
	pmb_remove_database_directory(directory);
}

static void
skip_record(const PmbFileId *id)
{
	static PmbFileId last;

	if (pmb_same_file(id, &last))
		return;
	pmb_pool_invalidate(id);
	pmb_discard_file(id);
	last = *id;
	ereport(WARNING,
			(errmsg("skipping WAL for pmbtree index \"%s\"", pmb_storage_name(&(PmbStorage){.id = *id})),
			 errdetail("\"pmbtree.skip_redo\" is on."),
			 errhint("Please REINDEX it.")));
}

static void
redo_index_record(XLogReaderState *record)
{
	PmbFileId id = {.backend = INVALID_PROC_NUMBER};

	if (XLogRecHasAnyBlockRefs(record))
		XLogRecGetBlockTag(record, 0, &id.locator, NULL, NULL);
	else
		memcpy(&id.locator, XLogRecGetData(record), sizeof(id.locator));
	if (pmb_skip_redo)
	{
		skip_record(&id);
		return;
	}

	switch (pmb_wal_kind(record))
	{
		case PMB_WAL_APPEND:
			pmb_redo_exclusively(&id.locator, record, append_to_pages, append_to_tree, true);
			break;
		case PMB_WAL_EXTEND:
			pmb_redo_exclusively(&id.locator, record, write_meta_pages, NULL, false);
			break;
		case PMB_WAL_RETIRE:
			redo_retire(&id.locator, record);
			break;
		case PMB_WAL_RESET_POOL:
			pmb_discard_file(&id);
			pmb_redo_exclusively(&id.locator, record, NULL, reset_pool, false);
			break;
		case PMB_WAL_POOL_PAGES:
		case PMB_WAL_SPARSE_PAGES:
			pmb_redo_exclusively(&id.locator, record, NULL, write_pool_pages, false);
			break;
		case PMB_WAL_CONFLICT:
			pmb_redo_conflict((const PmbWalConflict *) XLogRecGetData(record));
			break;
		case PMB_WAL_WAIT_FOR_SCANS:
			pmb_redo_wait_for_scans(&id);
			break;
		default:
			elog(PANIC, "pmbtree redo: unknown record kind %u", pmb_wal_kind(record));
	}
}

static void
redo(XLogReaderState *record)
{
	MemoryContext caller = MemoryContextSwitchTo(redo_context);

	if (pmb_wal_kind(record) == PMB_WAL_FORGET_DATABASE)
		redo_forget_database(*(const Oid *) XLogRecGetData(record));
	else if (pmb_wal_kind(record) == PMB_WAL_REMOVE_DIRECTORY)
		redo_remove_directory((const PmbWalDatabaseDirectory *) XLogRecGetData(record));
	else
		redo_index_record(record);
	pmb_damage_report(false);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(redo_context);
}

static void
start_redo(void)
{
	recovery_start = GetRedoRecPtr();
	redo_context = AllocSetContextCreate(TopMemoryContext, "pmbtree redo", ALLOCSET_DEFAULT_SIZES);
}

static void
end_redo(void)
{
	pmb_damage_report(true);
	pmb_handle_close_all(0);
	MemoryContextDelete(redo_context);
}

void
pmb_register_rmgr(void)
{
	static RmgrData rmgr = {
		.rm_name = "pmbtree",
		.rm_redo = redo,
		.rm_desc = pmb_wal_describe,
		.rm_identify = pmb_wal_identify,
		.rm_startup = start_redo,
		.rm_cleanup = end_redo,
		.rm_mask = pmb_wal_mask,
	};

	RegisterCustomRmgr(PMB_RMGR_ID, &rmgr);
}
