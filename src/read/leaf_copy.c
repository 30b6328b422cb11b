/*
 * leaf_copy.c
 *	  Copying a leaf, or one key's entries in it, under its node's lock.
 */
#include "postgres.h"

#include "pgstat.h"
#include "port/pg_bitutils.h"

#include "cache/absent.h"
#include "cache/buffer.h"
#include "cache/extras.h"
#include "pool/request.h"
#include "pool/usage.h"
#include "read/leaf_copy.h"

/* A pass over many leaves asks whether one in so many is cached. */
#define READ_AHEAD_INTERVAL 8

/* Report damage in a leaf.  The problem completes "Leaf 8, in page 9 of the pool, ...". */
#define LEAF_DETAIL "Leaf %u, in page %u of the pool, %s."

void
pmb_leaf_corrupt(const PmbHandle *handle, const PmbLeaf *leaf, const char *problem)
{
	pmb_corrupt(&handle->storage, LEAF_DETAIL, leaf->id, leaf->shape.page, problem);
}

/*
 * For a pass that will go on from a leaf, in steps of 1 or -1.  The kernel cannot
 * guess which pages come next, so where they are on disk, name the node's.
 */
void
pmb_read_ahead(PmbHandle *handle, PmbPlace place, int step)
{
	PmbNode *node = place.node;
	PmbRequest request = {&handle->pool};
	int passed = step > 0 ? place.position : node->nleaves - 1 - place.position;

	if (passed % READ_AHEAD_INTERVAL != 0 || handle->tree->is_pmem ||
		pmb_pool_is_cached(&handle->pool, pmb_leaf_at(place)->shape.page))
		return;
	for (int i = place.position; i >= 0 && i < node->nleaves; i += step)
	{
		if (pmb_expect_leaf(handle, (PmbPlace){node, i}))
			pmb_request_add(&request, node->leaves[i].shape.page);
	}
	pmb_request_send(&request);
}

/* Where the next leaf of a node lies, in steps of 1 or -1, or NULL.  The address is good only for prefetching. */
const char *
pmb_next_page(PmbHandle *handle, PmbPlace place, int step)
{
	place.position += step;
	if (place.position < 0 || place.position >= place.node->nleaves)
		return NULL;
	__builtin_prefetch(pmb_high_fence(place.node, place.position));
	return pmb_pool_address(&handle->pool, pmb_leaf_at(place)->shape.page);
}

/* Copy all but the items of the slots before the first, and the cells of those before the first that is wanted. */
static void
copy_page(const char *page, PmbPlace place, int first, int first_wanted, char *to)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	int width = leaf->shape.width;
	int ncells = Min(leaf->nbuffered, leaf->fill.count - first_wanted);

	if (width > 0)
	{
		int start = first > 0 ? pmb_packed_offset(width, first) : 0;

		memcpy(to + start, page + start, pmb_packed_offset(width, leaf->fill.count) - start);
	}
	else
	{
		int end = first > 0 ? pmb_get16(page + pmb_pointer_offset(first - 1)) : PMB_PAGE_SIZE;

		memcpy(to, page, pmb_groups_end(leaf->fill.count));
		memcpy(to + leaf->fill.low, page + leaf->fill.low, end - leaf->fill.low);
	}
	for (PmbCellIterator iter = pmb_first_cells(place.node, leaf, ncells); pmb_next_cell(&iter);)
		pmb_slot_put(to, &iter.slot);
}

/* Returns what is wrong with a leaf that has this page, or NULL, and remembers which. */
static pg_noinline const char *
examine(PmbHandle *handle, PmbPlace place, const char *page)
{
	PmbLeaf *leaf = pmb_leaf_at(place);
	char copy[PMB_PAGE_SIZE + PMB_KEY_SLACK] pg_attribute_aligned(8);
	const char *problem;

	copy_page(page, place, 0, 0, copy);
	problem = pmb_leaf_verify(handle->desc, copy, handle->tree->log.build_id, &leaf->shape, &leaf->fill);
	if (problem != NULL)
		pmb_leaf_doubt(place.node, leaf);
	else if ((leaf->flags & (PMB_LEAF_VERIFIED | PMB_LEAF_AWAITED)) != PMB_LEAF_VERIFIED)
	{
		place.node->dirty = true;
		leaf->flags = (leaf->flags & ~PMB_LEAF_AWAITED) | PMB_LEAF_VERIFIED;
	}
	return problem;
}

static void
verify(PmbHandle *handle, PmbPlace place, const char *page)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const char *problem = examine(handle, place, page);

	if (problem != NULL)
		pmb_checksum_failed(&handle->storage, LEAF_DETAIL, leaf->id, leaf->shape.page, problem);
}

/* Count an access to a leaf's page as the server does one to a buffer.  The pool has counted a read in pgBufferUsage. */
static inline void
count_access(PmbHandle *handle, bool from_device)
{
	Relation rel = handle->storage.rel;

	pgstat_count_buffer_read(rel);
	if (unlikely(from_device))
		return;
	pgstat_count_buffer_hit(rel);
	PMB_COUNT_PAGE(&handle->pool, hit);
}

/* A leaf's page in the pool, or in the buffer.  Sets whether it has just come from the device. */
static inline const char *
fetch(PmbHandle *handle, const PmbLeaf *leaf, char *buffer, bool *from_device)
{
	if (likely(!(leaf->flags & PMB_LEAF_AWAITED)))
		return pmb_pool_fetch(&handle->pool, leaf->shape.page, buffer, from_device);
	pmb_pool_get_from_device(&handle->pool, leaf->shape.page, buffer);
	*from_device = true;
	return buffer;
}

/* After a fetch: did it do without the mapping?  Then nothing tells whether the page came from the device. */
static inline bool
is_glimpse(const PmbHandle *handle)
{
	return handle->pool.reach == 0 && handle->pool.glimpses > 0;
}

/* A new connection's first use of each scan's own buffer would be a page fault.  A nested use must leave the outer one's page alone. */
static inline char *
buffer_for(const PmbHandle *handle, PmbLeafCopy *copy)
{
	static char common[sizeof(copy->fetched)] pg_attribute_aligned(8);

	return unlikely(handle->pool.reach == 0) && !pmb_visit_is_nested() ? common : copy->fetched;
}

/* Set a copy's source to its leaf's page, which has been verified since it came from the device. */
static inline const char *
page_of(PmbHandle *handle, PmbPlace place, PmbLeafCopy *copy)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const char *page = pmb_mirror_page(leaf);
	bool from_device = false;
	bool is_new = unlikely(handle->is_staged) && pmb_take_staged(handle, place, copy->fetched, &from_device);

	if (is_new)
		page = copy->fetched;
	else if (likely(page == NULL))
	{
		page = fetch(handle, leaf, buffer_for(handle, copy), &from_device);
		is_new = from_device || is_glimpse(handle);
	}
	count_access(handle, from_device);
	if (unlikely(is_new || !(leaf->flags & PMB_LEAF_VERIFIED)))
		verify(handle, place, page);

	/* A page that could not be read may have been zeroed since its leaf was verified. */
	if (unlikely(((const PmbPageHeader *) page)->page != leaf->shape.page))
		pmb_checksum_failed(&handle->storage, LEAF_DETAIL, leaf->id, leaf->shape.page, "has a wrong page header");
	return copy->source = page;
}

/* The same, counted in pg_stat_pmbtree too. */
static inline const char *
page_to_read(PmbHandle *handle, PmbPlace place, PmbLeafCopy *copy)
{
	pmb_count_locally(handle, PMB_COUNT_LEAF_READS);
	if (unlikely(pmb_mirror_page(pmb_leaf_at(place)) != NULL))
		pmb_count_locally(handle, PMB_COUNT_MIRROR_HITS);
	return page_of(handle, place, copy);
}

/* Verify a leaf, whether or not that has been done before. */
void
pmb_leaf_check(PmbHandle *handle, PmbPlace place)
{
	char buffer[PMB_PAGE_SIZE] pg_attribute_aligned(8);
	bool from_device;
	const char *page = fetch(handle, pmb_leaf_at(place), buffer, &from_device);

	count_access(handle, from_device);
	verify(handle, place, page);
}

/* Would reading a leaf find no damage? */
bool
pmb_leaf_is_sound(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	char buffer[PMB_PAGE_SIZE] pg_attribute_aligned(8);
	bool from_device;
	const char *page = pmb_staged_page(handle, place);

	if (page != NULL)
		return examine(handle, place, page) == NULL;
	page = fetch(handle, leaf, buffer, &from_device);
	count_access(handle, from_device);
	if ((leaf->flags & PMB_LEAF_VERIFIED) && !from_device && !is_glimpse(handle))
		return ((const PmbPageHeader *) page)->page == leaf->shape.page;
	return examine(handle, place, page) == NULL;
}

static inline void
copy_header(const PmbLeaf *leaf, bool skip_hinted, PmbLeafCopy *copy)
{
	const uint8 *dead = pmb_dead_slots(leaf);
	const uint8 *hinted = pmb_hinted_slots(leaf);
	uint8 hint_mask = skip_hinted ? 0xff : 0;

	copy->shape = leaf->shape;
	copy->fill = leaf->fill;
	copy->nrefs = 0;
	copy->order_is_news = false;
	pmb_copy_few(copy->key, leaf->fence->data, leaf->shape.prefix);

	copy->has_gone = (leaf->flags & (PMB_LEAF_HAS_DEAD | PMB_LEAF_HAS_HINTS)) != 0;
	for (int i = 0; copy->has_gone && i < PMB_BITMAP_BYTES; i++)
		copy->gone[i] = dead[i] | (hinted[i] & hint_mask);
}

/* The first slot of the tail that is not gone.  In a queue that is nearly the last. */
static inline int
first_left_in_tail(const PmbLeafCopy *copy)
{
	int slot = copy->shape.nsorted;

	while (unlikely(copy->has_gone) && slot < copy->fill.count && pmb_bit_test(copy->gone, slot))
		slot = copy->gone[slot / BITS_PER_BYTE] == 0xff ? (slot | (BITS_PER_BYTE - 1)) + 1 : slot + 1;
	return Min(slot, copy->fill.count);
}

/*
 * Copy a leaf without the items of its sorted run.  Returns the page from which
 * the caller may copy those, for as long as it holds the lock.
 */
const char *
pmb_leaf_copy_tail(PmbHandle *handle, PmbPlace place, bool skip_hinted, PmbLeafCopy *copy)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const char *page;

	__builtin_prefetch(leaf->fence);
	page = page_to_read(handle, place, copy);
	copy_header(leaf, skip_hinted, copy);
	copy->tail_from = first_left_in_tail(copy);

	/* Unless the leaf is packed, a slot that is gone still tells where the next one ends. */
	copy_page(page, place, leaf->shape.nsorted, copy->tail_from - 1, copy->page);
	return page;
}

/* Copy a leaf with its buffered entries.  None is selected yet. */
void
pmb_leaf_copy(PmbHandle *handle, PmbPlace place, bool skip_hinted, PmbLeafCopy *copy)
{
	PmbLeaf *leaf = pmb_leaf_at(place);

	__builtin_prefetch(leaf->fence);
	copy_page(page_to_read(handle, place, copy), place, 0, 0, copy->page);
	copy_header(leaf, skip_hinted, copy);

	copy->nordered = leaf->extras != NULL ? leaf->extras->nordered : 0;
	if (copy->nordered > 0)
	{
		memcpy(copy->order, pmb_kept_order(leaf), copy->nordered * sizeof(uint16));
		pmb_count_locally(handle, PMB_COUNT_ORDER_HITS);
	}
}

/* The entries that have not been deleted.  A packed leaf need not be read. */
int
pmb_leaf_entries(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	PmbLeafCopy copy;
	int entries = 0;

	if (leaf->shape.width > 0)
		return leaf->fill.count - pmb_count_slots(pmb_dead_slots(leaf));

	pmb_leaf_copy(handle, place, false, &copy);
	for (int slot = 0; slot < leaf->fill.count; slot++)
		entries += pmb_bit_test(pmb_dead_slots(leaf), slot) ? 0 : pmb_slot_ref(&copy, slot).ntids;
	return entries;
}

static inline bool
is_gone(const PmbLeaf *leaf, int slot, bool skip_hinted)
{
	if (likely(!(leaf->flags & (PMB_LEAF_HAS_DEAD | PMB_LEAF_HAS_HINTS))))
		return false;
	return pmb_bit_test(pmb_dead_slots(leaf), slot) || (skip_hinted && pmb_bit_test(pmb_hinted_slots(leaf), slot));
}

/* Select an item's entries, keeping those of its key, which begin at first, in the order of their TIDs. */
static void
add_matches(PmbLeafCopy *copy, int first, const char *item, PmbRange range, int slot)
{
	int key_len;
	int ntids = pmb_item_tids(item, range.len, &key_len);
	PmbRef ref = {range.offset, key_len, pmb_tid_place(range.offset + key_len), slot, ntids};

	memcpy(copy->page + range.offset, item, range.len);
	for (int i = 0; i < ntids; i++, pmb_ref_advance(copy, &ref))
	{
		PmbTid tid = pmb_ref_tid(copy, &ref);
		int at = copy->nrefs++;

		for (; at > first && pmb_ref_tid(copy, &copy->refs[at - 1]) > tid; at--)
			copy->refs[at] = copy->refs[at - 1];
		copy->refs[at] = ref;
	}
}

/* No key is a prefix of another, so an item that begins with the bytes has the key. */
static inline bool
item_matches(const char *item, int len, const PmbKeyBuffer *key, int prefix)
{
	return len >= key->match_len - prefix && memcmp(item, key->data + prefix, key->match_len - prefix) == 0;
}

static inline void
match_page(const char *page, const PmbLeaf *leaf, const PmbKeyBuffer *key, bool skip_hinted,
		   PmbLeafCopy *copy, int first_ref)
{
	int width = leaf->shape.width;
	int written = leaf->fill.count - leaf->nbuffered - leaf->nkept;

	for (int first = 0; first < written; first += PMB_SLOT_GROUP)
	{
		uint32 mask = pmb_match_bytes(page + pmb_fingerprint_offset(width > 0, first), key->fingerprint);

		for (; mask != 0; mask &= mask - 1)
		{
			int slot = first + pg_rightmost_one_pos32(mask);
			PmbRange range;

			if (slot >= written || is_gone(leaf, slot, skip_hinted))
				continue;
			range = pmb_item_range(page, width, slot);
			if (item_matches(page + range.offset, range.len, key, leaf->shape.prefix))
				add_matches(copy, first_ref, page + range.offset, range, slot);
		}
	}
}

/* Returns true if the leaf's page can have no further entry of the key. */
static inline bool
match_cells(PmbPlace place, const PmbKeyBuffer *key, bool skip_hinted, PmbLeafCopy *copy)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	int first_ref = copy->nrefs;

	if (!(leaf->cell_filter & pmb_filter_bit(key->fingerprint)))
		return false;
	for (PmbCellIterator iter = pmb_all_cells(place.node, leaf); pmb_next_cell(&iter);)
	{
		const PmbSlot *slot = &iter.slot;

		if (slot->fingerprint != key->fingerprint || is_gone(leaf, slot->number, skip_hinted) ||
			!item_matches(slot->item, slot->len, key, leaf->shape.prefix))
			continue;
		add_matches(copy, first_ref, slot->item, (PmbRange){slot->offset, slot->len}, slot->number);
		if (iter.cell->sole)
			return true;
	}
	return false;
}

/*
 * Select the entries of a key, which lies in the leaf's range, by fingerprint.
 * Only their items are copied.
 */
void
pmb_leaf_match(PmbHandle *handle, PmbPlace place, const PmbKeyBuffer *key, bool skip_hinted,
			   PmbLeafCopy *copy)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	bool sole;

	Assert(key->match_len >= leaf->shape.prefix);

	/* Persistent memory is not read until that proves necessary. */
	if (likely(!handle->tree->is_pmem && handle->pool.reach > 0))
		pmb_prefetch(pmb_pool_address(&handle->pool, leaf->shape.page),
					 pmb_fingerprint_offset(leaf->shape.width > 0, leaf->fill.count));

	copy->source = NULL;
	copy->shape = leaf->shape;
	copy->nrefs = 0;
	copy->order_is_news = false;
	memcpy(copy->key, key->data, PMB_MAX_PREFIX);

	sole = match_cells(place, key, skip_hinted, copy);
	if (copy->nrefs > 0)
		pmb_count_locally(handle, PMB_COUNT_BUFFER_HITS);
	if (sole)
	{
		pmb_count_locally(handle, PMB_COUNT_LEAF_READS);
		pmb_count_locally(handle, PMB_COUNT_SOLE_HITS);
	}
	else
		match_page(page_to_read(handle, place, copy), leaf, key, skip_hinted, copy, 0);
}

/* Would pmb_leaf_match find a key among the cells, and need no page? */
bool
pmb_leaf_has_sole(PmbPlace place, const PmbKeyBuffer *key, bool skip_hinted, PmbLeafCopy *scratch)
{
	scratch->nrefs = 0;
	return match_cells(place, key, skip_hinted, scratch);
}

/* After pmb_leaf_match, and under the same lock, add the entries of a greater key. */
void
pmb_leaf_match_more(PmbHandle *handle, PmbPlace place, const PmbKeyBuffer *key, bool skip_hinted,
					PmbLeafCopy *copy)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	int first_ref = copy->nrefs;

	Assert(key->match_len >= leaf->shape.prefix && memcmp(key->data, copy->key, leaf->shape.prefix) == 0);
	if (!match_cells(place, key, skip_hinted, copy))
		match_page(copy->source != NULL ? copy->source : page_of(handle, place, copy), leaf, key, skip_hinted, copy, first_ref);
}

/*
 * Hint the slots of which every entry is dead to all.  The flags are for the
 * copy's selected entries.  The leaf is the one copied, locked exclusively.
 */
void
pmb_leaf_hint(PmbPlace place, const PmbLeafCopy *copy, const bool *is_dead)
{
	uint16 ndead[PMB_MAX_SLOTS] = {0};

	Assert(pmb_is_write_locked(place.node) && pmb_leaf_at(place)->shape.page == copy->shape.page);
	pmb_node_note_thinned(place.node);
	for (int i = 0; i < copy->nrefs; i++)
	{
		const PmbRef *ref = &copy->refs[i];

		if (is_dead[i] && ++ndead[ref->slot] == ref->ntids)
			pmb_bit_set(pmb_leaf_bitmap(place, PMB_LEAF_HAS_HINTS), ref->slot);
	}
}
