/*
 * run.h
 *	  Laying out sorted entries as a fresh leaf.
 */
#ifndef PMB_FORMAT_RUN_H
#define PMB_FORMAT_RUN_H

#include "format/directory.h"

/* Fullness is measured in these parts of a leaf. */
#define PMB_FULL 10000

/* What entries, added in order, would take in a leaf. */
typedef struct PmbRunSize
{
	int fixed_len;
	bool deduplicate;
	bool short_tids;
	int list_limit; /* see pmb_joins_list */
	int t_split;
	int nentries;
	int nitems;	   /* if duplicates are stored once */
	int bytes;	   /* of those items, with whole keys */
	int last_tids; /* in the last of them */
	int last_short;
} PmbRunSize;

/* A leaf in private memory, ready to be written. */
typedef struct PmbLeafImage
{
	PmbLeafShape shape;
	PmbLeafFill fill;
	const PmbFence *fence;
	bool needs_fence_page;
	int nranges;
	PmbRange ranges[PMB_MAX_RANGES]; /* the bytes in use */
	union
	{
		PmbPageHeader header;
		char page[PMB_PAGE_SIZE + PMB_KEY_SLACK];
	};
} PmbLeafImage;

/* The entries that are to leave a leaf. */
typedef struct PmbDeadEntries
{
	uint8 slots[PMB_BITMAP_BYTES];			   /* that lose all theirs */
	uint8 lists[PMB_BITMAP_BYTES];			   /* the slots that lose some */
	uint8 tids[PMB_PAGE_SIZE / BITS_PER_BYTE]; /* which, by PmbTidPlace.low */
} PmbDeadEntries;

extern PmbRunSize pmb_run_size(const PmbKeyDesc *desc, const PmbOptions *options, PmbLayout layout);
extern PmbRunSize pmb_run_measure(PmbRunSize size, const PmbEntry *entries, int nentries);
extern int pmb_run_fullness(const PmbRunSize *size, int prefix);
extern bool pmb_run_is_within(const PmbRunSize *size, int prefix, int fullness);
extern int pmb_leaf_prefix(const PmbFence *low, const PmbFence *high);
extern void pmb_image_build(PmbLeafImage *image, PmbRunSize size, const PmbEntry *entries,
							int nentries, const PmbFence *low, const PmbFence *high, int reserve);
extern void pmb_image_thin(PmbLeafImage *image, PmbRunSize size, const char *page, const PmbLeafShape *shape, int nslots,
						   const PmbFence *low, const PmbDeadEntries *dead);
extern void pmb_image_place(PmbLeafImage *image, uint64 build_id, uint32 page, uint32 fence_page);

/*
 * Could the two share a posting list?  Only keys whose equals all look alike
 * may: another would break the list apart, and the parts might not fit.
 */
static inline bool
pmb_same_key_bytes(const PmbEntry *a, const PmbEntry *b)
{
	return a->fingerprint == b->fingerprint && a->fingerprint != PMB_NO_FINGERPRINT &&
		   a->key.len == b->key.len && (a->key.data == b->key.data || memcmp(a->key.data, b->key.data, a->key.len) == 0);
}

/* Does an entry go on a list of ntids that ends with the previous one?  A long key is not repeated so soon. */
static inline bool
pmb_joins_list(const PmbRunSize *size, int ntids, const PmbEntry *previous, const PmbEntry *entry)
{
	return size->deduplicate && pmb_same_key_bytes(previous, entry) && ntids < size->list_limit + 4 * entry->key.len;
}

/* And is its TID then short? */
static inline bool
pmb_tid_is_short(const PmbRunSize *size, PmbTid previous, PmbTid tid)
{
	return size->short_tids && (previous ^ tid) >> BITS_PER_BYTE * PMB_SHORT_TID_SIZE == 0;
}

/* Count one more entry, which follows the previous one unless that is NULL. */
static inline void
pmb_run_add(PmbRunSize *size, const PmbEntry *previous, const PmbEntry *entry)
{
	size->nentries++;
	size->bytes += PMB_TID_SIZE;
	if (previous != NULL && pmb_joins_list(size, size->last_tids, previous, entry))
	{
		size->bytes += ++size->last_tids == 2 ? (int) sizeof(uint16) : 0;

		/* What the first short TID saves is taken by their number. */
		if (pmb_tid_is_short(size, previous->tid, entry->tid) && size->last_short++ > 0)
			size->bytes -= PMB_TID_HIGH_SIZE;
		return;
	}
	size->nitems++;
	size->bytes += entry->key.len;
	size->last_tids = 1;
	size->last_short = 0;
}

#endif /* PMB_FORMAT_RUN_H */
