/*
 * directory.h
 *	  The published headers of the leaves.
 *
 * Each group of 256 pages has 8 of directory.  They have an entry for each other
 * page number of the group, and that number is a leaf's id.  A leaf keeps its id
 * when it moves to another page.  Each directory page begins with a label that
 * names the build which it belongs to.
 */
#ifndef PMB_FORMAT_DIRECTORY_H
#define PMB_FORMAT_DIRECTORY_H

#include "format/leaf.h"

/* A pool's files hold whole blocks, and beyond the first group all of a group's directory. */
#define PMB_BLOCK_PAGES	 Max(BLCKSZ / PMB_PAGE_SIZE, 1)
#define PMB_GROWTH_PAGES 8
#define PMB_MAX_PAGES	 ((uint32) 1 << 31)

#define PMB_GROUP_PAGES		256
#define PMB_DIRECTORY_PAGES 8
#define PMB_SPREAD_PAGES	(PMB_GROUP_PAGES / PMB_DIRECTORY_PAGES)
#define PMB_INLINE_FENCE	54

#define PMB_LABEL_MAGIC	  0x504d4250 /* "PMBP" */
#define PMB_INVALID_MAGIC 0x504d4258 /* in page 0's label: the index needs REINDEX */

/* Where the first group has its directory.  Every later group begins with its own, for one read to fetch. */
typedef enum PmbLayout
{
	PMB_LAYOUT_BLOCKED = 1, /* format 1: likewise at its beginning */
	PMB_LAYOUT_SPREAD = 2	/* each page before the 31 that it serves, so that a pool can be two pages */
} PmbLayout;

/* The layout that a build makes. */
#define PMB_NEW_LAYOUT PMB_LAYOUT_SPREAD

typedef struct PmbLabel
{
	uint32 magic;
	uint32 layout;
	uint32 page;
	uint32 zero; /* see pool/pool.h */
	uint64 build_id;
} PmbLabel;

/*
 * An entry has three parts.  Each is replaced whole by one kind of record and
 * has its own checksum, so that publishing never reads what was there.
 */
typedef struct PmbFillPart
{
	PmbLeafFill fill;
	uint16 crc;
} PmbFillPart;

typedef struct PmbDeadPart
{
	uint8 bits[PMB_BITMAP_BYTES];
	uint32 crc;
} PmbDeadPart;

typedef struct PmbShapePart
{
	uint32 crc;
	PmbLeafShape shape;
	uint16 fence_size;
	char fence[PMB_INLINE_FENCE]; /* or the CRC of a longer one */
} PmbShapePart;

typedef struct PmbDirEntry
{
	PmbFillPart fill;
	PmbDeadPart dead;
	PmbShapePart shape;
} PmbDirEntry;

#define PMB_ENTRIES_PER_PAGE (PMB_PAGE_SIZE / sizeof(PmbDirEntry) - 1)

extern PmbFillPart pmb_fill_part(uint32 id, const PmbLeafFill *fill);
extern PmbDeadPart pmb_dead_part(uint32 id, const uint8 *bits);
extern PmbShapePart pmb_shape_part(uint32 id, const PmbLeafShape *shape, const PmbFence *fence);
extern PmbDirEntry pmb_dir_entry(uint32 id, const PmbShapePart *shape, const PmbLeafFill *fill);
extern bool pmb_dir_entry_is_sound(PmbLayout layout, uint32 id, const PmbDirEntry *entry, uint32 npages);

static inline PmbLabel
pmb_label(PmbLayout layout, uint32 page, uint64 build_id)
{
	return (PmbLabel){PMB_LABEL_MAGIC, layout, page, 0, build_id};
}

/* Is this page in a group whose directory is spread? */
static inline bool
pmb_is_spread(PmbLayout layout, uint32 page)
{
	Assert(layout == PMB_LAYOUT_BLOCKED || layout == PMB_LAYOUT_SPREAD);
	return page < PMB_GROUP_PAGES && layout == PMB_LAYOUT_SPREAD;
}

/* The size of the least pool that has so many pages. */
static inline uint32
pmb_pool_size(PmbLayout layout, uint32 npages)
{
	return TYPEALIGN(pmb_is_spread(layout, npages) ? PMB_BLOCK_PAGES : PMB_GROWTH_PAGES, npages);
}

/* The id of the leftmost leaf. */
static inline uint32
pmb_first_leaf(PmbLayout layout)
{
	return pmb_is_spread(layout, 0) ? 1 : PMB_DIRECTORY_PAGES;
}

static inline bool
pmb_is_directory_page(PmbLayout layout, uint32 page)
{
	return pmb_is_spread(layout, page) ? page % PMB_SPREAD_PAGES == 0 : page % PMB_GROUP_PAGES < PMB_DIRECTORY_PAGES;
}

/* The nth directory page of the group that begins at a page.  A small pool may end before it. */
static inline uint32
pmb_directory_page(PmbLayout layout, uint32 group, uint32 n)
{
	return group + (pmb_is_spread(layout, group) ? n * PMB_SPREAD_PAGES : n);
}

/* Is this the number of a page that can hold a leaf, and so a possible id? */
static inline bool
pmb_is_leaf_number(PmbLayout layout, uint32 number, uint32 npages)
{
	return number < npages && !pmb_is_directory_page(layout, number);
}

/* How many such numbers a pool has. */
static inline uint32
pmb_leaf_numbers(PmbLayout layout, uint32 npages)
{
	if (pmb_is_spread(layout, npages))
		return npages - (npages + PMB_SPREAD_PAGES - 1) / PMB_SPREAD_PAGES;
	return npages - (npages + PMB_GROUP_PAGES - 1) / PMB_GROUP_PAGES * PMB_DIRECTORY_PAGES;
}

/* How many leaf numbers come before an id in its group. */
static inline uint32
pmb_entry_rank(PmbLayout layout, uint32 id)
{
	return pmb_is_spread(layout, id) ? id - id / PMB_SPREAD_PAGES - 1 : id % PMB_GROUP_PAGES - PMB_DIRECTORY_PAGES;
}

static inline uint32
pmb_entry_page(PmbLayout layout, uint32 id)
{
	return pmb_directory_page(layout, id - id % PMB_GROUP_PAGES, pmb_entry_rank(layout, id) / PMB_ENTRIES_PER_PAGE);
}

static inline Size
pmb_entry_offset(PmbLayout layout, uint32 id)
{
	return (1 + pmb_entry_rank(layout, id) % PMB_ENTRIES_PER_PAGE) * sizeof(PmbDirEntry);
}

#endif /* PMB_FORMAT_DIRECTORY_H */
