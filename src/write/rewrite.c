/*
 * rewrite.c
 *	  Replacing leaves by fresh ones.
 */
#include "postgres.h"

#include "storage/predicate.h"
#include "utils/memutils.h"

#include "format/squeeze.h"
#include "write/newness.h"
#include "write/rewrite.h"

/* Each new leaf's ranges and fence, and the record that commits them. */
#define MAX_RECORDS (PMB_MAX_NEW_LEAVES * (PMB_MAX_RANGES + 1) + 1)

/* Switch to a memory context that pmb_scratch_end frees.  Returns the old one. */
MemoryContext
pmb_scratch_begin(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "pmbtree rewrite",
													   ALLOCSET_DEFAULT_SIZES));
}

void
pmb_scratch_end(MemoryContext caller)
{
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The live entries of adjacent leaves of one node. */
PmbContents
pmb_read_contents(PmbHandle *handle, PmbPlace place, int nleaves)
{
	PmbLeafCopy copy;
	PmbContents contents = {.entries = palloc(nleaves * PMB_MAX_ENTRIES * sizeof(PmbEntry)),
							.hinted = palloc(nleaves * PMB_MAX_ENTRIES * sizeof(bool)),
							.newest = -1};

	for (; nleaves > 0; nleaves--, place.position++)
	{
		const PmbLeaf *leaf = pmb_leaf_at(place);

		pmb_leaf_copy(handle, place, false, &copy);
		pmb_copy_select(handle->desc, &copy, NULL, NULL);
		pmb_copy_entries(handle->desc, &copy, contents.entries + contents.n);
		for (int i = 0; i < copy.nrefs; i++, contents.n++)
		{
			contents.hinted[contents.n] = pmb_bit_test(pmb_hinted_slots(leaf), copy.refs[i].slot);
			if (copy.refs[i].slot == copy.fill.count - 1)
				contents.newest = contents.n;
		}
	}
	return contents;
}

/* What is wrong with the order of a leaf's entries between its fences, for pmb_leaf_corrupt, or NULL. */
const char *
pmb_find_disorder(const PmbKeyDesc *desc, const PmbContents *contents, const PmbFence *low, const PmbFence *high)
{
	const PmbEntry *entries = contents->entries;

	for (int i = 1; i < contents->n; i++)
	{
		if (pmb_compare_entries(desc, &entries[i - 1], &entries[i]) >= 0)
			return "has entries out of order";
	}
	if (contents->n > 0 && (pmb_compare_entry_with_fence(desc, &entries[0], low) < 0 ||
							(high != NULL && pmb_compare_entry_with_fence(desc, &entries[contents->n - 1], high) >= 0)))
		return "has an entry outside its fences";
	return NULL;
}

static PmbFence *
high_fence_of(PmbPlace place, int nleaves)
{
	return pmb_high_fence(place.node, place.position + nleaves - 1);
}

/* How full one leaf in place of these would be, with one more entry unless NULL. */
int
pmb_contents_fullness(PmbHandle *handle, PmbPlace place, int nleaves, const PmbContents *contents,
					  const PmbEntry *incoming)
{
	PmbRunSize size = pmb_run_measure(pmb_empty_run(handle), contents->entries, contents->n);

	if (incoming != NULL)
		pmb_run_add(&size, NULL, incoming);
	return pmb_run_fullness(&size, pmb_leaf_prefix(pmb_leaf_at(place)->fence, high_fence_of(place, nleaves)));
}

/* Replace leaves by one, which keeps reserve bytes free if it can. */
PmbNeed
pmb_rewrite(PmbHandle *handle, PmbPlace place, int nleaves, const PmbContents *contents, int reserve)
{
	PmbLeafImage image;

	pmb_image_build(&image, pmb_empty_run(handle), contents->entries,
					contents->n, pmb_leaf_at(place)->fence, high_fence_of(place, nleaves), reserve);
	return pmb_replace(handle, place, nleaves, &image, 1, contents->thinned);
}

static PmbRecord
image_record(uint32 page, int offset, const void *data, int len)
{
	return (PmbRecord){.type = PMB_RECORD_IMAGE, .page = page, .slot = {.item = data, .len = len, .offset = offset}};
}

/* Returns the end of the records. */
static PmbRecord *
add_image_records(const PmbKeyDesc *desc, PmbRecord *next, const PmbLeafImage *image, char *squeezed)
{
	const PmbFence *fence = image->fence;

	if (image->shape.width > 0 && !PMB_WITHOUT(PMB_SQUEEZE))
		*next++ = (PmbRecord){.type = PMB_RECORD_RUN,
							  .page = image->shape.page,
							  .slot = {.item = squeezed, .len = pmb_squeeze(image, desc->match_len, squeezed)},
							  .unsqueezed = image->page};
	else
	{
		for (const PmbRange *range = image->ranges; range < image->ranges + image->nranges; range++)
			*next++ = image_record(image->shape.page, range->offset, image->page + range->offset, range->len);
	}
	if (image->needs_fence_page)
		*next++ = image_record(image->shape.fence_page, PMB_PAGE_SIZE - fence->size, fence, fence->size);
	return next;
}

/* Returns how many pages they will free. */
static int
describe_old_leaves(PmbReplacement *change, const PmbLeaf *leaves)
{
	int npages = 0;

	for (int i = 0; i < change->nold; i++)
	{
		change->old[i] = (PmbOldLeaf){leaves[i].id, leaves[i].shape.page, leaves[i].shape.fence_page};
		npages += 1 + pmb_has_fence_page(leaves[i].shape.page, leaves[i].shape.fence_page);
	}
	return npages;
}

/* Serializable transactions lock leaves by their ids. */
static void
move_predicate_locks(Relation index, const PmbReplacement *change)
{
	for (int i = 1; i < change->nnew; i++)
		PredicateLockPageSplit(index, change->old[0].id, change->new[i].id);
	for (int i = 1; i < change->nold; i++)
		PredicateLockPageCombine(index, change->old[i].id, change->old[0].id);
}

static PmbNeed
log_replacement(PmbHandle *handle, PmbPlace place, PmbReplacement *change, PmbLeafImage *images,
				const uint32 *pages)
{
	PmbRecord records[MAX_RECORDS];
	PmbRecord *end = records;
	char encoded[sizeof(PmbReplacement)];
	char squeezed[PMB_MAX_NEW_LEAVES][PMB_MAX_SQUEEZED];

	for (int i = 0; i < change->nnew; i++)
	{
		PmbLeafImage *image = &images[i];
		PmbNewLeaf *leaf = &change->new[i];
		uint32 page = *pages++;

		pmb_image_place(image, handle->tree->log.build_id, page, image->needs_fence_page ? *pages++ : 0);
		image->shape.next = i + 1 < change->nnew ? leaf[1].id : pmb_leaf_at(place)[change->nold - 1].shape.next;
		leaf->shape = pmb_shape_part(leaf->id, &image->shape, image->fence);
		leaf->fill = image->fill;
		end = add_image_records(handle->desc, end, image, squeezed[i]);
	}
	*end++ = pmb_replace_record(change, encoded);

	/* First, since it can fail, and a lock too many does no harm. */
	move_predicate_locks(handle->storage.rel, change);
	return pmb_change(handle, place, records, end - records);
}

static void
give_back(PmbSpace *space, const PmbReplacement *change, const uint32 *pages, int npages)
{
	pmb_space_give(space, &space->pages, pages, npages);
	pmb_space_give(space, &space->ids, &change->new[1].id, change->nnew - 1);
}

/* An error can only come before the change is logged, and retries must not use up the pool. */
static PmbNeed
log_or_give_back(PmbHandle *handle, PmbPlace place, PmbReplacement *change, PmbLeafImage *images,
				 const uint32 *pages, int npages)
{
	volatile PmbNeed need = PMB_NEED_POOL;

	PG_TRY();
	{
		need = log_replacement(handle, place, change, images, pages);
	}
	PG_FINALLY();
	{
		if (need != PMB_NEED_NOTHING)
			give_back(&handle->tree->space, change, pages, npages);
	}
	PG_END_TRY();
	return need;
}

/* Put one or two leaves in place of nold.  Thinned says that they lack some of its live entries. */
PmbNeed
pmb_replace(PmbHandle *handle, PmbPlace place, int nold, PmbLeafImage *images, int nnew, bool thinned)
{
	PmbSpace *space = &handle->tree->space;
	PmbLog *log = &handle->tree->log;
	const PmbLeaf *old = pmb_leaf_at(place);
	PmbReplacement change = {.nold = nold, .nnew = nnew, .new[0] = {.id = old->id, .flags = thinned ? 0 : PMB_KEEPS_ALL}};
	bool had_filter = pmb_has_filter(old);
	int nfreed = describe_old_leaves(&change, old);
	uint32 pages[2 * PMB_MAX_NEW_LEAVES];
	int npages = 0;
	PmbNeed need;

	Assert(pmb_is_write_locked(place.node) && nold <= PMB_MAX_OLD_LEAVES && nnew <= PMB_MAX_NEW_LEAVES);
	for (int i = 0; i < nnew; i++)
		npages += 1 + images[i].needs_fence_page;
	if (!pmb_space_take(space, old->shape.page, pages, npages, nnew > 1 ? &change.new[1].id : NULL))
		return PMB_NEED_POOL;

	need = log_or_give_back(handle, place, &change, images, pages, npages);
	if (need == PMB_NEED_NOTHING)
	{
		pg_atomic_fetch_add_u32(&space->pending, nfreed);
		if (nnew > 1)
			pmb_count(handle->tree, PMB_COUNT_LEAF_SPLITS, 1);
		else
			pmb_count(handle->tree, nold > 1 ? PMB_COUNT_LEAF_MERGES : PMB_COUNT_LEAF_REWRITES, 1);

		/* A small log's limit rises with the leaves. */
		if (unlikely(log->is_tight) && nnew > 1 && pmb_log_may_grow(log, pmb_space_used_ids(space), false))
			log->is_tight = false;

		/* While their pages are cached. */
		for (int i = 0; had_filter && i < nnew; i++)
			pmb_filter_learn(handle, (PmbPlace){place.node, place.position + i});
	}
	return need;
}
