/*
 * leaf_copy.h
 *	  Reading a leaf: a private copy of it, with what is buffered, in key order.
 */
#ifndef PMB_READ_LEAF_COPY_H
#define PMB_READ_LEAF_COPY_H

#include "cache/access.h"

/* One entry of a copied leaf. */
typedef struct PmbRef
{
	uint16 offset;	/* of its key, without the prefix */
	uint16 key_len; /* likewise */
	PmbTidPlace tid;
	uint16 slot;
	uint16 ntids; /* in that slot */
} PmbRef;

/* What every lookup writes comes first, since each page that it touches may be a fault. */
typedef struct PmbLeafCopy
{
	const char *source; /* the leaf's page while its node is locked, wherever that is, or NULL if it was not needed */
	PmbLeafShape shape;
	PmbLeafFill fill;
	bool has_gone;				  /* is any bit set in the next? */
	uint8 gone[PMB_BITMAP_BYTES]; /* the slots to leave out */
	int run_from;				  /* the slots of the sorted run that a window has */
	int run_to;
	int tail_from; /* and the first of its tail that is not gone */
	int nordered;
	bool order_is_news; /* the tree would gain by keeping it */
	uint16 order[PMB_MAX_SLOTS];

	/* The entries that have been selected, in key order. */
	int nrefs;
	char key[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK]; /* room for one's key, which begins with the prefix */
	PmbRef refs[PMB_MAX_ENTRIES];

	char page[PMB_PAGE_SIZE + PMB_KEY_SLACK] pg_attribute_aligned(8);
	char fetched[PMB_PAGE_SIZE + PMB_KEY_SLACK] pg_attribute_aligned(8); /* the source, if a system call read it */
} PmbLeafCopy;

/* leaf_copy.c: these need the node's lock */
extern void pmb_leaf_copy(PmbHandle *handle, PmbPlace place, bool skip_hinted, PmbLeafCopy *copy);
extern const char *pmb_leaf_copy_tail(PmbHandle *handle, PmbPlace place, bool skip_hinted, PmbLeafCopy *copy);
extern void pmb_leaf_match(PmbHandle *handle, PmbPlace place, const PmbKeyBuffer *key,
						   bool skip_hinted, PmbLeafCopy *copy);
extern bool pmb_leaf_has_sole(PmbPlace place, const PmbKeyBuffer *key, bool skip_hinted, PmbLeafCopy *scratch);
extern void pmb_leaf_match_more(PmbHandle *handle, PmbPlace place, const PmbKeyBuffer *key,
								bool skip_hinted, PmbLeafCopy *copy);
extern void pmb_read_ahead(PmbHandle *handle, PmbPlace place, int step);
extern const char *pmb_next_page(PmbHandle *handle, PmbPlace place, int step);
extern void pmb_leaf_corrupt(const PmbHandle *handle, const PmbLeaf *leaf, const char *problem)
	__attribute__((noreturn));
extern bool pmb_leaf_is_sound(PmbHandle *handle, PmbPlace place);
extern void pmb_leaf_check(PmbHandle *handle, PmbPlace place);
extern int pmb_leaf_entries(PmbHandle *handle, PmbPlace place);
extern void pmb_leaf_hint(PmbPlace place, const PmbLeafCopy *copy, const bool *is_dead);

/* order.c */
extern void pmb_copy_sort(const PmbKeyDesc *desc, PmbLeafCopy *copy);
extern void pmb_copy_select(const PmbKeyDesc *desc, PmbLeafCopy *copy,
							const PmbProbe *lower, const PmbProbe *upper);
extern void pmb_sort_listed(const PmbKeyDesc *desc, PmbLeafCopy *copy, int nrun);
extern void pmb_select_listed(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *lower, const PmbProbe *upper);
extern int pmb_search_refs(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *probe, int from, int to);
extern void pmb_copy_entries(const PmbKeyDesc *desc, const PmbLeafCopy *copy, PmbEntry *entries);

/* Does a cut lie among the entries of one key, and so perhaps inside a posting list? */
static inline bool
pmb_cuts_key(const PmbProbe *probe)
{
	return probe != NULL && probe->side == PMB_AT_TID;
}

static inline PmbTid
pmb_ref_tid(const PmbLeafCopy *copy, const PmbRef *ref)
{
	return pmb_tid_at(copy->page, ref->tid);
}

/* Go on to the next entry of a posting list. */
static inline void
pmb_ref_advance(const PmbLeafCopy *copy, PmbRef *ref)
{
	ref->tid = pmb_next_tid(copy->page, ref->tid);
}

/* Have two entries the same bytes, apart from their TIDs? */
static inline bool
pmb_same_ref_key(const PmbLeafCopy *copy, const PmbRef *a, const PmbRef *b)
{
	const char *key_a = copy->page + a->offset;
	const char *key_b = copy->page + b->offset;
	uint64 difference = pmb_get_big_endian(key_a) ^ pmb_get_big_endian(key_b);

	if (difference != 0 && 7 - pg_leftmost_one_pos64(difference) / BITS_PER_BYTE < a->key_len)
		return false;
	return a->key_len == b->key_len && (a->key_len <= 8 || key_a == key_b || memcmp(key_a, key_b, a->key_len) == 0);
}

/* Valid until the next call for this copy. */
static inline PmbKey
pmb_ref_key(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbRef *ref)
{
	const char *suffix = copy->page + ref->offset;
	int prefix = copy->shape.prefix;
	int len = prefix + ref->key_len;

	/* The trailer is read in the page, since a load from the copy would wait for its store. */
	if (prefix > 0)
		pmb_copy_with_slack(copy->key + prefix, suffix, ref->key_len);
	return (PmbKey){prefix > 0 ? copy->key : suffix, len, pmb_ordered_len(desc, suffix + ref->key_len, len), desc->nkeys};
}

/* The first entry of a slot. */
static inline PmbRef
pmb_slot_ref(const PmbLeafCopy *copy, int slot)
{
	PmbRange range = pmb_item_range(copy->page, copy->shape.width, slot);
	int key_len = range.len - PMB_TID_SIZE;
	int ntids = copy->shape.width > 0 ? 1 : pmb_item_tids(copy->page + range.offset, range.len, &key_len);

	return (PmbRef){range.offset, key_len, pmb_tid_place(range.offset + key_len), slot, ntids};
}

static inline uint8
pmb_slot_fingerprint(const PmbLeafCopy *copy, int slot)
{
	return copy->page[pmb_fingerprint_offset(copy->shape.width > 0, slot)];
}

#endif /* PMB_READ_LEAF_COPY_H */
