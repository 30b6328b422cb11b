/*
 * bulk.c
 *	  Cutting sorted entries into the leaves of a new pool.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "build/bulk.h"
#include "log/pages.h"

/* The keys of a leaf, each with its prefix, and two that do not fit. */
#define KEY_SPACE (PMB_MAX_SLOTS * PMB_MAX_PREFIX + PMB_PAGE_SIZE + 2 * PMB_MAX_KEY_SIZE + PMB_KEY_SLACK)

struct PmbBulk
{
	PmbHandle *handle;
	MemoryContext scratch;
	uint64 build_id;
	int target; /* fullness */
	PmbRunSize empty;

	/* The leaf that is being filled. */
	PmbRunSize size;
	int prefix; /* if its high fence had its last entry's key */
	int nentries;
	int key_bytes;
	PmbEntry entries[PMB_MAX_ENTRIES + 2];
	char keys[KEY_SPACE];

	/* The group that is being filled, and its first unused page. */
	uint32 next_page;
	char group[PMB_GROUP_PAGES * PMB_PAGE_SIZE];

	PmbFenceBuffer low; /* of the leaf that is being filled */
};

static uint32
leaf_page_from(uint32 page)
{
	while (pmb_is_directory_page(PMB_NEW_LAYOUT, page))
		page++;
	return page;
}

/* A zeroed page.  Taking it may write out the ones before. */
static uint32
take_page(PmbBulk *bulk)
{
	uint32 page = leaf_page_from(bulk->next_page);
	uint32 zeroed = pmb_pool_size(PMB_NEW_LAYOUT, bulk->next_page);

	if (bulk->next_page > 0 && bulk->next_page % PMB_GROUP_PAGES == 0)
		pmb_group_write(&bulk->handle->pool, bulk->group, bulk->build_id, bulk->next_page);
	bulk->next_page = page + 1;
	memset(pmb_group_page(bulk->group, zeroed), 0,
		   (Size) (pmb_pool_size(PMB_NEW_LAYOUT, bulk->next_page) - zeroed) * PMB_PAGE_SIZE);
	return page;
}

/* A leaf's id is the page that it is built on. */
static void
write_leaf(PmbBulk *bulk, int nentries, const PmbFence *high)
{
	const PmbFence *low = &bulk->low.fence;
	uint32 id = take_page(bulk);
	uint32 following = leaf_page_from(id + 1);
	PmbLeafImage image;

	pmb_image_build(&image, bulk->empty, bulk->entries, nentries, low, high, 0);
	pmb_image_place(&image, bulk->build_id, id, image.needs_fence_page ? following : 0);
	if (high != NULL)
		image.shape.next = image.needs_fence_page ? leaf_page_from(following + 1) : following;

	pmb_group_put_leaf(bulk->group, &image);
	if (image.needs_fence_page)
		memcpy(pmb_group_page(bulk->group, take_page(bulk)) + PMB_PAGE_SIZE - low->size, low, low->size);
}

static int
prefix_up_to(const PmbBulk *bulk, const PmbKey *key)
{
	return pmb_common_prefix(bulk->low.fence.data, key->data, Min(bulk->prefix, key->ordered_len));
}

/* Duplicates share one copy of their key. */
static void
push(PmbBulk *bulk, const PmbEntry *entry)
{
	PmbEntry *copy = &bulk->entries[bulk->nentries];
	const PmbEntry *previous = bulk->nentries++ > 0 ? copy - 1 : NULL;
	PmbEntry original = *entry;

	bulk->prefix = prefix_up_to(bulk, &original.key);
	pmb_run_add(&bulk->size, previous, &original);
	*copy = original;
	if (bulk->size.last_tids > 1 && previous != NULL)
		copy->key.data = previous->key.data;
	else
	{
		copy->key.data = memmove(bulk->keys + bulk->key_bytes, original.key.data, original.key.len);
		bulk->key_bytes += original.key.len;
	}
}

/* Write a leaf of the first n entries, and begin the next with the others. */
static void
cut(PmbBulk *bulk, int n)
{
	MemoryContext caller = MemoryContextSwitchTo(bulk->scratch);
	int total = bulk->nentries;
	PmbFenceBuffer high;

	CHECK_FOR_INTERRUPTS();
	pmb_fence_between(bulk->handle->desc, &bulk->entries[n - 1], &bulk->entries[n], &high.fence);
	write_leaf(bulk, n, &high.fence);

	pmb_fence_copy(&bulk->low.fence, &high.fence);
	bulk->prefix = Min(high.fence.ordered_len, PMB_MAX_PREFIX);
	bulk->size = bulk->empty;
	bulk->nentries = 0;
	bulk->key_bytes = 0;

	/* Moving one key may overwrite another, so they go by way of a copy. */
	for (int i = n; i < total; i++)
	{
		PmbKey *key = &bulk->entries[i].key;

		key->data = memcpy(palloc(key->len), key->data, key->len);
	}
	for (int i = n; i < total; i++)
		push(bulk, &bulk->entries[i]);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(bulk->scratch);
}

/* Begin to replace the index's pool.  It must have no loaded tree. */
PmbBulk *
pmb_bulk_begin(PmbHandle *handle)
{
	const PmbOptions *options = pmb_handle_options(handle);
	PmbBulk *bulk = palloc(sizeof(PmbBulk));

	memset(bulk, 0, offsetof(PmbBulk, entries));
	bulk->handle = handle;
	bulk->scratch = AllocSetContextCreate(CurrentMemoryContext, "pmbtree build", ALLOCSET_DEFAULT_SIZES);
	bulk->target = options->fillfactor * (PMB_FULL / 100);
	bulk->size = bulk->empty = pmb_run_size(handle->desc, options, PMB_NEW_LAYOUT);
	bulk->next_page = 0;
	pmb_fence_lowest(&bulk->low.fence);
	bulk->build_id = pmb_pages_begin(&handle->pool);
	return bulk;
}

/* Entries must come in the index's order. */
void
pmb_bulk_add(PmbBulk *bulk, const PmbEntry *entry)
{
	PmbRunSize before = bulk->size;

	push(bulk, entry);
	if (likely(pmb_run_is_within(&bulk->size, bulk->prefix, bulk->target)) || bulk->nentries == 1)
		return;

	/* The new key may shorten the prefix so much that the others overflow. */
	if (pmb_run_fullness(&before, bulk->prefix) > PMB_FULL)
		cut(bulk, bulk->nentries - 2);
	if (bulk->nentries > 1 && !pmb_run_is_within(&bulk->size, bulk->prefix, bulk->target))
		cut(bulk, bulk->nentries - 1);
}

/* Write the last leaf and the metapage, and free the state. */
void
pmb_bulk_finish(PmbBulk *bulk)
{
	uint32 reserve;

	/* The last leaf has no prefix. */
	if (pmb_run_fullness(&bulk->size, 0) > PMB_FULL)
		cut(bulk, bulk->nentries - 1);
	write_leaf(bulk, bulk->nentries, NULL);

	/* Even a lone leaf is rewritten if VACUUM thins a posting list in it. */
	reserve = bulk->size.nitems < bulk->size.nentries ? PMB_RESERVED_PAGES : pmb_reserved_pages(bulk->next_page);
	while (reserve-- > 0)
		take_page(bulk);
	pmb_group_write(&bulk->handle->pool, bulk->group, bulk->build_id, bulk->next_page);
	pmb_pages_finish(&bulk->handle->pool, bulk->handle->desc, bulk->build_id, bulk->next_page);
	MemoryContextDelete(bulk->scratch);
	pfree(bulk);
}
