/*
 * spool.c
 *	  Collecting a table's rows for a build, and handing them back in order.
 *
 * Keys that memcmp orders go through a radix sort if they have one length, or
 * if the table's first are short enough to be padded to one.  All others go
 * through tuplesort.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "build/build.h"
#include "build/spool.h"

/* So many bytes of sorted tuples are fetched at a time. */
#define READ_AHEAD 4096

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
	initStringInfo(&spool->ahead);
	MemoryContextSwitchTo(caller);
}

static uint64
most_rows(const PmbSpool *spool)
{
	return (uint64) RelationGetNumberOfBlocks(spool->heap) * MaxHeapTuplesPerPage;
}

static inline bool
is_sampling(const PmbSpool *spool)
{
	return spool->radix == NULL && spool->tuples == NULL;
}

/* Allocates in the current memory context, which the caller deletes. */
PmbSpool *
pmb_spool_begin(PmbHandle *handle, Relation heap, int memory_kb)
{
	const PmbKeyDesc *desc = handle->desc;
	PmbSpool *spool = palloc0(sizeof(PmbSpool));

	spool->heap = heap;
	spool->rel = handle->storage.rel;
	spool->desc = desc;
	spool->memory_kb = memory_kb;
	if (desc->fixed_len > 0 && desc->nordered == desc->natts)
		spool->radix = pmb_radix_begin(desc->fixed_len + PMB_TID_SIZE, most_rows(spool), memory_kb);
	else if (!pmb_is_ordered_by_bytes(desc))
		begin_tuplesort(spool);
	return spool;
}

/* The entry is valid until the next call. */
static inline PmbEntry
form_entry(PmbSpool *spool, PmbTid tagged, const Datum *values, const bool *isnull)
{
	ItemPointerData tid;

	pmb_tid_to_pointer(untag_tid(tagged), &tid);
	pmb_key_form(spool->desc, spool->rel, spool->heap, values, isnull, &tid, &spool->key);
	return (PmbEntry){spool->key.key, tagged, spool->key.fingerprint};
}

/* Returns false if the row's key does not fit a record. */
static bool
add_padded(PmbSpool *spool, PmbTid tagged, const Datum *values, const bool *isnull)
{
	PmbEntry entry = form_entry(spool, tagged, values, isnull);

	if (!pmb_padded_fits(spool->padding, &entry.key))
		return false;
	pmb_padded_write(spool->padding, &entry, pmb_radix_append(spool->radix));
	return true;
}

static inline void
add_to_sort(PmbSpool *spool, PmbTid tagged, Datum *values, bool *isnull)
{
	if (spool->radix != NULL && spool->padding.width == 0)
	{
		char *record = pmb_radix_append(spool->radix);

		pmb_tid_write(record + pmb_encode_ordered(spool->desc, spool->desc->natts, values, isnull, record), tagged);
	}
	else if (spool->radix == NULL || !add_padded(spool, tagged, values, isnull))
	{
		ItemPointerData pointer;

		if (unlikely(spool->tuples == NULL))
			begin_tuplesort(spool);
		pmb_tid_to_pointer(tagged, &pointer);
		tuplesort_putindextuplevalues(spool->tuples, spool->rel, &pointer, values, isnull);
	}
}

/* Choose the sort, and give it the rows that have waited.  Keys that do not fit a record may need half of the memory. */
static void
end_sampling(PmbSpool *spool)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(spool));
	PmbPadding padding = pmb_padding_for(spool->desc, &spool->sample);

	spool->radix = pmb_radix_begin(padding.width, most_rows(spool), spool->memory_kb / 2);
	MemoryContextSwitchTo(caller);
	if (spool->radix == NULL)
		begin_tuplesort(spool);
	else
	{
		spool->padding = padding;
		spool->memory_kb /= 2;
	}

	for (int i = 0; i < spool->sample.n; i++)
	{
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];

		index_deform_tuple(spool->waiting[i], RelationGetDescr(spool->rel), values, isnull);
		add_to_sort(spool, pmb_tid_from_pointer(&spool->waiting[i]->t_tid), values, isnull);
		pfree(spool->waiting[i]);
	}
}

static pg_noinline void
add_to_sample(PmbSpool *spool, PmbTid tagged, Datum *values, bool *isnull)
{
	PmbKeySample *sample = &spool->sample;
	PmbKey key = form_entry(spool, tagged, values, isnull).key;
	IndexTuple tuple = index_form_tuple_context(RelationGetDescr(spool->rel), values, isnull, GetMemoryChunkContext(spool));

	pmb_tid_to_pointer(tagged, &tuple->t_tid);
	spool->waiting[sample->n] = tuple;
	sample->ordered[sample->n] = key.ordered_len;
	sample->rest[sample->n] = key.len - key.ordered_len;
	if (++sample->n == PMB_SAMPLE_SIZE)
		end_sampling(spool);
}

/* An IndexBuildCallback. */
static void
add_row(Relation rel, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *arg)
{
	PmbSpool *spool = arg;
	PmbTid tagged = tag_tid(pmb_tid_from_pointer(tid), alive);

	spool->nrows++;
	if (unlikely(is_sampling(spool)))
		add_to_sample(spool, tagged, values, isnull);
	else
		add_to_sort(spool, tagged, values, isnull);
}

/* Scan the table, or a share of it, and sort.  Returns how many rows it has. */
double
pmb_spool_table(PmbSpool *spool, IndexInfo *info, TableScanDesc scan)
{
	bool report = !IsParallelWorker();
	double heap_tuples;

	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PMB_PHASE_SCAN);
	heap_tuples = table_index_build_scan(spool->heap, spool->rel, info, true, report, add_row, spool, scan);
	if (is_sampling(spool))
		end_sampling(spool);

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

/* Sorted tuples lie anywhere in memory.  In a loop this short, their cache misses overlap. */
static void
read_ahead(PmbSpool *spool)
{
	StringInfo ahead = &spool->ahead;
	IndexTuple tuple;

	resetStringInfo(ahead);
	enlargeStringInfo(ahead, READ_AHEAD + INDEX_SIZE_MASK);
	while (ahead->len < READ_AHEAD && (tuple = tuplesort_getindextuple(spool->tuples, true)) != NULL)
	{
		memcpy(ahead->data + ahead->len, tuple, IndexTupleSize(tuple));
		ahead->len += MAXALIGN(IndexTupleSize(tuple));
	}
}

static bool
next_tuple(PmbSpool *spool, PmbEntry *entry)
{
	StringInfo ahead = &spool->ahead;
	IndexTuple tuple;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (ahead->cursor == ahead->len)
		read_ahead(spool);
	if (ahead->len == 0)
		return false;
	tuple = (IndexTuple) (ahead->data + ahead->cursor);
	ahead->cursor += MAXALIGN(IndexTupleSize(tuple));
	index_deform_tuple(tuple, RelationGetDescr(spool->rel), values, isnull);
	*entry = form_entry(spool, pmb_tid_from_pointer(&tuple->t_tid), values, isnull);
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
