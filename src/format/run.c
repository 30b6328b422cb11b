/*
 * run.c
 *	  Laying out sorted entries as a fresh leaf.
 */
#include "postgres.h"

#include <limits.h>

#include "format/run.h"

/* A longer fence would crowd out the items, and gets a page of its own. */
#define MAX_FENCE_IN_LEAF 768

/* A scan takes a posting list whole, even for its first row, and can hint it only whole. */
#define LIST_LIMIT 100

/* That of no entries.  Format 1 has no short TIDs. */
PmbRunSize
pmb_run_size(const PmbKeyDesc *desc, const PmbOptions *options, PmbLayout layout)
{
	return (PmbRunSize){.fixed_len = desc->fixed_len,
						.deduplicate = options->deduplicate_items && pmb_is_all_key(desc),
						.short_tids = layout != PMB_LAYOUT_BLOCKED,
						.list_limit = layout != PMB_LAYOUT_BLOCKED ? LIST_LIMIT : PMB_MAX_ENTRIES,
						.t_split = options->t_split};
}

int
pmb_leaf_prefix(const PmbFence *low, const PmbFence *high)
{
	int shared = pmb_fences_share(low, high);

	return Min(shared, PMB_MAX_PREFIX);
}

/* Rounds up, so that what does not fit is more than full. */
static inline int
share(int used, int available)
{
	return (used * PMB_FULL + available - 1) / available;
}

static int
packed_width(const PmbRunSize *size, int prefix)
{
	return size->fixed_len - prefix + PMB_TID_SIZE;
}

static int
packed_slots(const PmbRunSize *size, int prefix)
{
	return Min(pmb_packed_slots[packed_width(size, prefix)], size->t_split);
}

static int
packed_fullness(const PmbRunSize *size, int prefix)
{
	return size->fixed_len == 0 ? INT_MAX : share(size->nentries, packed_slots(size, prefix));
}

/* The bytes of a leaf that is not packed, if it had this many more slots. */
static int
unpacked_bytes(const PmbRunSize *size, int prefix, int more_slots)
{
	return pmb_groups_end(size->nitems + more_slots) + size->bytes - size->nitems * prefix;
}

static int
unpacked_fullness(const PmbRunSize *size, int prefix)
{
	return Max(share(unpacked_bytes(size, prefix, 0), PMB_PAGE_SIZE), share(size->nitems, size->t_split));
}

/* How full the leaf would be, in the better of the two layouts. */
int
pmb_run_fullness(const PmbRunSize *size, int prefix)
{
	int packed = packed_fullness(size, prefix);
	int unpacked = unpacked_fullness(size, prefix);

	return Min(packed, unpacked);
}

/* Is pmb_run_fullness at most so much?  A build asks for each entry, so this does not divide. */
bool
pmb_run_is_within(const PmbRunSize *size, int prefix, int fullness)
{
	if (size->fixed_len > 0 && size->nentries * PMB_FULL <= fullness * packed_slots(size, prefix))
		return true;
	return unpacked_bytes(size, prefix, 0) * PMB_FULL <= fullness * PMB_PAGE_SIZE && size->nitems * PMB_FULL <= fullness * size->t_split;
}

static void
add_slot(PmbLeafImage *image, int offset, int len, uint8 fingerprint)
{
	int slot = image->fill.count++;

	image->page[pmb_fingerprint_offset(image->shape.width > 0, slot)] = (char) fingerprint;
	image->fill.checksum += pmb_slot_checksum(image->page + offset, len, slot, fingerprint);
}

static void
lay_out_packed(PmbLeafImage *image, const PmbEntry *entries, int nentries)
{
	int width = image->shape.width;

	for (int i = 0; i < nentries; i++)
	{
		int offset = pmb_packed_offset(width, i);

		pmb_copy_few(image->page + offset, entries[i].key.data + image->shape.prefix, width - PMB_TID_SIZE);
		pmb_tid_write(image->page + offset + width - PMB_TID_SIZE, entries[i].tid);
	}

	/* A checksum of bytes that have just been stored piecemeal would stall. */
	for (int i = 0; i < nentries; i++)
		add_slot(image, pmb_packed_offset(width, i), width, entries[i].fingerprint);
	pmb_packed_ranges(width, nentries, image->ranges);
	image->nranges = 2;
}

/* Begin an item of a leaf that is not packed, and return where it goes. */
static inline char *
open_item(PmbLeafImage *image, int len)
{
	image->fill.low -= len;
	pmb_put16(image->page + pmb_pointer_offset(image->fill.count), image->fill.low);
	return image->page + image->fill.low;
}

static void
put_list(char *to, const PmbRunSize *size, const PmbTid *tids, int ntids, int nshort)
{
	to = pmb_tid_write(to, tids[0]);
	for (int i = 1; i < ntids; i++)
	{
		if (pmb_tid_is_short(size, tids[i - 1], tids[i]))
		{
			uint32 low = pg_hton32((uint32) tids[i]);

			pmb_put16(to - sizeof(uint16), pg_hton16((uint16) tids[i - 1] | PMB_NEXT_IS_SHORT));
			to = (char *) memcpy(to, &low, sizeof(low)) + sizeof(low);
		}
		else
			to = pmb_tid_write(to, tids[i]);
	}
	if (nshort > 0)
		to = pmb_put16(to, pg_hton16(nshort));
	if (ntids > 1)
		pmb_put16(to, pg_hton16(PMB_POSTING_FLAG | (nshort > 0 ? PMB_HAS_SHORT : 0) | ntids));
}

/* Add an item with one TID or more.  The key lacks the leaf's prefix. */
static inline void
add_item(PmbLeafImage *image, const PmbRunSize *size, const char *key, int key_len, uint8 fingerprint, const PmbTid *tids, int ntids)
{
	int nshort = 0;
	int len;

	for (int i = 1; i < ntids; i++)
		nshort += pmb_tid_is_short(size, tids[i - 1], tids[i]);
	len = key_len + ntids * PMB_TID_SIZE - nshort * PMB_TID_HIGH_SIZE + ((ntids > 1) + (nshort > 0)) * (int) sizeof(uint16);
	put_list((char *) memcpy(open_item(image, len), key, key_len) + key_len, size, tids, ntids, nshort);
	add_slot(image, image->fill.low, len, fingerprint);
}

/* The unused part of the last group belongs to later inserts. */
static void
set_unpacked_ranges(PmbLeafImage *image)
{
	const PmbLeafFill *fill = &image->fill;

	image->ranges[0] = (PmbRange){0, pmb_fingerprint_offset(false, fill->count)};
	image->ranges[1] = (PmbRange){fill->low, PMB_PAGE_SIZE - fill->low};
	image->ranges[2] = (PmbRange){pmb_pointer_offset(fill->count - fill->count % PMB_SLOT_GROUP),
								  fill->count % PMB_SLOT_GROUP * sizeof(uint16)};
	image->nranges = 3;
}

static void
lay_out_unpacked(PmbLeafImage *image, const PmbEntry *entries, int nentries, const PmbRunSize *size)
{
	int prefix = image->shape.prefix;
	PmbTid tids[PMB_MAX_ENTRIES];
	int ntids;

	for (const PmbEntry *first = entries; nentries > 0; first += ntids, nentries -= ntids)
	{
		tids[0] = first->tid;
		for (ntids = 1; ntids < nentries && pmb_joins_list(size, ntids, &first[ntids - 1], &first[ntids]); ntids++)
			tids[ntids] = first[ntids].tid;
		add_item(image, size, first->key.data + prefix, first->key.len - prefix, first->fingerprint, tids, ntids);
	}
	set_unpacked_ranges(image);
}

static bool
fence_fits(const PmbRunSize *size, const PmbFence *fence, int prefix, int reserve)
{
	return fence->size <= MAX_FENCE_IN_LEAF && size->nitems < size->t_split &&
		   unpacked_bytes(size, prefix, 1) + fence->size + reserve + PMB_LEAF_MARGIN <= PMB_PAGE_SIZE;
}

PmbRunSize
pmb_run_measure(PmbRunSize size, const PmbEntry *entries, int nentries)
{
	for (int i = 0; i < nentries; i++)
		pmb_run_add(&size, i > 0 ? &entries[i - 1] : NULL, &entries[i]);
	return size;
}

/* What shared a leaf must do so again, whatever ALTER INDEX has set since. */
static PmbRunSize
measure_to_fit(PmbRunSize empty, const PmbEntry *entries, int nentries, int prefix)
{
	PmbRunSize size = pmb_run_measure(empty, entries, nentries);

	if (pmb_run_fullness(&size, prefix) > PMB_FULL)
		size.t_split = empty.t_split = PMB_MAX_SLOTS;
	if (pmb_run_fullness(&size, prefix) > PMB_FULL)
	{
		empty.deduplicate = true;
		empty.list_limit = PMB_MAX_ENTRIES;
		size = pmb_run_measure(empty, entries, nentries);
	}
	if (pmb_run_fullness(&size, prefix) > PMB_FULL)
		elog(ERROR, "%d entries do not fit a pmbtree leaf", nentries);
	return size;
}

/*
 * Lay out the entries, which the caller has found to fit, between two fences.
 * A long fence goes into the leaf only if that leaves reserve bytes free.
 */
void
pmb_image_build(PmbLeafImage *image, PmbRunSize size, const PmbEntry *entries, int nentries,
				const PmbFence *low, const PmbFence *high, int reserve)
{
	int prefix = pmb_leaf_prefix(low, high);
	bool long_fence = low->size > PMB_INLINE_FENCE;
	bool fence_in_leaf;

	size = measure_to_fit(size, entries, nentries, prefix);
	fence_in_leaf = long_fence && fence_fits(&size, low, prefix, reserve);

	image->shape = (PmbLeafShape){.prefix = prefix};
	image->header = (PmbPageHeader){.end = PMB_PAGE_SIZE - (fence_in_leaf ? low->size : 0)};
	image->fill = (PmbLeafFill){.low = image->header.end};
	image->fence = low;
	image->needs_fence_page = long_fence && !fence_in_leaf;

	if (fence_in_leaf)
		memcpy(image->page + image->header.end, low, low->size);
	else if (packed_fullness(&size, prefix) <= unpacked_fullness(&size, prefix))
		image->shape.width = packed_width(&size, prefix);

	if (image->shape.width > 0)
		lay_out_packed(image, entries, nentries);
	else
		lay_out_unpacked(image, entries, nentries, &size);
	image->shape.nsorted = image->fill.count;
}

/* Add what remains of a slot's item. */
static void
add_thinned(PmbLeafImage *image, const PmbRunSize *size, const char *page, int slot, const uint8 *dead_tids)
{
	PmbRange range = pmb_item_range(page, 0, slot);
	uint8 fingerprint = page[pmb_fingerprint_offset(false, slot)];
	int key_len;
	int ntids = pmb_item_tids(page + range.offset, range.len, &key_len);
	PmbTidPlace place = pmb_tid_place(range.offset + key_len);
	PmbTid tids[PMB_MAX_ENTRIES];
	int kept = 0;

	for (int i = 0; i < ntids; i++, place = pmb_next_tid(page, place))
	{
		if (!pmb_bit_test(dead_tids, place.low))
			tids[kept++] = pmb_tid_at(page, place);
	}
	Assert(kept > 0);
	add_item(image, size, page + range.offset, key_len, fingerprint, tids, kept);
}

static void
add_unchanged(PmbLeafImage *image, const char *page, int slot)
{
	PmbRange range = pmb_item_range(page, 0, slot);

	memcpy(open_item(image, range.len), page + range.offset, range.len);
	add_slot(image, image->fill.low, range.len, page[pmb_fingerprint_offset(false, slot)]);
}

/*
 * Lay out a leaf that is not packed again, without some of its entries.  No item grows, so
 * it fits.  The slots stay in their order, so the tail stays one and no key is compared.
 */
void
pmb_image_thin(PmbLeafImage *image, PmbRunSize size, const char *page, const PmbLeafShape *shape, int nslots,
			   const PmbFence *low, const PmbDeadEntries *dead)
{
	Assert(shape->width == 0);
	image->shape = (PmbLeafShape){.prefix = shape->prefix};
	image->header = (PmbPageHeader){.end = PMB_PAGE_SIZE - (shape->fence_page == shape->page ? low->size : 0)};
	image->fill = (PmbLeafFill){.low = image->header.end};
	image->fence = low;
	image->needs_fence_page = pmb_has_fence_page(shape->page, shape->fence_page);
	memcpy(image->page + image->header.end, low, PMB_PAGE_SIZE - image->header.end);

	for (int slot = 0; slot < nslots; slot++)
	{
		if (pmb_bit_test(dead->lists, slot))
			add_thinned(image, &size, page, slot, dead->tids);
		else if (!pmb_bit_test(dead->slots, slot))
			add_unchanged(image, page, slot);
		if (slot < shape->nsorted)
			image->shape.nsorted = image->fill.count;
	}
	set_unpacked_ranges(image);
}

/* Give the image its page, and its fence a page if it needs one. */
void
pmb_image_place(PmbLeafImage *image, uint64 build_id, uint32 page, uint32 fence_page)
{
	image->header.build_id = build_id;
	image->header.page = page;
	image->shape.page = page;
	image->shape.fence_page = image->header.end < PMB_PAGE_SIZE ? page : fence_page;
}
