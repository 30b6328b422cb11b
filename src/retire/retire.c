/*
 * retire.c
 *	  Retiring versions of the log.
 *
 * Retiring is where the log meets checkpoints.  It moves a version's effect to
 * the pool and asks the next checkpoint to sync that, so a checkpoint itself
 * only ever writes the dense pages of the log.
 */
#include "postgres.h"

#include "access/xlogutils.h"
#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/saved.h"
#include "log/headers.h"
#include "retire/flush.h"
#include "retire/preread.h"
#include "retire/repair.h"
#include "retire/retire.h"

/* With less of the log for each page of the pool, few directory pages get more than a header or two. */
#define SPARSE_BYTES UINT64CONST(4)

/* What a version's records add up to. */
typedef struct Summary
{
	StringInfoData pages; /* that they freed, as an array of uint32 */
	StringInfoData ids;	  /* likewise */
	uint64 inserted_bytes;
	PmbWritten written;
} Summary;

static void
note_number(StringInfo numbers, uint32 number)
{
	appendBinaryStringInfo(numbers, (const char *) &number, sizeof(number));
}

static void
note_freed(Summary *summary, const PmbRecord *record)
{
	PmbReplacement change;

	pmb_record_replacement(record, &change);
	for (const PmbOldLeaf *old = change.old; old < change.old + change.nold; old++)
	{
		note_number(&summary->pages, old->page);
		if (pmb_has_fence_page(old->page, old->fence_page))
			note_number(&summary->pages, old->fence_page);
		if (old > change.old)
			note_number(&summary->ids, old->id);
	}
}

/*
 * The headers come from the records.  The working headers would not do: they
 * hold changes of later versions, whose WAL may not be flushed.
 */
static void
publish(PmbHandle *handle, const PmbVersion *version, const PmbMeta *meta, uint32 published_pages, bool with_data, Summary *summary)
{
	PmbVersionReader *reader = pmb_version_open(&handle->storage, meta->build_id, version);
	PmbPool *pool = &handle->pool;
	PmbHeaders *headers = pmb_headers_begin(pool, version->layout);
	const PmbRecord *record;

	pmb_pool_map(pool, meta->pool_pages);
	pool->explicit_io = !pool->segments[0].is_pmem && (uint64) version->npages * BLCKSZ < meta->pool_pages * SPARSE_BYTES;

	resetStringInfo(&summary->pages);
	resetStringInfo(&summary->ids);
	summary->inserted_bytes = 0;
	pmb_persist_begin();
	while ((record = pmb_version_next(reader)) != NULL)
	{
		if (with_data)
			pmb_record_write_data(&handle->pool, record);
		pmb_headers_add(headers, record);
		if (record->type == PMB_RECORD_REPLACE)
			note_freed(summary, record);
		else if (record->type == PMB_RECORD_INSERT)
			summary->inserted_bytes += record->slot.len;
	}
	pmb_version_close(reader);
	pmb_headers_end(headers);
	pmb_labels_write(&handle->pool, version->layout, meta->build_id, published_pages, meta->pool_pages);
	pool->explicit_io = false;
}

typedef struct Publishing
{
	PmbHandle *handle;
	const PmbVersion *version;
	const PmbMeta *meta;
	uint32 published_pages;
	bool with_data;
	Summary *summary;
} Publishing;

static void
run_publish(void *arg)
{
	const Publishing *what = arg;

	publish(what->handle, what->version, what->meta, what->published_pages, what->with_data, what->summary);
}

/*
 * publish, past directory pages that the device has lost.  A tree can write them
 * anew.  Redo without one gives the index up, or the server could not start.
 */
static void
publish_and_repair(PmbHandle *handle, const PmbVersion *version, const PmbMeta *meta, uint32 published_pages, bool with_data, Summary *summary)
{
	Publishing what = {handle, version, meta, published_pages, with_data, summary};
	PmbPool *pool = &handle->pool;

	while (!pmb_pool_attempt(pool, run_publish, &what))
	{
		/* Stores to leaves have insisted already, as far as they may.  Let the error out. */
		if (pool->given_up >= PMB_MAX_GIVEN_UP)
		{
			run_publish(&what);
			return;
		}
		if (handle->tree != NULL)
			pmb_repair_directory(handle, pool->unreadable_page);
		else
			pmb_pool_give_up(pool, pool->unreadable_page);
	}
}

static void
release(PmbTree *tree, const PmbVersion *version, const Summary *summary)
{
	PmbSpace *space = &tree->space;
	int npages = summary->pages.len / (int) sizeof(uint32);

	pmb_space_give(space, &space->ids, (const uint32 *) summary->ids.data, summary->ids.len / (int) sizeof(uint32));
	pmb_space_give(space, &space->pages, (const uint32 *) summary->pages.data, npages);
	pg_atomic_fetch_sub_u32(&space->pending, npages);
	pmb_log_release(&tree->log, version->number);

	pmb_count(tree, PMB_COUNT_RETIRED_VERSIONS, 1);
	pmb_count(tree, PMB_COUNT_INSERTED_BYTES, summary->inserted_bytes);
	pmb_count(tree, PMB_COUNT_LINE_STORES, summary->written.stores);
	pmb_count(tree, PMB_COUNT_LINES_WRITTEN, summary->written.lines);
	pmb_count(tree, PMB_COUNT_XPLINES_WRITTEN, summary->written.xplines);
	pmb_count(tree, PMB_COUNT_PAGES_WRITTEN, summary->written.pages);
}

static Summary
new_summary(void)
{
	Summary summary = {0};

	initStringInfo(&summary.pages);
	initStringInfo(&summary.ids);
	return summary;
}

/* Until the metapage moves, an error or a crash only means doing it again. */
static void
retire(PmbHandle *handle, const PmbVersion *version, bool force)
{
	PmbTree *tree = handle->tree;
	PmbMeta meta = pmb_meta_read(&handle->storage);
	uint32 published_pages = meta.pool_pages;
	Summary summary = new_summary();

	meta.pool_pages = tree->space.npages;
	pmb_version_flush_wal(&handle->storage, version);
	PMB_CRASH_POINT("retire-after-wal-flush");
	pmb_flush_buffers(handle, version->number, force);
	PMB_CRASH_POINT("retire-after-flush");
	publish_and_repair(handle, version, &meta, published_pages, false, &summary);
	PMB_CRASH_POINT("retire-before-sync");
	summary.written = pmb_pool_sync(&handle->pool);

	pmb_fork_retire(&handle->storage, version, meta.pool_pages);
	PMB_CRASH_POINT("retire-after-record");
	tree->log.published_pages = meta.pool_pages;
	release(tree, version, &summary);

	pmb_gate_enter(&tree->grow_gate, PMB_WAIT_GROW);
	pmb_log_shrink(&tree->log, &handle->storage);
	pmb_gate_leave(&tree->grow_gate);

	pfree(summary.pages.data);
	pfree(summary.ids.data);
}

/* For redo: put a version in the pool, given the metapage after it.  The tree is NULL, or the loaded one, which has flushed it. */
void
pmb_retire_again(PmbHandle *handle, PmbTree *tree, const PmbVersion *version, const PmbMeta *meta, uint32 published_pages)
{
	Summary summary = new_summary();
	bool in_stretches = tree == NULL && meta->pool_pages >= PMB_SLOW_POOL && !pmb_pool_seems_cached(&handle->pool, meta->pool_pages);

	Assert(InRecovery);
	if (in_stretches)
		pmb_write_in_stretches(handle, version, meta);
	publish_and_repair(handle, version, meta, published_pages, tree == NULL && !in_stretches, &summary);
	PMB_CRASH_POINT("redo-before-sync");
	summary.written = pmb_pool_sync(&handle->pool);
	if (tree == NULL)
		return;
	tree->log.published_pages = meta->pool_pages;
	pmb_log_size_versions(&tree->log, tree->space.npages);
	release(tree, version, &summary);
	tree->log.nfree = 0; /* a standby keeps no list of them, and its log may be about to shrink */
}

/* The caller is in the retire gate, and has sealed all that comes before. */
static bool
retire_one_before(PmbHandle *handle, uint64 before, bool force)
{
	PmbVersion version;

	Assert(pmb_is_inside(handle->tree) && pmb_gate_is_mine(&handle->tree->retire_gate));
	Assert(!handle->tree->standby && before <= pmb_log_open_version(&handle->tree->log));
	pmb_log_drain(&handle->tree->log, &handle->storage);
	if (!pmb_log_next_version(&handle->tree->log, 0, before, &version))
		return false;
	PG_TRY();
	{
		retire(handle, &version, force);
	}
	PG_FINALLY();
	{
		handle->pool.explicit_io = false;
	}
	PG_END_TRY();
	pmb_version_free(&version);
	return true;
}

/*
 * Retire the oldest sealed version, if there is one.  The caller is in a
 * transaction, holds a lock on the index, and holds no node.  Nobody waits for
 * this one, so it gives a leaf that cannot be read time to come back.
 */
bool
pmb_retire_oldest(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	bool retired;

	pmb_gate_enter(&tree->retire_gate, PMB_WAIT_RETIRE);
	retired = retire_one_before(handle, pmb_log_open_version(&tree->log), false);
	pmb_gate_leave(&tree->retire_gate);
	return retired;
}

/* Retire all that has been logged so far. */
void
pmb_retire_all(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	uint64 last = pmb_log_open_version(&tree->log);

	pmb_log_seal(&tree->log, last);
	pmb_gate_enter(&tree->retire_gate, PMB_WAIT_RETIRE);
	while (retire_one_before(handle, last + 1, true))
		CHECK_FOR_INTERRUPTS();
	pmb_gate_leave(&tree->retire_gate);
}

/* Work toward free pages for a log that may not grow. */
void
pmb_retire_for_room(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	PmbLog *log = &tree->log;

	/* Whoever was in the gate has probably freed pages. */
	pmb_gate_enter(&tree->retire_gate, PMB_WAIT_RETIRE);
	if (!pmb_log_has_spares(log) && !retire_one_before(handle, pmb_log_open_version(log), true))
		pmb_log_seal(log, pmb_log_open_version(log));
	pmb_gate_leave(&tree->retire_gate);
}
