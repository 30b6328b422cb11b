/*
 * leaf.c
 *	  How often the btree leaf of a row is written.
 *
 * A leaf's entries tell its history.  If 300 of them arrived while the table
 * took 300 rows, keys ascend.  If it took 30,000 meanwhile, keys go to a hundred
 * places, and if the leaf's entries are of all ages, keys are random.  That holds
 * for any type, order or expression, and needs no unbroken run of recent rows,
 * which a sample of a large table could not supply.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "access/xlog.h"
#include "common/pg_lzcompress.h"

#include "advisor/leaf.h"
#include "base/compat.h"

/* How many of a leaf's rows are looked up.  Each can cost a read from disk. */
#define PROBES 15

/*
 * Rows that were written together, as an order's lines are, lie within this many
 * rows of each other.  In a small table chance hides a short burst from the long reach.
 */
#define SHORT_REACH 10
#define LONG_REACH	100

typedef struct Leaf
{
	PGAlignedBlock page;
	ItemPointerData tids[MaxTIDsPerBTreePage];
	int ntids;
} Leaf;

static void
copy_leaf(Relation heap, Relation btree, IndexTuple entry, Leaf *leaf)
{
	Buffer buffer;

	(void) pmb_btree_search(btree, heap, _bt_mkscankey(btree, entry), &buffer);
	if (!BufferIsValid(buffer))
		ereport(ERROR,
				(errcode(ERRCODE_INDEX_CORRUPTED),
				 errmsg("index \"%s\" is empty, but its table is not", RelationGetRelationName(btree))));
	memcpy(leaf->page.data, BufferGetPage(buffer), BLCKSZ);
	_bt_relbuf(btree, buffer);
}

static void
list_tids(Leaf *leaf)
{
	Page page = leaf->page.data;
	OffsetNumber last = PageGetMaxOffsetNumber(page);

	leaf->ntids = 0;
	for (OffsetNumber offset = P_FIRSTDATAKEY(BTPageGetOpaque(page)); offset <= last; offset++)
	{
		IndexTuple entry = (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));
		bool is_list = BTreeTupleIsPosting(entry);
		int count = is_list ? BTreeTupleGetNPosting(entry) : 1;

		for (int i = 0; i < count && leaf->ntids < MaxTIDsPerBTreePage; i++)
			leaf->tids[leaf->ntids++] = is_list ? *BTreeTupleGetPostingN(entry, i) : entry->t_tid;
	}
}

/* How many of the table's rows lie between two places. */
static double
rows_apart(const PmbTimeline *timeline, const ItemPointerData *a, const ItemPointerData *b)
{
	double blocks = (double) ItemPointerGetBlockNumber(a) - (double) ItemPointerGetBlockNumber(b);

	return fabs(blocks * timeline->nrows / timeline->nblocks +
				ItemPointerGetOffsetNumber(a) - ItemPointerGetOffsetNumber(b));
}

static int
compare_doubles(const void *left, const void *right)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

/*
 * The length of a stretch over which points lie evenly, from their distances to
 * its end.  The nearest quarter decides, so that a leaf that is busy now may
 * also hold old entries.
 */
static double
stretch_of(double *distances, int count)
{
	int nearest = (count + 3) / 4;

	if (count == 0)
		return 0;
	qsort(distances, count, sizeof(double), compare_doubles);
	return distances[nearest - 1] * (count + 1) / nearest;
}

/* How many rows the table took while the leaf took its own. */
static double
rows_while_filling(PmbTimeline *timeline, Leaf *leaf, const PmbRow *row)
{
	double by_age[PROBES];
	double by_place[PROBES];
	double age_stretch;
	double place_stretch;
	int count = 0;

	for (int i = 0; i < PROBES && leaf->ntids > 0; i++)
	{
		int probe = (int) ((i + pg_prng_double(&timeline->random)) * leaf->ntids / PROBES);
		ItemPointer tid = &leaf->tids[Min(probe, leaf->ntids - 1)];
		PmbRow other;

		if (rows_apart(timeline, &row->tid, tid) == 0 || !pmb_timeline_look_up(timeline, tid, &other))
			continue;
		by_age[count] = pmb_rows_between(timeline, row, &other);
		by_place[count++] = rows_apart(timeline, &row->tid, tid);
	}
	age_stretch = stretch_of(by_age, count);
	place_stretch = stretch_of(by_place, count);

	/*
	 * Ages mislead after HOT updates, and where long transactions ran side by
	 * side.  Rows that lie far closer than their ages suggest came together.
	 */
	return row->in_arrival_order && 8 * place_stretch < age_stretch ? place_stretch : age_stretch;
}

/* How many of the leaf's rows were written together with the given one, and lie within "reach" rows of it. */
static double
rows_in_burst(const PmbTimeline *timeline, Leaf *leaf, const PmbRow *row, int reach)
{
	/* Ages tell no finer than a block. */
	double same_time = reach + 2 * timeline->nrows / timeline->nblocks;
	double by_chance = 2 * reach * leaf->ntids / timeline->nrows;
	double count = 0;

	for (int i = 0; i < leaf->ntids; i++)
	{
		PmbRow other;

		if (rows_apart(timeline, &row->tid, &leaf->tids[i]) <= reach &&
			pmb_timeline_look_up(timeline, &leaf->tids[i], &other) &&
			pmb_rows_between(timeline, row, &other) <= same_time)
			count++;
	}

	/* Some rows lie that near by chance, so only a clear excess is a burst. */
	return count - 1 > by_chance + 2 * sqrt(by_chance) ? count - by_chance : 1;
}

/* pglz stands in for whichever method wal_compression names. */
static int
image_bytes(Relation btree, Leaf *leaf)
{
	PageHeader header = (PageHeader) leaf->page.data;
	int hole = header->pd_upper - header->pd_lower;
	char compressed[PGLZ_MAX_OUTPUT(BLCKSZ)];
	int bytes = -1;

	if (!RelationIsPermanent(btree) || !fullPageWrites)
		return 0;
	if (wal_compression != WAL_COMPRESSION_NONE)
	{
		memset(leaf->page.data + header->pd_lower, 0, hole);
		bytes = pglz_compress(leaf->page.data, BLCKSZ, compressed, PGLZ_strategy_default);
	}
	return bytes >= 0 ? Min(bytes, BLCKSZ - hole) : BLCKSZ - hole;
}

/* "entry" is the row's index tuple.  Runs the btree's comparison functions, and leaks memory. */
PmbLeafUse
pmb_leaf_use(PmbTimeline *timeline, Relation btree, const PmbRow *row, IndexTuple entry)
{
	Leaf *leaf = palloc(sizeof(Leaf));
	PmbLeafUse use;
	double stretch;

	Assert(btree->rd_rel->relam == BTREE_AM_OID);
	copy_leaf(timeline->heap, btree, entry, leaf);
	list_tids(leaf);
	stretch = rows_while_filling(timeline, leaf, row);
	use.gap = Max(stretch / Max(leaf->ntids, 1), 1);
	use.burst = fmax(rows_in_burst(timeline, leaf, row, SHORT_REACH), rows_in_burst(timeline, leaf, row, LONG_REACH));
	use.image_bytes = image_bytes(btree, leaf);
	return use;
}
