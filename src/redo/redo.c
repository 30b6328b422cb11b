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
#include "cache/overlay.h"
#include "cache/saved.h"
#include "cache/standby.h"
#include "format/sparse.h"
#include "log/images.h"
#include "log/pages.h"
#include "redo/database.h"
#include "redo/redo.h"
#include "retire/flush.h"
#include "retire/retire.h"

static XLogRecPtr recovery_start;
static MemoryContext redo_context;

/* The header of each page that the latest APPEND names, and where its records begin there.  0 if they did not fit. */
static struct
{
	PmbLogPageHeader header;
	uint16 offset;
} appended[XLR_MAX_BLOCK_ID + 1];

/* The blocks of the record that belong to the index being replayed. */
static int first_block;
static int last_block;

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
	appended[block].offset = 0;
	if (!BufferIsValid(buffer))
		return;
	if (PageGetLSN(BufferGetPage(buffer)) == record->EndRecPtr && pmb_page_end(BufferGetPage(buffer)) >= PMB_LOG_PAGE_START + len)
	{
		appended[block].header = *pmb_log_page_header(BufferGetPage(buffer));
		appended[block].offset = pmb_page_end(BufferGetPage(buffer)) - len;
	}
	UnlockReleaseBuffer(buffer);
}

static void
append_to_pages(XLogReaderState *record)
{
	for (int block = first_block; block <= last_block; block++)
		append_to_page(record, block);
	PMB_CRASH_POINT("redo-after-append");
}

static void
append_to_tree(PmbHandle *handle, XLogReaderState *wal)
{
	for (int block = first_block; block <= last_block; block++)
	{
		const PmbLogPageHeader *header;
		Size len;
		const char *records = pmb_wal_appended(wal, block, &header, &len);
		PmbAppended place = {.offset = appended[block].offset, .len = len};

		XLogRecGetBlockTag(wal, block, NULL, NULL, &place.block);
		if (place.offset == 0)
			pmb_corrupt(&handle->storage, "A WAL record does not fit log block %u.", place.block);
		if (handle->tree->backlog.active)
			pmb_backlog_add(handle->tree, place);
		else
			pmb_tree_follow(handle, place, &appended[block].header, records);
	}
}

static void
store_images(PmbHandle *handle, XLogReaderState *record)
{
	pmb_images_redo(&handle->pool, XLogRecGetData(record), XLogRecGetDataLen(record));
}

static PmbMeta
meta_of(XLogReaderState *record)
{
	return pmb_meta_decode(XLogRecGetBlockData(record, 0, NULL));
}

/* Stop rather than apply a later release's metapage in this one's layout.  It must not count as damage, which recovery passes. */
static void
require_known_format(const PmbFileId *id, XLogReaderState *record)
{
	uint32 format = meta_of(record).format;

	if (format > PMB_FORMAT)
		ereport(FATAL,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("WAL for index \"%s\" has format version %u, but this pmbtree supports only versions 1 to %u",
						pmb_storage_name(&(PmbStorage){.id = *id}), format, PMB_FORMAT),
				 errhint("Install a newer pmbtree.")));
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

	/* A copy of the files may end early, or have holes, only where nothing was published yet. */
	pmb_pool_require(&handle->storage, retire->old_pool_pages);
	pmb_pool_extend(&handle->storage, retire->old_pool_pages, meta.pool_pages);
	pmb_pool_unmap_if_replaced(&handle->pool);
	pmb_retire_again(handle, handle->tree, &version, &meta, retire->old_pool_pages);
}

/* Free the memory of a version's cells, and give the tree the pages that the pool has grown by. */
static void
flush_version(PmbHandle *handle, XLogReaderState *wal)
{
	PmbMeta meta = meta_of(wal);

	pmb_pool_require(&handle->storage, handle->tree->space.npages);
	pmb_cover_pages(handle, meta.pool_pages);
	pmb_flush_buffers(handle, meta.retired, true);
}

/* Have a large index's tree loaded as soon as that can be, so that neither a query nor a promotion waits for it. */
static void
want_tree(const RelFileLocator *locator, XLogReaderState *record)
{
	if (meta_of(record).pool_pages >= PMB_SLOW_POOL)
		pmb_registry_want(&(PmbFileId){*locator, INVALID_PROC_NUMBER}, false);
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
	if (recovery_start <= retire->horizon)
		pmb_redo_exclusively(locator, record, &(PmbRedoSteps){.on_pages = write_meta_pages, .on_tree = flush_version, .on_pool = publish_version});
	else
	{
		/* That is before recovery is consistent, so nothing has been loaded. */
		pmb_redo_exclusively(locator, record, &(PmbRedoSteps){.on_pages = write_meta_pages});
	}
	want_tree(locator, record);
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
redo_index_record(XLogReaderState *record, int first, int last)
{
	PmbFileId id = {.backend = INVALID_PROC_NUMBER};

	first_block = first;
	last_block = last;
	if (XLogRecHasAnyBlockRefs(record))
		XLogRecGetBlockTag(record, first, &id.locator, NULL, NULL);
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
		case PMB_WAL_APPEND_LEAVES:
		case PMB_WAL_BUNDLES:
			pmb_redo_exclusively(&id.locator, record, &(PmbRedoSteps){.on_pages = append_to_pages, .on_free_pages = XLogRecGetDataLen(record) > 0 ? store_images : NULL, .on_tree = append_to_tree});
			break;
		case PMB_WAL_EXTEND:
			require_known_format(&id, record);
			pmb_redo_exclusively(&id.locator, record, &(PmbRedoSteps){.on_pages = write_meta_pages});
			want_tree(&id.locator, record);
			break;
		case PMB_WAL_RETIRE:
			require_known_format(&id, record);
			redo_retire(&id.locator, record);
			break;
		case PMB_WAL_RESET_POOL:
			pmb_discard_file(&id);
			pmb_redo_exclusively(&id.locator, record, &(PmbRedoSteps){.on_pool = reset_pool});
			break;
		case PMB_WAL_POOL_PAGES:
		case PMB_WAL_SPARSE_PAGES:
			pmb_discard_file(&id);
			pmb_redo_exclusively(&id.locator, record, &(PmbRedoSteps){.on_pool = write_pool_pages});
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

	pmb_resume_before(record);
	if (pmb_wal_kind(record) == PMB_WAL_FORGET_DATABASE)
		redo_forget_database(*(const Oid *) XLogRecGetData(record));
	else if (pmb_wal_kind(record) == PMB_WAL_REMOVE_DIRECTORY)
		redo_remove_directory((const PmbWalDatabaseDirectory *) XLogRecGetData(record));
	else if (pmb_wal_kind(record) == PMB_WAL_BUNDLES)
	{
		for (int block = 0; block <= XLogRecMaxBlockId(record); block++)
			redo_index_record(record, block, block);
	}
	else
		redo_index_record(record, 0, XLogRecMaxBlockId(record));
	pmb_damage_report(false);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(redo_context);
}

static void
start_redo(void)
{
	pmb_resume_begin();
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
