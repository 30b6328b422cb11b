/*
 * change.c
 *	  Logging a change to a leaf, and making it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/apply.h"
#include "log/bundle.h"
#include "log/images.h"
#include "write/change.h"

/* Retiring counts what the log's records write, and will not see these. */
static void
count_written(PmbTree *tree, const PmbRecord *records, int nrecords)
{
	PmbWritten written = pmb_images_measure(records, nrecords);

	pmb_count(tree, PMB_COUNT_LINE_STORES, written.stores);
	pmb_count(tree, PMB_COUNT_LINES_WRITTEN, written.lines);
	pmb_count(tree, PMB_COUNT_XPLINES_WRITTEN, written.xplines);
	pmb_count(tree, PMB_COUNT_PAGES_WRITTEN, written.pages);
}

/* Put the images of a change in the pool, without the log.  Returns what the WAL needs of them, if anything. */
static pg_noinline StringInfo
store_images(PmbHandle *handle, const PmbRecord *records, int nrecords)
{
	PmbTree *tree = handle->tree;

	pmb_images_store(&handle->pool, records, nrecords, tree->pace.is_on_disk);
	count_written(tree, records, nrecords);
	return pmb_needs_wal(&handle->storage) ? pmb_images_encode(&tree->log, records, nrecords) : NULL;
}

/*
 * Log a change to a leaf whose node is locked exclusively, and make it.  All
 * the records but the last are images, and for those it leaks memory.
 */
PmbNeed
pmb_change(PmbHandle *handle, PmbPlace place, PmbRecord *records, int nrecords)
{
	PmbTree *tree = handle->tree;
	PmbLogPartition *partition = pmb_log_choose_partition(&tree->log, &tree->arena);
	bool may_bundle = handle->bundling && records->type == PMB_RECORD_INSERT;
	PmbBody body = {0};
	StringInfo images = NULL;
	PmbAppend append;

	Assert(pmb_is_write_locked(place.node) && !tree->standby);

	/* A node's changes must reach the WAL in order.  And a handle remembers only one bundle. */
	pmb_bundle_precede(&tree->log, &handle->storage, place.node->bundle, partition);
	if (may_bundle)
	{
		pmb_bundle_reserve(partition, &tree->arena);
		pmb_bundle_precede(&tree->log, &handle->storage, handle->bundle, partition);
	}

	if (unlikely(nrecords > 1) && !tree->is_pmem && handle->storage.persistence != RELPERSISTENCE_TEMP)
	{
		images = store_images(handle, records, nrecords - 1);
		records += nrecords - 1;
		nrecords = 1;
	}
	for (int i = 0; i < nrecords; i++)
		pmb_prepare_record(handle, place, &records[i], &body);
	PMB_CRASH_POINT("change-before-log");

	if (unlikely(!pmb_append_begin(&append, &tree->log, partition, &handle->storage, records, nrecords,
								   &place.node->turn, may_bundle)))
	{
		if (body.leaves != NULL)
			pmb_free(&tree->arena, body.leaves);
		return PMB_NEED_LOG;
	}

	append.images = images;
	START_CRIT_SECTION();
	pmb_append_write(&append);
	PMB_CRASH_POINT("change-after-log");
	pmb_apply_record(tree, place, &records[nrecords - 1], append.turn.version, body);
	place.node->turn = append.turn;
	if (append.nchunks == 0)
		handle->bundle = place.node->bundle = pmb_bundle_of(&append);
	END_CRIT_SECTION();

	/* Only now, so that whoever retires the version finds the node listed. */
	pmb_append_end(&append);
	handle->opened_page |= append.opened_page;
	if (unlikely(append.wakes_worker))
		pmb_wake_worker();
	return PMB_NEED_NOTHING;
}
