/*
 * spool.c
 *	  Collecting a table's rows for a build, and handing them back in order.
 *
 * Keys of one length that memcmp orders go through a radix sort, and all others
 * through tuplesort.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "pgstat.h"

#include "build/build.h"
#include "build/spool.h"

Relation (*pmb_relation_for_sort_hook)(Relation rel);

/*
 * A dead row does not count against uniqueness.  That is noted in the lowest
 * bit of its offset number, where it does not disturb the order.
 */
static inline PmbTid
tag_tid(PmbTid tid, bool alive)
{
	return (tid & ~UINT64CONST(0xffff)) | (tid & 0x7fff) << 1 | alive;
}

static inline PmbTid
untag_tid(PmbTid tagged)
{
	return (tagged & ~UINT64CONST(0xffff)) | (tagged & 0xffff) >> 1;
}

/* Allocates in the current memory context, which the caller deletes. */
PmbSpool *
pmb_spool_begin(PmbHandle *handle, Relation heap, int memory_kb)
{
	const PmbKeyDesc *desc = handle->desc;
	PmbSpool *spool = palloc0(sizeof(PmbSpool));
	uint64 most_rows = (uint64) RelationGetNumberOfBlocks(heap) * MaxHeapTuplesPerPage;

	spool->heap = heap;
	spool->rel = handle->storage.rel;
	spool->desc = desc;
	if (desc->fixed_len > 0 && desc->nordered == desc->natts)
		spool->radix = pmb_radix_begin(desc->fixed_len + PMB_TID_SIZE, most_rows, memory_kb);
	if (spool->radix == NULL)
		spool->tuples = tuplesort_begin_index_btree(heap, pmb_relation_for_sort_hook != NULL ? pmb_relation_for_sort_hook(spool->rel) : spool->rel, false, false,
													memory_kb, NULL, TUPLESORT_NONE);
	return spool;
}

/* An IndexBuildCallback. */
static void
add_row(Relation rel, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *arg)
{
	PmbSpool *spool = arg;
	PmbTid tagged = tag_tid(pmb_tid_from_pointer(tid), alive);

	spool->nrows++;
	if (spool->radix != NULL)
	{
		char *record = pmb_radix_append(spool->radix);

		pmb_tid_write(record + pmb_encode_ordered(spool->desc, spool->desc->natts, values, isnull, record), tagged);
	}
	else
	{
		ItemPointerData pointer;

		pmb_tid_to_pointer(tagged, &pointer);
		tuplesort_putindextuplevalues(spool->tuples, rel, &pointer, values, isnull);
	}
}

/* Scan the table, or a share of it, and sort.  Returns how many rows it has. */
double
pmb_spool_table(PmbSpool *spool, IndexInfo *info, TableScanDesc scan)
{
	bool report = !IsParallelWorker();
	double heap_tuples;

	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PMB_PHASE_SCAN);
	heap_tuples = table_index_build_scan(spool->heap, spool->rel, info, true, report, add_row, spool, scan);

	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PMB_PHASE_SORT);
	if (spool->radix != NULL)
		pmb_radix_finish(spool->radix);
	else
		tuplesort_performsort(spool->tuples);
	return heap_tuples;
}

static bool
next_record(PmbSpool *spool, PmbEntry *entry)
{
	const char *record = pmb_radix_next(spool->radix);
	int len = spool->desc->fixed_len;

	if (record != NULL)
		*entry = (PmbEntry){pmb_whole_key(spool->desc, record, len), pmb_tid_read(record + len),
							pmb_fingerprint(0, record, len)};
	return record != NULL;
}

static bool
next_tuple(PmbSpool *spool, PmbEntry *entry)
{
	IndexTuple tuple = tuplesort_getindextuple(spool->tuples, true);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	ItemPointerData tid;

	if (tuple == NULL)
		return false;
	entry->tid = pmb_tid_from_pointer(&tuple->t_tid);
	pmb_tid_to_pointer(untag_tid(entry->tid), &tid);
	index_deform_tuple(tuple, RelationGetDescr(spool->rel), values, isnull);
	pmb_key_form(spool->desc, spool->rel, spool->heap, values, isnull, &tid, &spool->key);
	entry->key = spool->key.key;
	entry->fingerprint = spool->key.fingerprint;
	return true;
}

/* The entry is valid until the next call. */
bool
pmb_spool_next(PmbSpool *spool, PmbEntry *entry, bool *alive)
{
	if (!(spool->radix != NULL ? next_record(spool, entry) : next_tuple(spool, entry)))
		return false;
	*alive = entry->tid & 1;
	entry->tid = untag_tid(entry->tid);
	return true;
}

void
pmb_spool_end(PmbSpool *spool)
{
	if (spool->radix != NULL)
		pmb_radix_end(spool->radix);
	else
		tuplesort_end(spool->tuples);
}
