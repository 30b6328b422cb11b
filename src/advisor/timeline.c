/*
 * timeline.c
 *	  The order in which a table's rows were written, estimated from a sample.
 *
 * A row's place says little about its age once VACUUM has made holes or CLUSTER
 * has sorted the table.  Its xmin does, and outlasts both, and freezing too.
 * The quantiles of a sample's xmins turn a difference in age into a number of
 * rows, however many rows a transaction writes.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "advisor/timeline.h"

/* New rows are most often at the table's end, so all of that is read. */
#define TAIL_BLOCKS		 64
#define SCATTERED_BLOCKS 512

/* The recent rows are this share of the table, and at least so many. */
#define RECENT_SHARE	0.01
#define MIN_RECENT_ROWS 1000

/*
 * A HOT update makes no index entry, and its xmin hides when the row's entries
 * were made.  Such a row counts as older than all others.
 */
static double
transactions_since(const PmbTimeline *timeline, HeapTupleHeader tuple)
{
	TransactionId age = timeline->now - HeapTupleHeaderGetRawXmin(tuple);

	if (HeapTupleHeaderIsHeapOnly(tuple))
		return PG_UINT32_MAX;

	/* Only a frozen xmin can be over 2^31 old.  Any other is from after "now". */
	if (age > PG_INT32_MAX && !HeapTupleHeaderXminFrozen(tuple))
		return 0;
	return age;
}

/* Needs the tuple's buffer locked. */
static PmbRow
describe_row(const PmbTimeline *timeline, HeapTupleHeader tuple, ItemPointer tid)
{
	double place = (double) ItemPointerGetBlockNumber(tid) / timeline->nblocks;
	bool is_new_version = (tuple->t_infomask & HEAP_UPDATED) && !HeapTupleHeaderIsHeapOnly(tuple);
	PmbRow row = {.tid = *tid};

	row.age = transactions_since(timeline, tuple) + Max(0.999 - 0.999 * place, 0);
	row.maybe_clustered = timeline->has_clustered_index && HeapTupleHeaderXminFrozen(tuple);
	row.in_arrival_order = !is_new_version && !row.maybe_clustered;
	return row;
}

static Buffer
lock_block(const PmbTimeline *timeline, BlockNumber block)
{
	Buffer buffer;

	CHECK_FOR_INTERRUPTS();
	buffer = ReadBufferExtended(timeline->heap, MAIN_FORKNUM, block, RBM_NORMAL, timeline->strategy);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	return buffer;
}

/* Adds the block's visible rows to the sample. */
static void
sample_block(PmbTimeline *timeline, BlockNumber block, double weight)
{
	Buffer buffer = lock_block(timeline, block);
	Page page = BufferGetPage(buffer);
	OffsetNumber last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleData tuple = {.t_len = ItemIdGetLength(item), .t_tableOid = RelationGetRelid(timeline->heap)};
		PmbRow *row = &timeline->sample[timeline->nsampled];

		if (!ItemIdIsNormal(item))
			continue;
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&tuple.t_self, block, offset);
		if (!HeapTupleSatisfiesVisibility(&tuple, GetActiveSnapshot(), buffer))
			continue;
		*row = describe_row(timeline, tuple.t_data, &tuple.t_self);
		row->weight = weight;
		timeline->nrows += weight;
		timeline->nsampled++;
	}
	UnlockReleaseBuffer(buffer);
}

/* Reads the tail, and one block from each of some equal stretches before it. */
static void
sample_table(PmbTimeline *timeline)
{
	uint64 tail = timeline->nblocks - Min(timeline->nblocks, TAIL_BLOCKS);

	timeline->sample = palloc(sizeof(PmbRow) * MaxHeapTuplesPerPage * (SCATTERED_BLOCKS + TAIL_BLOCKS));
	for (int i = 0; i < SCATTERED_BLOCKS; i++)
	{
		uint64 start = tail * i / SCATTERED_BLOCKS;
		uint64 end = tail * (i + 1) / SCATTERED_BLOCKS;

		if (start < end)
			sample_block(timeline, pg_prng_uint64_range(&timeline->random, start, end - 1), (double) (end - start));
	}
	for (BlockNumber block = tail; block < timeline->nblocks; block++)
		sample_block(timeline, block, 1);
}

static int
compare_ages(const void *left, const void *right)
{
	const PmbRow *a = left;
	const PmbRow *b = right;

	return (a->age > b->age) - (a->age < b->age);
}

static void
cut_spans(PmbTimeline *timeline)
{
	double newer = 0;
	int span = 0;

	for (int i = 0; i < timeline->nsampled; i++)
	{
		newer += timeline->sample[i].weight;
		while (span < PMB_TIMELINE_SPANS && newer >= timeline->nrows * span / PMB_TIMELINE_SPANS)
			timeline->ages[span++] = timeline->sample[i].age;
		timeline->ages[PMB_TIMELINE_SPANS] = timeline->sample[i].age;
	}
}

/*
 * Only their places order the rows of one transaction.  So if it wrote a whole
 * span and CLUSTER has moved them, nothing tells how they arrived.
 */
static bool
order_is_lost(const PmbTimeline *timeline, const PmbRow *row)
{
	if (!row->maybe_clustered)
		return false;
	for (int span = 0; span < PMB_TIMELINE_SPANS; span++)
		if (floor(timeline->ages[span]) == floor(row->age) && floor(timeline->ages[span + 1]) == floor(row->age))
			return true;
	return false;
}

static int
count_recent(const PmbTimeline *timeline)
{
	double wanted = Max(timeline->nrows * RECENT_SHARE, MIN_RECENT_ROWS);
	int count = 0;

	while (count < timeline->nsampled && wanted > 0 && !order_is_lost(timeline, &timeline->sample[count]))
		wanted -= timeline->sample[count++].weight;
	return count;
}

static bool
has_clustered_index(Relation heap)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(heap))
		if (get_index_isclustered(lfirst_oid(cell)))
			return true;
	return false;
}

/* Needs a locked heap table and an active snapshot.  An unchanged table gives the same sample again. */
PmbTimeline *
pmb_timeline_read(Relation heap)
{
	PmbTimeline *timeline = palloc0(sizeof(PmbTimeline));

	Assert(heap->rd_tableam == GetHeapamTableAmRoutine() && ActiveSnapshotSet());
	timeline->heap = heap;
	timeline->strategy = GetAccessStrategy(BAS_BULKREAD);
	timeline->now = ReadNextTransactionId();
	timeline->has_clustered_index = has_clustered_index(heap);
	timeline->nblocks = RelationGetNumberOfBlocks(heap);
	pg_prng_seed(&timeline->random, 0);

	sample_table(timeline);
	qsort(timeline->sample, timeline->nsampled, sizeof(PmbRow), compare_ages);
	cut_spans(timeline);
	timeline->nrecent = count_recent(timeline);
	return timeline;
}

/* Draws recent rows that each stand for an equal share of them.  Returns npicks, or 0 if there are none. */
int
pmb_timeline_pick(PmbTimeline *timeline, const PmbRow **picks, int npicks)
{
	double total = 0;
	double passed = 0;
	int next = 0;

	if (timeline->nrecent == 0)
		return 0;
	for (int i = 0; i < timeline->nrecent; i++)
		total += timeline->sample[i].weight;
	for (int i = 0; i < npicks; i++)
	{
		double target = total * (i + pg_prng_double(&timeline->random)) / npicks;

		while (next < timeline->nrecent - 1 && passed + timeline->sample[next].weight <= target)
			passed += timeline->sample[next++].weight;
		picks[i] = &timeline->sample[next];
	}
	return npicks;
}

/* Describes the row that an index entry names, visible or not.  Returns false if it has been pruned. */
bool
pmb_timeline_look_up(const PmbTimeline *timeline, ItemPointer tid, PmbRow *row)
{
	Buffer buffer = lock_block(timeline, ItemPointerGetBlockNumber(tid));
	Page page = BufferGetPage(buffer);
	OffsetNumber offset = ItemPointerGetOffsetNumber(tid);
	bool found = false;

	if (offset <= PageGetMaxOffsetNumber(page))
	{
		ItemId item = PageGetItemId(page, offset);

		if (ItemIdIsRedirected(item))
			item = PageGetItemId(page, ItemIdGetRedirect(item));
		found = ItemIdIsNormal(item);
		if (found)
			*row = describe_row(timeline, (HeapTupleHeader) PageGetItem(page, item), tid);
	}
	UnlockReleaseBuffer(buffer);
	return found;
}

/* How many of the table's rows are newer than the given age. */
static double
rows_newer_than(const PmbTimeline *timeline, double age)
{
	const double *ages = timeline->ages;
	int span = 0;

	if (age <= ages[0])
		return 0;
	while (span < PMB_TIMELINE_SPANS && age > ages[span + 1])
		span++;
	if (span == PMB_TIMELINE_SPANS)
		return timeline->nrows;
	return (span + (age - ages[span]) / (ages[span + 1] - ages[span])) * timeline->nrows / PMB_TIMELINE_SPANS;
}

/* How many rows were written after one of the two and before the other. */
double
pmb_rows_between(const PmbTimeline *timeline, const PmbRow *a, const PmbRow *b)
{
	return fabs(rows_newer_than(timeline, a->age) - rows_newer_than(timeline, b->age));
}
