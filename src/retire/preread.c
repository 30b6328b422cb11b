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
#include "optimizer/optimizer.h"

#include "cache/access.h"
#include "retire/preread.h"

/* Up to so many pages, one for each SAMPLE_SPACING, tell whether any are on disk. */
#define MAX_SAMPLES	   64
#define SAMPLE_SPACING 32

/* A leaf is about to split if it has no room for so many more items. */
#define SPLIT_SLOTS 4
#define SPLIT_BYTES 256

/* Reading through a gap of this many pages is cheaper than another request. */
#define MAX_GAP 4

/* Reading more than this share of effective_cache_size could push out the first of it. */
#define CACHE_DIVISOR 4

typedef struct Wanted
{
	uint8 *pages; /* a bitmap */
	uint32 npages;
	uint32 count;
	uint64 limit; /* on what is read, with the gaps */
} Wanted;

/* Has the pool grown, or a version begun to fill, since the last time? */
bool
pmb_preread_is_due(const PmbTree *tree)
{
	return !tree->is_pmem &&
		   (tree->preread.version < tree->log.busy_version || tree->preread.pool_pages + PMB_GROUP_PAGES <= tree->space.npages);
}

static bool
seems_cached(PmbHandle *handle, uint32 npages)
{
	uint32 stride = Max(npages / MAX_SAMPLES, SAMPLE_SPACING);

	/* Each version looks at other pages. */
	for (uint32 page = pmb_log_open_version(&handle->tree->log) % stride; page < npages; page += stride)
	{
		if (!pmb_pool_is_cached(&handle->pool, page))
			return false;
	}
	return true;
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

	for (int i = 0; i < waiting.n; i++)
	{
		PmbNode *node = pmb_lock_waiting(&waiting, i, LW_SHARED);

		if (node == NULL)
			continue;
		for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
		{
			if (leaf->nbuffered > 0 || is_nearly_full(leaf))
			{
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

static void
request(PmbPool *pool, const Wanted *wanted)
{
	uint64 left = wanted->limit;

	for (uint32 first = 0; first < wanted->npages && left > 0; first++)
	{
		uint32 end = Min(wanted->npages, first + left);
		uint32 last = first;

		if (!pmb_bit_test(wanted->pages, first))
			continue;
		for (uint32 page = first + 1; page < end && page <= last + 1 + MAX_GAP; page++)
		{
			if (pmb_bit_test(wanted->pages, page))
				last = page;
		}
		CHECK_FOR_INTERRUPTS();
		pmb_pool_prefetch(pool, first, last - first + 1);
		left -= last - first + 1;
		first = last;
	}
}

/* The caller has entered the tree, and holds no node. */
void
pmb_preread(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	uint32 known = tree->preread.pool_pages;
	Wanted wanted = {.npages = tree->space.npages,
					 .limit = (uint64) effective_cache_size * BLCKSZ / PMB_PAGE_SIZE / CACHE_DIVISOR};

	if (tree->is_pmem)
		return;
	tree->preread.version = tree->log.busy_version;
	tree->preread.pool_pages = wanted.npages;

	/* What the pool has grown by needs no I/O, only pages in the cache. */
	if (wanted.npages > known)
		pmb_pool_prefetch(&handle->pool, known, wanted.npages - known);
	if (seems_cached(handle, wanted.npages))
		return;

	wanted.pages = palloc0(wanted.npages / BITS_PER_BYTE + 1);
	want_leaves(&wanted, tree);
	want_free_pages(&wanted, &tree->space);
	request(&handle->pool, &wanted);
	pfree(wanted.pages);
}
