/*
 * prune.c
 *	  Dropping dead entries from a leaf that is about to be rewritten.
 *
 * The table decides what is dead, through the same call that btree's simple
 * and bottom-up deletion make.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/catalog.h"

#include "write/rewrite.h"

/* What the table is asked to free: enough to make a split needless. */
#define WANTED_BYTES (PMB_PAGE_SIZE / 4)

static TM_IndexDeleteOp
begin_request(PmbHandle *handle, uint32 id, const PmbContents *contents, bool bottom_up)
{
	return (TM_IndexDeleteOp){.irel = handle->storage.rel,
							  .iblknum = id,
							  .bottomup = bottom_up,
							  .bottomupfreespace = bottom_up ? WANTED_BYTES : 0,
							  .deltids = palloc(contents->n * sizeof(TM_IndexDelete)),
							  .status = palloc(contents->n * sizeof(TM_IndexStatus))};
}

static void
add_candidate(TM_IndexDeleteOp *request, const PmbContents *contents, int i, TM_IndexStatus status)
{
	int n = request->ndeltids++;

	pmb_tid_to_pointer(contents->entries[i].tid, &request->deltids[n].tid);
	request->deltids[n].id = n;
	request->status[n] = status;
	request->status[n].idxoffnum = i + 1;
}

/* Standbys must first cancel the queries that could still see those rows. */
static void
log_conflict(PmbHandle *handle, Relation heap, TransactionId newest_removed)
{
	PmbWalConflict record = {handle->storage.id.locator, newest_removed,
							 RelationIsAccessibleInLogicalDecoding(heap)};

	if (TransactionIdIsValid(newest_removed) && XLogStandbyInfoActive() && pmb_needs_wal(&handle->storage))
		pmb_wal_insert(PMB_WAL_CONFLICT, &record, sizeof(record));
}

static void
run_request(PmbHandle *handle, Relation heap, TM_IndexDeleteOp *request, PmbContents *contents)
{
	bool *dead;
	int kept = 0;

	if (request->ndeltids == 0)
		return;
	log_conflict(handle, heap, table_index_delete_tuples(heap, request));

	dead = palloc0(contents->n * sizeof(bool));
	for (int i = 0; i < request->ndeltids; i++)
	{
		const TM_IndexStatus *status = &request->status[request->deltids[i].id];

		dead[status->idxoffnum - 1] = status->knowndeletable;
	}
	for (int i = 0; i < contents->n; i++)
	{
		if (i == contents->newest)
			contents->newest = dead[i] ? -1 : kept;
		if (dead[i])
			continue;
		contents->hinted[kept] = contents->hinted[i];
		contents->entries[kept++] = contents->entries[i];
	}
	contents->thinned |= kept < contents->n;
	contents->n = kept;
}

/* Drop the entries that scans have found dead. */
void
pmb_prune_hinted(PmbHandle *handle, Relation heap, uint32 id, PmbContents *contents)
{
	TM_IndexDeleteOp request = begin_request(handle, id, contents, false);

	for (int i = 0; i < contents->n; i++)
	{
		if (contents->hinted[i])
			add_candidate(&request, contents, i, (TM_IndexStatus){.knowndeletable = true});
	}
	run_request(handle, heap, &request, contents);
}

/* Look for old versions of updated rows, which show as repeated keys.  Found any? */
bool
pmb_prune_old_rows(PmbHandle *handle, Relation heap, uint32 id, PmbContents *contents)
{
	TM_IndexDeleteOp request = begin_request(handle, id, contents, true);
	const PmbEntry *entries = contents->entries;
	bool like_previous = false;
	int before = contents->n;

	for (int i = 0; i < contents->n; i++)
	{
		bool like_next = i + 1 < contents->n && pmb_compare_keys(handle->desc, &entries[i].key, &entries[i + 1].key) == 0;

		add_candidate(&request, contents, i,
					  (TM_IndexStatus){.promising = like_previous || like_next,
									   .freespace = PMB_TID_SIZE + (like_next ? 0 : entries[i].key.len)});
		like_previous = like_next;
	}
	run_request(handle, heap, &request, contents);
	return contents->n < before;
}
