/*
 * retire.c
 *	  Retiring versions of the log.
 *
 * Retiring is where the log meets checkpoints.  It moves a version's effect to
 * the pool and asks the next checkpoint to sync that, so a checkpoint itself
 * only ever writes the dense pages of the log.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/access.h"
#include "cache/buffer.h"
#include "retire/preread.h"
#include "retire/retire.h"

/* What a version's records add up to. */
typedef struct Summary
{
	StringInfoData pages; /* that they freed, as an array of uint32 */
	StringInfoData ids;	  /* likewise */
	uint64 inserted_bytes;
	PmbWritten written;
} Summary;

static void
flush_buffers(PmbHandle *handle, uint64 version)
{
	if (pg_atomic_read_u32(pmb_live_count(&handle->tree->log, version)) == 0)
	{
		pg_read_barrier();
		return;
	}
	for (PmbWalk walk = pmb_walk(handle->tree, PMB_NODES_WITH_CELLS, LW_EXCLUSIVE); pmb_walk_next(&walk);)
		pmb_buffer_flush_version(handle, walk.node, version);
}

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
publish(PmbHandle *handle, const PmbVersion *version, Summary *summary)
{
	PmbVersionReader *reader = pmb_version_open(&handle->storage, handle->tree->log.build_id, version);
	const PmbRecord *record;

	pmb_persist_begin();
	while ((record = pmb_version_next(reader)) != NULL)
	{
		pmb_record_publish(&handle->pool, version->layout, record);
		PMB_CRASH_POINT("retire-publishing");
		if (record->type == PMB_RECORD_REPLACE)
			note_freed(summary, record);
		else if (record->type == PMB_RECORD_INSERT)
			summary->inserted_bytes += record->slot.len;
	}
	pfree(reader);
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

/* Until the metapage moves, an error or a crash only means doing it again. */
static void
retire(PmbHandle *handle, const PmbVersion *version)
{
	PmbTree *tree = handle->tree;
	uint32 pool_pages = tree->space.npages;
	uint32 published_pages = pmb_meta_read(&handle->storage).pool_pages;
	Summary summary = {0};

	initStringInfo(&summary.pages);
	initStringInfo(&summary.ids);

	pmb_preread(handle);
	pmb_version_flush_wal(&handle->storage, version);
	PMB_CRASH_POINT("retire-after-wal-flush");
	flush_buffers(handle, version->number);
	PMB_CRASH_POINT("retire-after-flush");
	publish(handle, version, &summary);
	pmb_labels_write(&handle->pool, version->layout, tree->log.build_id, published_pages, pool_pages);
	PMB_CRASH_POINT("retire-before-sync");
	summary.written = pmb_pool_sync(&handle->pool);

	pmb_fork_retire(&handle->storage, version, pool_pages);
	PMB_CRASH_POINT("retire-after-record");
	release(tree, version, &summary);

	pfree(summary.pages.data);
	pfree(summary.ids.data);
}

/* The caller is in the retire gate, and has sealed all that comes before. */
static bool
retire_one_before(PmbHandle *handle, uint64 before)
{
	PmbVersion version;

	Assert(pmb_is_inside(handle->tree) && pmb_gate_is_mine(&handle->tree->retire_gate));
	Assert(!handle->tree->standby && before <= pmb_log_open_version(&handle->tree->log));
	pmb_log_drain(&handle->tree->log, &handle->storage);
	if (!pmb_log_next_version(&handle->tree->log, 0, before, &version))
		return false;
	retire(handle, &version);
	pmb_version_free(&version);
	return true;
}

/*
 * Retire the oldest sealed version, if there is one.  The caller is in a
 * transaction, holds a lock on the index, and holds no node.
 */
bool
pmb_retire_oldest(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	bool retired;

	pmb_gate_enter(&tree->retire_gate, PMB_WAIT_RETIRE);
	retired = retire_one_before(handle, pmb_log_open_version(&tree->log));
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
	while (retire_one_before(handle, last + 1))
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
	if (!pmb_log_has_spares(log) && !retire_one_before(handle, pmb_log_open_version(log)))
		pmb_log_seal(log, pmb_log_open_version(log));
	pmb_gate_leave(&tree->retire_gate);
}
