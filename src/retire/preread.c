/*
 * preread.c
 *	  Reading from disk, ahead of need, the pages that will soon be written.
 *
 * A store to a page that is not cached waits for one small read, and does so
 * under a node's lock.  But the nodes show which pages are next: those of leaves
 * that have buffered entries or are about to split.  Asked for together and in
 * order, they cost a tenth as much.  All of this is only advice to the kernel.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/access.h"
#include "pool/request.h"
#include "retire/preread.h"

/* A leaf is about to split if it has no room for so many more items. */
#define SPLIT_SLOTS 4
#define SPLIT_BYTES 256

/* More pages than this could push the first of them out of the cache before they are used. */
#define MAX_PAGES (128 * 1024 * 1024 / PMB_PAGE_SIZE)

#define MAX_STRETCHES 32

typedef struct Wanted
{
	uint8 *pages; /* a bitmap */
	uint32 npages;
	uint32 count;
} Wanted;

/* Has the pool grown, or a version begun to fill, since the last time? */
bool
pmb_preread_is_due(const PmbTree *tree)
{
	return !tree->is_pmem &&
		   (tree->pace.version < tree->log.busy_version || tree->pace.pool_pages + PMB_GROUP_PAGES <= tree->space.npages);
}

static void
want(Wanted *wanted, uint32 page)
{
	if (page >= wanted->npages || pmb_bit_test(wanted->pages, page))
		return;
	pmb_bit_set(wanted->pages, page);
	wanted->count++;
}

/* Without the index's options, which the worker lacks, this takes t_split to be no limit. */
static bool
is_nearly_full(const PmbLeaf *leaf)
{
	PmbLeafFill later = {.count = leaf->fill.count + SPLIT_SLOTS, .low = leaf->fill.low};

	return !pmb_leaf_has_room(&leaf->shape, &later, SPLIT_BYTES, PMB_MAX_SLOTS);
}

/* A node without buffered entries has had no inserts of late. */
static void
want_leaves(Wanted *wanted, PmbTree *tree)
{
	PmbWaiting waiting = pmb_list_waiting(tree, PG_UINT64_MAX);

	for (int i = 0; i < waiting.n && wanted->count <= MAX_PAGES; i++)
	{
		PmbNode *node = pmb_lock_waiting(&waiting, i, LW_SHARED);

		if (node == NULL)
			continue;
		for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
		{
			if (leaf->nbuffered > 0 || is_nearly_full(leaf))
			{
				pmb_leaf_doubt(node, leaf);
				want(wanted, leaf->shape.page);
				want(wanted, pmb_entry_page(tree->space.layout, leaf->id));
			}
		}
		pmb_unlock(node);
		CHECK_FOR_INTERRUPTS();
	}
	pfree(waiting.stubs);
}

/* Splits write to free pages, but which is known only if there are few. */
static void
want_free_pages(Wanted *wanted, PmbSpace *space)
{
	uint32 page = 0;

	if (space->pages.count > wanted->count)
		return;
	while ((page = pmb_space_next_free(space, page + 1)) != 0)
	{
		CHECK_FOR_INTERRUPTS();
		want(wanted, page);
	}
}

/* Ask for the pages of a bitmap that lie between two others. */
static void
request_between(PmbRequest request, const uint8 *pages, uint32 from, uint32 to)
{
	for (uint32 page = from; page < to; page++)
	{
		CHECK_FOR_INTERRUPTS();
		if (pmb_bit_test(pages, page))
			pmb_request_add(&request, page);
	}
	pmb_request_send(&request);
}

/* The caller has entered the tree, and holds no node. */
void
pmb_preread(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	uint32 known = tree->pace.pool_pages;
	Wanted wanted = {.npages = tree->space.npages};

	if (tree->is_pmem)
		return;
	tree->pace.version = tree->log.busy_version;
	tree->pace.pool_pages = wanted.npages;

	/* What the pool has grown by needs no I/O, only pages in the cache. */
	if (wanted.npages > known && !tree->pace.is_on_disk)
		pmb_pool_prefetch(&handle->pool, known, wanted.npages - known);
	if (pmb_pool_seems_cached(&handle->pool, wanted.npages))
		return;

	wanted.pages = palloc0(wanted.npages / BITS_PER_BYTE + 1);
	want_leaves(&wanted, tree);
	want_free_pages(&wanted, &tree->space);
	if (wanted.count <= MAX_PAGES)
		request_between((PmbRequest){&handle->pool}, wanted.pages, 0, wanted.npages);
	pfree(wanted.pages);
}

static int
compare_pages(const void *left, const void *right)
{
	return (*(const uint32 *) left > *(const uint32 *) right) - (*(const uint32 *) left < *(const uint32 *) right);
}

/* Ask for the pages that flushing one of the waiting nodes will write.  The caller holds no node. */
void
pmb_preread_node(PmbHandle *handle, const PmbWaiting *waiting, int i)
{
	PmbNode *node = pmb_lock_waiting(waiting, i, LW_SHARED);
	PmbRequest request = {&handle->pool};
	uint32 pages[PMB_NODE_LEAVES];
	int n = 0;

	if (node == NULL)
		return;
	for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		if (leaf->nbuffered == 0)
			continue;
		pmb_leaf_doubt(node, leaf);
		pages[n++] = leaf->shape.page;
	}
	pmb_unlock(node);

	qsort(pages, n, sizeof(uint32), compare_pages);
	for (int j = 0; j < n; j++)
		pmb_request_add(&request, pages[j]);
	pmb_request_send(&request);
	PMB_CRASH_POINT("large-read-ahead");
}

static void
write_between(PmbHandle *handle, const PmbVersion *version, uint64 build_id, uint32 from, uint32 to)
{
	PmbVersionReader *reader = pmb_version_open(&handle->storage, build_id, version);
	const PmbRecord *record;

	while ((record = pmb_version_next(reader)) != NULL)
	{
		if (record->page >= from && record->page < to)
			pmb_record_write_data(&handle->pool, record);
	}
	pmb_version_close(reader);
}

/*
 * For redo without a tree: store a version's data in a pool that is on disk.  In the
 * order of the log each record would wait for a read, and could lose its page again.
 * So the log is read once for each stretch of the pool that can stay cached.
 */
void
pmb_write_in_stretches(PmbHandle *handle, const PmbVersion *version, const PmbMeta *meta)
{
	Wanted wanted = {.pages = palloc0(meta->pool_pages / BITS_PER_BYTE + 1), .npages = meta->pool_pages};
	PmbVersionReader *reader = pmb_version_open(&handle->storage, meta->build_id, version);
	const PmbRecord *record;
	uint32 stretch;

	while ((record = pmb_version_next(reader)) != NULL)
		want(&wanted, record->page);
	pmb_version_close(reader);

	stretch = Max(PMB_SCALED(MAX_PAGES, 16), wanted.count / MAX_STRETCHES);
	for (uint32 from = 0, to = 0; to < wanted.npages; from = to)
	{
		for (uint32 count = 0; to < wanted.npages && count < stretch; to++)
			count += pmb_bit_test(wanted.pages, to);
		request_between((PmbRequest){&handle->pool, PMB_CHEAP_GAP}, wanted.pages, from, to);
		write_between(handle, version, meta->build_id, from, to < wanted.npages ? to : PG_UINT32_MAX);
		PMB_CRASH_POINT("large-redo-stretch");
	}
	pfree(wanted.pages);
}
