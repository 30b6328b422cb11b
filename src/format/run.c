/*
 * run.c
 *	  Laying out sorted entries as a fresh leaf.
 */
#include "postgres.h"

#include <limits.h>

#include "format/run.h"

/* A longer fence would crowd out the items, and gets a page of its own. */
#define MAX_FENCE_IN_LEAF 768

PmbRunSize
pmb_run_size(const PmbKeyDesc *desc, const PmbOptions *options)
{
	return (PmbRunSize){.fixed_len = desc->fixed_len,
						.deduplicate = options->deduplicate_items && pmb_is_all_key(desc),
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
packed_fullness(const PmbRunSize *size, int prefix)
{
	if (size->fixed_len == 0)
		return INT_MAX;
	return share(size->nentries, Min(pmb_packed_slots[packed_width(size, prefix)], size->t_split));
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

static void
add_slot(PmbLeafImage *image, int offset, int len, uint8 fingerprint)
{
	int slot = image->fill.count++;

	image->page[pmb_fingerprint_offset(image->shape.width > 0, slot)] = (char) fingerprint;
	image->fill.checksum += pmb_slot_checksum(image->page + offset, len, slot, fingerprint);
}

static char *
put_item(char *to, const PmbEntry *entries, int ntids, int prefix)
{
	memcpy(to, entries->key.data + prefix, entries->key.len - prefix);
	to += entries->key.len - prefix;
	for (int i = 0; i < ntids; i++)
		to = pmb_tid_write(to, entries[i].tid);
	return to;
}

static void
lay_out_packed(PmbLeafImage *image, const PmbEntry *entries, int nentries)
{
	int width = image->shape.width;

	for (int i = 0; i < nentries; i++)
	{
		int offset = pmb_packed_offset(width, i);

		put_item(image->page + offset, &entries[i], 1, image->shape.prefix);
		add_slot(image, offset, width, entries[i].fingerprint);
	}
	pmb_packed_ranges(width, nentries, image->ranges);
	image->nranges = 2;
}

static void
lay_out_unpacked(PmbLeafImage *image, const PmbEntry *entries, int nentries, bool deduplicate)
{
	PmbLeafFill *fill = &image->fill;
	int ntids;

	for (int i = 0; i < nentries; i += ntids)
	{
		int len;
		char *end;

		ntids = 1;
		while (deduplicate && i + ntids < nentries && pmb_same_key_bytes(&entries[i], &entries[i + ntids]))
			ntids++;
		len = entries[i].key.len - image->shape.prefix + ntids * PMB_TID_SIZE +
			  (ntids > 1 ? (int) sizeof(uint16) : 0);
		fill->low -= len;
		end = put_item(image->page + fill->low, &entries[i], ntids, image->shape.prefix);
		if (ntids > 1)
			pmb_put16(end, pg_hton16(PMB_POSTING_FLAG | ntids));
		pmb_put16(image->page + pmb_pointer_offset(fill->count), fill->low);
		add_slot(image, fill->low, len, entries[i].fingerprint);
	}

	/* The unused part of the last group belongs to later inserts. */
	image->ranges[0] = (PmbRange){0, pmb_fingerprint_offset(false, fill->count)};
	image->ranges[1] = (PmbRange){fill->low, PMB_PAGE_SIZE - fill->low};
	image->ranges[2] = (PmbRange){pmb_pointer_offset(fill->count - fill->count % PMB_SLOT_GROUP),
								  fill->count % PMB_SLOT_GROUP * sizeof(uint16)};
	image->nranges = 3;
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
		lay_out_unpacked(image, entries, nentries, size.deduplicate);
	image->shape.nsorted = image->fill.count;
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
