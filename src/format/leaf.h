/*
 * leaf.h
 *	  The format of a leaf.
 *
 * A leaf is written once as a sorted run of items, and then takes further ones
 * in the order of their arrival.  No slot is ever used twice.  An item is a key
 * without the prefix that the leaf's fences share, and then a TID, or several
 * TIDs and their number (a posting list).  Each slot has a fingerprint.
 *
 * In a list, a TID whose first two bytes are those of the one before may be short:
 * it leaves them out, and that one has a flag to say so.  The number of short TIDs,
 * if there are any, comes before the number of all.
 *
 * A packed leaf holds items of one width:
 *		page header | fingerprints | items
 * Any other leaf has groups of 16 slots, with the items filling from the end:
 *		page header | 16 fingerprints, 16 offsets | ... | items | long fence
 *
 * Nothing that changes is kept in the page.  That is in the leaf's header,
 * which is published in the directory and has a working copy in memory.
 */
#ifndef PMB_FORMAT_LEAF_H
#define PMB_FORMAT_LEAF_H

#include "port/pg_bitutils.h"

#include "base/settings.h"
#include "key/fence.h"

/* The smallest folio, and so the least that the page cache writes. */
#define PMB_PAGE_SIZE 4096

#define PMB_BITMAP_BYTES (PMB_MAX_SLOTS / 8)
#define PMB_MAX_PREFIX	 96
#define PMB_MAX_WIDTH	 127
#define PMB_SLOT_GROUP	 PMB_MATCH_STRIDE

/*
 * Inserts leave this much free, so that a leaf's entries always fit one again.
 * Making a posting list can add two bytes, and slots go only in whole groups.
 */
#define PMB_LEAF_MARGIN (2 * PMB_SLOT_GROUP)

/* Set in the last two bytes of a posting list, where no TID has it. */
#define PMB_POSTING_FLAG 0x8000
#define PMB_HAS_SHORT	 0x4000 /* beside it */

/* Set in the offset number of a list's TID if a short one follows. */
#define PMB_NEXT_IS_SHORT 0x8000

#define PMB_SHORT_TID_SIZE 4
#define PMB_TID_HIGH_SIZE  (PMB_TID_SIZE - PMB_SHORT_TID_SIZE)

typedef struct PmbPageHeader
{
	uint64 build_id;
	uint32 page;
	uint16 end;	 /* of the items */
	uint16 zero; /* see pool/pool.h */
} PmbPageHeader;

#define PMB_LEAF_SPACE	(PMB_PAGE_SIZE - (int) sizeof(PmbPageHeader))
#define PMB_MAX_ENTRIES (PMB_LEAF_SPACE / PMB_SHORT_TID_SIZE)

/* What is settled when a leaf is written. */
typedef struct PmbLeafShape
{
	uint32 page;
	uint32 next;	   /* the right sibling's id, or 0 */
	uint32 fence_page; /* where a fence too long for the directory ends, or 0 */
	uint16 nsorted;
	uint8 width; /* of the items of a packed leaf, else 0 */
	uint8 prefix;
} PmbLeafShape;

/* What each insert changes. */
typedef struct PmbLeafFill
{
	uint16 count;	 /* the paper's leaf_count: used slots, dead or alive */
	uint16 low;		 /* where the last item begins, unless packed */
	uint16 checksum; /* the sum of the slots' checksums */
} PmbLeafFill;

/* One slot's content and place. */
typedef struct PmbSlot
{
	const char *item;
	uint16 len;
	uint16 number;
	uint16 offset; /* of the item in the page */
	uint8 fingerprint;
	bool packed;
} PmbSlot;

typedef struct PmbRange
{
	uint16 offset;
	uint16 len;
} PmbRange;

/* Where the two parts of a TID are in a page. */
typedef struct PmbTidPlace
{
	uint16 high;
	uint16 low;
} PmbTidPlace;

/* A slot's fingerprint, offset and item; or those of a whole run. */
#define PMB_MAX_RANGES 3

/* leaf.c */
extern int pmb_slot_ranges(const PmbSlot *slot, PmbRange *ranges);
extern void pmb_slot_put(char *page, const PmbSlot *slot);
extern const char *pmb_leaf_verify(const PmbKeyDesc *desc, const char *page, uint64 build_id,
								   const PmbLeafShape *shape, const PmbLeafFill *fill);

/* Indexed by width. */
extern uint16 pmb_packed_slots[PMB_MAX_WIDTH + 1];
extern void pmb_leaf_format_init(void);

static inline int
pmb_packed_offset(int width, int slot)
{
	return (int) sizeof(PmbPageHeader) + pmb_packed_slots[width] + slot * width;
}

/* Where the slot's fingerprint is.  Those of one group of slots are adjacent. */
static inline int
pmb_fingerprint_offset(bool packed, int slot)
{
	int skipped = packed ? 0 : slot / PMB_SLOT_GROUP * PMB_SLOT_GROUP * (int) sizeof(uint16);

	return (int) sizeof(PmbPageHeader) + skipped + slot;
}

/* The two ranges that a packed leaf's first slots fill, with the page header. */
static inline void
pmb_packed_ranges(int width, int count, PmbRange *ranges)
{
	ranges[0] = (PmbRange){0, pmb_fingerprint_offset(true, count)};
	ranges[1] = (PmbRange){pmb_packed_offset(width, 0), count * width};
}

/* Where a leaf that is not packed keeps the offset of the slot's item. */
static inline int
pmb_pointer_offset(int slot)
{
	int fingerprints = (slot | (PMB_SLOT_GROUP - 1)) + 1; /* up to the end of its group */

	return (int) sizeof(PmbPageHeader) + fingerprints + slot * (int) sizeof(uint16);
}

/* Where the groups that hold this many slots end. */
static inline int
pmb_groups_end(int nslots)
{
	return pmb_fingerprint_offset(false, TYPEALIGN(PMB_SLOT_GROUP, nslots));
}

static inline PmbRange
pmb_item_range(const char *page, int width, int slot)
{
	int offset;
	int end;

	if (width > 0)
		return (PmbRange){pmb_packed_offset(width, slot), width};
	offset = pmb_get16(page + pmb_pointer_offset(slot));
	end = pmb_get16(page + (slot == 0 ? offsetof(PmbPageHeader, end) : pmb_pointer_offset(slot - 1)));
	return (PmbRange){offset, end - offset};
}

/* Returns the number of TIDs, which follow the item's *key_len bytes of key. */
static inline int
pmb_item_tids(const char *item, int len, int *key_len)
{
	int last = pg_ntoh16(pmb_get16(item + len - sizeof(uint16)));

	if (likely((last & PMB_POSTING_FLAG) == 0))
	{
		*key_len = len - PMB_TID_SIZE;
		return 1;
	}
	len -= sizeof(uint16);
	if (last & PMB_HAS_SHORT)
		len += pg_ntoh16(pmb_get16(item + len - sizeof(uint16))) * PMB_TID_HIGH_SIZE - (int) sizeof(uint16);
	last &= ~(PMB_POSTING_FLAG | PMB_HAS_SHORT);
	*key_len = len - last * PMB_TID_SIZE;
	return last;
}

/* The place of a TID that is not short. */
static inline PmbTidPlace
pmb_tid_place(int offset)
{
	return (PmbTidPlace){offset, offset + PMB_TID_HIGH_SIZE};
}

static inline PmbTid
pmb_tid_at(const char *page, PmbTidPlace place)
{
	uint32 low;

	memcpy(&low, page + place.low, sizeof(low));
	return (PmbTid) pg_ntoh16(pmb_get16(page + place.high)) << 32 | (pg_ntoh32(low) & ~PMB_NEXT_IS_SHORT);
}

/* The same as the table has it. */
static inline void
pmb_pointer_at(const char *page, PmbTidPlace place, ItemPointer pointer)
{
	pointer->ip_blkid.bi_hi = pg_ntoh16(pmb_get16(page + place.high));
	pointer->ip_blkid.bi_lo = pg_ntoh16(pmb_get16(page + place.low));
	pointer->ip_posid = pg_ntoh16(pmb_get16(page + place.low + sizeof(uint16))) & ~PMB_NEXT_IS_SHORT;
}

/* The place of a list's next TID. */
static inline PmbTidPlace
pmb_next_tid(const char *page, PmbTidPlace place)
{
	int end = place.low + PMB_SHORT_TID_SIZE;

	if (likely(pg_ntoh16(pmb_get16(page + end - sizeof(uint16))) & PMB_NEXT_IS_SHORT))
		return (PmbTidPlace){place.high, end};
	return pmb_tid_place(end);
}

/* Does a leaf's fence have a page to itself? */
static inline bool
pmb_has_fence_page(uint32 page, uint32 fence_page)
{
	return fence_page != 0 && fence_page != page;
}

/* How many slots a leaf's bitmap names. */
static inline int
pmb_count_slots(const uint8 *bitmap)
{
	return (int) pg_popcount((const char *) bitmap, PMB_BITMAP_BYTES);
}

static inline uint16
pmb_slot_checksum(const char *item, int len, int slot, uint8 fingerprint)
{
	return (uint16) pmb_crc((uint32) slot << 8 | fingerprint, item, len);
}

/* Is there a slot, and room, for one more item? */
static inline bool
pmb_leaf_has_room(const PmbLeafShape *shape, const PmbLeafFill *fill, int len, int t_split)
{
	if (fill->count >= t_split)
		return false;
	if (shape->width > 0)
		return fill->count < pmb_packed_slots[shape->width];
	return pmb_groups_end(fill->count + 1) + len + PMB_LEAF_MARGIN <= fill->low;
}

#endif /* PMB_FORMAT_LEAF_H */
