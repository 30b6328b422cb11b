/*
 * change.c
 *	  Logging a change to a leaf, and making it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/apply.h"
#include "log/bundle.h"
#include "write/change.h"

/*
 * Log a change to a leaf whose node is locked exclusively, and make it.  All
 * the records but the last are images.
 */
PmbNeed
pmb_change(PmbHandle *handle, PmbPlace place, PmbRecord *records, int nrecords)
{
	PmbTree *tree = handle->tree;
	PmbLogPartition *partition = pmb_log_choose_partition(&tree->log);
	bool may_bundle = handle->bundling && records->type == PMB_RECORD_INSERT;
	PmbBody body = {0};
	PmbAppend append;

	Assert(pmb_is_write_locked(place.node) && !tree->standby);

	/* A node's changes must reach the WAL in order.  And a handle remembers only one bundle. */
	pmb_bundle_precede(&tree->log, &handle->storage, place.node->bundle, partition);
	if (may_bundle)
	{
		pmb_bundle_reserve(partition, &tree->arena);
		pmb_bundle_precede(&tree->log, &handle->storage, handle->bundle, partition);
	}

	for (int i = 0; i < nrecords; i++)
		pmb_prepare_record(handle, place, &records[i], &body);
	PMB_CRASH_POINT("change-before-log");

	if (unlikely(!pmb_append_begin(&append, &tree->log, partition, &handle->storage, records, nrecords, may_bundle)))
	{
		if (body.leaves != NULL)
			pmb_free(&tree->arena, body.leaves);
		return PMB_NEED_LOG;
	}

	START_CRIT_SECTION();
	pmb_append_write(&append);
	PMB_CRASH_POINT("change-after-log");
	pmb_apply_record(tree, place, &records[nrecords - 1], append.version, body);
	if (append.nchunks == 0)
		handle->bundle = place.node->bundle = pmb_bundle_of(&append);
	END_CRIT_SECTION();

	/* Only now, so that whoever retires the version finds the node listed. */
	pmb_append_end(&append);
	if (unlikely(append.wakes_worker))
		pmb_wake_worker();
	return PMB_NEED_NOTHING;
}
