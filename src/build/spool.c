/*
 * spool.c
 *	  Collecting a table's rows for a build, and handing them back in order.
 *
 * Keys that memcmp orders go through a radix sort if they have one length, or
 * are short enough to be padded to one.  All others go through tuplesort.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "pgstat.h"
#include "utils/memutils.h"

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

static void
begin_tuplesort(PmbSpool *spool)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(spool));
	Relation rel = pmb_relation_for_sort_hook != NULL ? pmb_relation_for_sort_hook(spool->rel) : spool->rel;

	spool->tuples = tuplesort_begin_index_btree(spool->heap, rel, false, false, spool->memory_kb, NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
}

/* The keys that do not fit may need the other half of the memory. */
static void
begin_padded(PmbSpool *spool, uint64 most_rows)
{
	PmbPadding padding = pmb_padding_for(spool->desc, RelationGetDescr(spool->rel));

	if (padding.width > 0)
		spool->radix = pmb_radix_begin(padding.width, most_rows, spool->memory_kb / 2);
	if (spool->radix == NULL)
		return;
	spool->padding = padding;
	spool->memory_kb /= 2;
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
	spool->memory_kb = memory_kb;
	if (desc->fixed_len > 0 && desc->nordered == desc->natts)
		spool->radix = pmb_radix_begin(desc->fixed_len + PMB_TID_SIZE, most_rows, memory_kb);
	else
		begin_padded(spool, most_rows);
	if (spool->radix == NULL)
		begin_tuplesort(spool);
	return spool;
}

/* Returns false if the row's key does not fit a record. */
static bool
add_padded(PmbSpool *spool, ItemPointer tid, PmbTid tagged, const Datum *values, const bool *isnull)
{
	PmbEntry entry;

	pmb_key_form(spool->desc, spool->rel, spool->heap, values, isnull, tid, &spool->key);
	entry = (PmbEntry){spool->key.key, tagged, spool->key.fingerprint};
	if (!pmb_padded_fits(spool->padding, &entry.key))
		return false;
	pmb_padded_write(spool->padding, &entry, pmb_radix_append(spool->radix));
	return true;
}

/* An IndexBuildCallback. */
static void
add_row(Relation rel, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *arg)
{
	PmbSpool *spool = arg;
	PmbTid tagged = tag_tid(pmb_tid_from_pointer(tid), alive);

	spool->nrows++;
	if (spool->radix != NULL && spool->padding.width == 0)
	{
		char *record = pmb_radix_append(spool->radix);

		pmb_tid_write(record + pmb_encode_ordered(spool->desc, spool->desc->natts, values, isnull, record), tagged);
	}
	else if (spool->radix == NULL || !add_padded(spool, tid, tagged, values, isnull))
	{
		ItemPointerData pointer;

		if (unlikely(spool->tuples == NULL))
			begin_tuplesort(spool);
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
	if (spool->tuples != NULL)
		tuplesort_performsort(spool->tuples);
	return heap_tuples;
}

static bool
next_record(PmbSpool *spool, PmbEntry *entry)
{
	const char *record = pmb_radix_next(spool->radix);
	int len = spool->desc->fixed_len;

	if (record != NULL && spool->padding.width > 0)
		pmb_padded_read(spool->padding, spool->desc, record, spool->record_key, entry);
	else if (record != NULL)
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

/* Either sort may be asked again after its end. */
static bool
next_of_both(PmbSpool *spool, PmbEntry *entry)
{
	spool->has_record = spool->has_record || next_record(spool, &spool->next_record);
	spool->has_tuple = spool->has_tuple || next_tuple(spool, &spool->next_tuple);
	if (spool->has_record &&
		(!spool->has_tuple || pmb_compare_entries(spool->desc, &spool->next_record, &spool->next_tuple) < 0))
	{
		*entry = spool->next_record;
		spool->has_record = false;
		return true;
	}
	if (!spool->has_tuple)
		return false;
	*entry = spool->next_tuple;
	spool->has_tuple = false;
	return true;
}

static inline bool
next_entry(PmbSpool *spool, PmbEntry *entry)
{
	if (spool->tuples == NULL)
		return next_record(spool, entry);
	return spool->radix == NULL ? next_tuple(spool, entry) : next_of_both(spool, entry);
}

/* The entry is valid until the next call. */
bool
pmb_spool_next(PmbSpool *spool, PmbEntry *entry, bool *alive)
{
	if (!next_entry(spool, entry))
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
	if (spool->tuples != NULL)
		tuplesort_end(spool->tuples);
}
