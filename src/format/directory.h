/*
 * directory.h
 *	  The published headers of the leaves.
 *
 * Each group of 256 pages begins with 8 of directory.  They have an entry for
 * each other page number of the group, and that number is a leaf's id.  A leaf
 * keeps its id when it moves to another page.  Each directory page begins with
 * a label that names the build which it belongs to.
 */
#ifndef PMB_FORMAT_DIRECTORY_H
#define PMB_FORMAT_DIRECTORY_H

#include "format/leaf.h"

/* The pool's size is a multiple of this, which is also one of any BLCKSZ. */
#define PMB_GROWTH_PAGES 8
#define PMB_MAX_PAGES	 ((uint32) 1 << 31)

#define PMB_GROUP_PAGES		256
#define PMB_DIRECTORY_PAGES 8
#define PMB_FIRST_LEAF		PMB_DIRECTORY_PAGES /* the id of the leftmost */
#define PMB_INLINE_FENCE	54

#define PMB_LABEL_MAGIC	  0x504d4250 /* "PMBP" */
#define PMB_INVALID_MAGIC 0x504d4258 /* in page 0's label: the index needs REINDEX */
#define PMB_POOL_FORMAT	  1

typedef struct PmbLabel
{
	uint32 magic;
	uint32 format;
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
extern bool pmb_dir_entry_is_sound(uint32 id, const PmbDirEntry *entry, uint32 npages);

static inline PmbLabel
pmb_label(uint32 page, uint64 build_id)
{
	return (PmbLabel){PMB_LABEL_MAGIC, PMB_POOL_FORMAT, page, 0, build_id};
}

/* Is this the number of a page that can hold a leaf, and so a possible id? */
static inline bool
pmb_is_leaf_number(uint32 number, uint32 npages)
{
	return number < npages && number % PMB_GROUP_PAGES >= PMB_DIRECTORY_PAGES;
}

/* How many such numbers a pool has. */
static inline uint32
pmb_leaf_numbers(uint32 npages)
{
	return npages - (npages + PMB_GROUP_PAGES - 1) / PMB_GROUP_PAGES * PMB_DIRECTORY_PAGES;
}

static inline uint32
pmb_entry_page(uint32 id)
{
	uint32 within = id % PMB_GROUP_PAGES;

	return id - within + (within - PMB_DIRECTORY_PAGES) / PMB_ENTRIES_PER_PAGE;
}

static inline Size
pmb_entry_offset(uint32 id)
{
	return (1 + (id % PMB_GROUP_PAGES - PMB_DIRECTORY_PAGES) % PMB_ENTRIES_PER_PAGE) * sizeof(PmbDirEntry);
}

#endif /* PMB_FORMAT_DIRECTORY_H */
