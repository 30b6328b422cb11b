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

#define PMB_FORMAT 1

#define PMB_GROUP_PAGES		256
#define PMB_DIRECTORY_PAGES 8
#define PMB_FIRST_LEAF		PMB_DIRECTORY_PAGES /* the id of the leftmost */
#define PMB_INLINE_FENCE	54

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
extern void pmb_read_fence(PmbPool *pool, uint32 id, const PmbShapePart *part, PmbFence *fence);

extern void pmb_label_put(char *page_data, uint32 page, uint64 build_id);
extern void pmb_labels_write(PmbPool *pool, uint64 build_id, uint32 from_page, uint32 to_page);
extern void pmb_labels_verify(PmbPool *pool, uint64 build_id, uint32 npages);
extern void pmb_pool_invalidate(const PmbFileId *id);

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

static inline const PmbDirEntry *
pmb_published_entry(PmbPool *pool, uint32 id)
{
	return (const PmbDirEntry *) (pmb_pool_page(pool, pmb_entry_page(id)) + pmb_entry_offset(id));
}

#endif /* PMB_FORMAT_DIRECTORY_H */
