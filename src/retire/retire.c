/*
 * retire.c
 *	  Retiring versions of the log, and finding space for writers.
 *
 * Retiring is where the log meets checkpoints.  It moves a version's effect to
 * the pool and asks the next checkpoint to sync that, so a checkpoint itself
 * only ever writes the dense pages of the log.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/buffer.h"
#include "retire/preread.h"
#include "write/change.h"

/* The pool grows by this share of itself, within limits. */
#define GROWTH_DIVISOR 32
#define MAX_GROWTH	   (64 * 1024 * 1024 / PMB_PAGE_SIZE)

/* A frugal writer grows it by no more, and only if retiring would free less. */
#define FRUGAL_PAGES PMB_GROUP_PAGES

/* The most pages that one change takes: two leaves and two fences. */
#define CHANGE_PAGES (2 * PMB_MAX_NEW_LEAVES)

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
	PmbNode *node;

	if (pg_atomic_read_u32(pmb_live_count(&handle->tree->log, version)) == 0)
	{
		pg_read_barrier();
		return;
	}
	for (node = pmb_walk_first(handle->tree, LW_EXCLUSIVE); node != NULL; node = pmb_walk_next(node, LW_EXCLUSIVE))
		pmb_buffer_flush_version(handle, node, version);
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
		pmb_record_publish(&handle->pool, record);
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
	pmb_labels_write(&handle->pool, tree->log.build_id, published_pages, pool_pages);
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

static void
provide_log(PmbHandle *handle, bool frugal)
{
	PmbTree *tree = handle->tree;
	PmbLog *log = &tree->log;
	bool provided;

	pmb_gate_enter(&tree->grow_gate, PMB_WAIT_GROW);
	provided = pmb_log_has_spares(log);
	if (!provided && pmb_log_may_grow(log, frugal))
	{
		pmb_log_grow(log, &tree->arena, &handle->storage);
		PMB_CRASH_POINT("grow-after-log");
		provided = true;
	}
	pmb_gate_leave(&tree->grow_gate);
	if (provided)
		return;

	/* Whoever was in the gate has probably freed pages. */
	pmb_gate_enter(&tree->retire_gate, PMB_WAIT_RETIRE);
	if (!pmb_log_has_spares(log) && !retire_one_before(handle, pmb_log_open_version(log)))
		pmb_log_seal(log, pmb_log_open_version(log));
	pmb_gate_leave(&tree->retire_gate);
}

static void
provide_pool(PmbHandle *handle, bool frugal)
{
	PmbTree *tree = handle->tree;
	PmbSpace *space = &tree->space;

	if (frugal && pg_atomic_read_u32(&space->pending) >= FRUGAL_PAGES)
		pmb_retire_all(handle);

	pmb_gate_enter(&tree->grow_gate, PMB_WAIT_GROW);
	if (space->pages.count < CHANGE_PAGES || space->ids.count == 0)
	{
		uint32 growth = Min(space->npages / GROWTH_DIVISOR, frugal ? FRUGAL_PAGES : MAX_GROWTH);
		uint32 npages = TYPEALIGN(PMB_GROWTH_PAGES, space->npages + Max(growth, 1));

		/* Growing a file that was cut short would put zeros in place of verified leaves. */
		pmb_pool_require(&handle->storage, space->npages);
		pmb_space_reserve(space, &tree->arena, npages);
		pmb_pool_extend(&handle->storage, space->npages, npages);
		PMB_CRASH_POINT("grow-after-extend");
		pmb_space_extend(space, npages);
		pmb_log_size_versions(&tree->log, npages);
		if (pmb_preread_is_due(tree))
			pmb_wake_worker();
	}
	pmb_gate_leave(&tree->grow_gate);
}

/*
 * Work toward what a writer lacked; it then tries again.  A frugal one, VACUUM,
 * may be running because the disk is full, and would rather retire than grow.
 */
void
pmb_provide(PmbHandle *handle, PmbNeed need, bool frugal)
{
	if (need == PMB_NEED_LOG)
		provide_log(handle, frugal);
	else if (need == PMB_NEED_POOL)
		provide_pool(handle, frugal);
}
