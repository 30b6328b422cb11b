/*
 * leaf.c
 *	  Writing one slot of a leaf, and verifying a leaf.
 */
#include "postgres.h"

#include "storage/bufpage.h"

#include "format/leaf.h"

StaticAssertDecl(offsetof(PmbPageHeader, zero) == offsetof(PageHeaderData, pd_upper),
				 "checksum tools must take a pool's blocks for new ones");
StaticAssertDecl(PMB_MAX_KEY_SIZE + PMB_TID_SIZE + 3 * PMB_SLOT_GROUP + PMB_LEAF_MARGIN <= PMB_LEAF_SPACE,
				 "any item must fit an empty leaf");

uint16 pmb_packed_slots[PMB_MAX_WIDTH + 1];

/* A table, because a division would be the slowest step in finding a slot. */
void
pmb_leaf_format_init(void)
{
	for (int width = 1; width <= PMB_MAX_WIDTH; width++)
		pmb_packed_slots[width] = Min(PMB_LEAF_SPACE / (width + 1), PMB_MAX_SLOTS);
}

/* The bytes that belong to a slot: its item, fingerprint and maybe offset. */
int
pmb_slot_ranges(const PmbSlot *slot, PmbRange *ranges)
{
	ranges[0] = (PmbRange){slot->offset, slot->len};
	ranges[1] = (PmbRange){pmb_fingerprint_offset(slot->packed, slot->number), 1};
	ranges[2] = (PmbRange){pmb_pointer_offset(slot->number), sizeof(uint16)};
	return slot->packed ? 2 : 3;
}

/* Store a slot in a private copy of a leaf. */
void
pmb_slot_put(char *page, const PmbSlot *slot)
{
	memcpy(page + slot->offset, slot->item, slot->len);
	page[pmb_fingerprint_offset(slot->packed, slot->number)] = (char) slot->fingerprint;
	if (!slot->packed)
		pmb_put16(page + pmb_pointer_offset(slot->number), slot->offset);
}

/* Do the lengths of a key add up?  The suffix is what follows the leaf's prefix. */
static bool
key_is_sane(const PmbKeyDesc *desc, const char *suffix, int suffix_len, int prefix)
{
	int len = prefix + suffix_len;
	int ordered_len;

	if (desc->fixed_len > 0)
		return len == desc->fixed_len;
	if (len > PMB_MAX_KEY_SIZE)
		return false;
	ordered_len = pmb_ordered_len(desc, suffix + suffix_len, len);
	return ordered_len >= prefix && ordered_len <= Min(len, PMB_MAX_ORDERED);
}

/* Returns what is wrong with the TIDs between two offsets, or NULL. */
static const char *
verify_tids(const char *page, int from, int to, int ntids)
{
	PmbTidPlace place = pmb_tid_place(from);

	for (; place.low + PMB_SHORT_TID_SIZE <= to; place = pmb_next_tid(page, place))
	{
		/* Core takes it for granted that no index returns such a TID. */
		if ((OffsetNumber) pmb_tid_at(page, place) == InvalidOffsetNumber)
			return "has an invalid TID";
		if (--ntids == 0)
			return NULL;
	}
	return "has a malformed item";
}

/* Is a packed leaf sound?  Its items have their places and one length, which spares each most of the checks. */
static bool
packed_items_are_sound(const char *page, int width, const PmbLeafFill *fill)
{
	const char *item = page + pmb_packed_offset(width, 0);
	uint16 checksum = 0;
	bool odd_tid = false;

	for (int slot = 0; slot < fill->count; slot++, item += width)
	{
		int last = pg_ntoh16(pmb_get16(item + width - sizeof(uint16)));

		odd_tid |= last == InvalidOffsetNumber || (last & PMB_POSTING_FLAG) != 0;
		checksum += pmb_slot_checksum(item, width, slot, page[pmb_fingerprint_offset(true, slot)]);
	}
	return !odd_tid && checksum == fill->checksum;
}

/* Returns what is wrong with a leaf, or NULL.  Trusts no byte of the page. */
const char *
pmb_leaf_verify(const PmbKeyDesc *desc, const char *page, uint64 build_id, const PmbLeafShape *shape,
				const PmbLeafFill *fill)
{
	const PmbPageHeader *header = (const PmbPageHeader *) page;
	bool packed = shape->width > 0;
	int first = packed ? 0 : fill->low;
	int last = header->end;
	uint16 checksum = 0;

	if (header->build_id != build_id || header->page != shape->page || header->zero != 0 ||
		header->end > PMB_PAGE_SIZE || (header->end < PMB_PAGE_SIZE) != (shape->fence_page == shape->page))
		return "has a wrong page header";
	if (shape->width >= PMB_TID_SIZE && shape->prefix + shape->width == desc->fixed_len + PMB_TID_SIZE && desc->fixed_len > 0 &&
		fill->count <= pmb_packed_slots[shape->width] && packed_items_are_sound(page, shape->width, fill))
		return NULL;

	for (int slot = 0; slot < fill->count; slot++)
	{
		PmbRange range = pmb_item_range(page, shape->width, slot);
		const char *item = page + range.offset;
		const char *problem;
		int key_len;
		int ntids;

		if (range.offset < first || range.len < PMB_TID_SIZE || range.offset + range.len > PMB_PAGE_SIZE)
			return "has an item out of bounds";
		ntids = pmb_item_tids(item, range.len, &key_len);
		if (ntids == 0 || key_len < 0 || key_len > range.len - PMB_TID_SIZE || !key_is_sane(desc, item, key_len, shape->prefix) ||
			(range.len - key_len > PMB_TID_SIZE && (packed || slot >= shape->nsorted)))
			return "has a malformed item";
		if ((problem = verify_tids(page, range.offset + key_len, range.offset + range.len, ntids)) != NULL)
			return problem;
		last = range.offset;
		checksum += pmb_slot_checksum(item, range.len, slot, page[pmb_fingerprint_offset(packed, slot)]);
	}
	if (!packed && last != fill->low)
		return "has items that do not end where its header says";
	return checksum == fill->checksum ? NULL : "fails its checksum";
}
