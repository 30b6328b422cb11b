/*
 * table_ahead.c
 *	  Asking for the table's pages ahead of a scan, where data is on disk.
 *
 * With random keys each row of a range is in another page of the table, and the executor
 * waits for them one by one.  A batch knows the next ones.  The scan may stop at any
 * row, so it looks no further ahead than it has come, or than its last run went.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/visibilitymap.h"

#include "pool/usage.h"
#include "read/scan.h"

#define MAX_DISTANCE 128

/* A request that takes fewer ticks has found its page cached. */
#define REQUEST_TICKS (PMB_STALL_TICKS / 2)

/* After so many of those in a row, it makes none for so many rows. */
#define MAX_IN_VAIN 8
#define REST_ROWS	512

static void
request(IndexScanDesc scan, BlockNumber block)
{
	PmbTableAhead *ahead = &((PmbScan *) scan->opaque)->table_ahead;
	uint64 began;

	if (scan->xs_want_itup && VM_ALL_VISIBLE(scan->heapRelation, block, &ahead->map))
		return;
	began = pmb_ticks();
	if (!PrefetchBuffer(scan->heapRelation, MAIN_FORKNUM, block).initiated_io)
		return;
	ahead->in_vain = pmb_ticks() - began < REQUEST_TICKS ? ahead->in_vain + 1 : 0;
	if (ahead->in_vain < MAX_IN_VAIN)
		return;
	ahead->in_vain = 0;
	ahead->resting = REST_ROWS;
}

/* For each entry that is returned while the index is being read from disk.  The step is 1 or -1. */
void
pmb_read_table_ahead(IndexScanDesc scan, int step)
{
	PmbScan *state = scan->opaque;
	PmbTableAhead *ahead = &state->table_ahead;
	const PmbLeafCopy *copy = &state->cursor.copy;
	int64 distance = ahead->returned < ahead->last_run ? ahead->last_run - ahead->returned - 1 : ahead->returned;

	ahead->returned++;
	ahead->asked -= ahead->asked > 0;
	ahead->resting -= ahead->resting > 0;
	if (scan->heapRelation == NULL || scan->heapRelation->rd_tableam != GetHeapamTableAmRoutine() || effective_io_concurrency == 0)
		return;
	for (; ahead->resting == 0 && ahead->asked < Min(distance, MAX_DISTANCE); ahead->asked++)
	{
		int item = state->item + (ahead->asked + 1) * step;
		ItemPointerData tid;

		if (item < 0 || item >= copy->nrefs)
			break;
		pmb_tid_to_pointer(pmb_ref_tid(copy, &copy->refs[item]), &tid);
		request(scan, ItemPointerGetBlockNumber(&tid));
	}
}
