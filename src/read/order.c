/*
 * order.c
 *	  Putting a copied leaf in key order, and selecting a range of it.
 *
 * A leaf is a sorted run and a tail, so only the tail needs sorting.  Where
 * heads tell the keys apart, that takes no comparison and hardly a branch.
 * Where they often do not, the result is worth keeping for the next reader.
 */
#include "postgres.h"

#include "read/leaf_copy.h"

/* Placing so few slots by comparing costs less than keeping the order would. */
#define FEW_TIES 8

/* The bytes of every item that heads are taken from.  With no length, they come from the ordered part. */
typedef struct HeadSource
{
	int offset;
	int len;
} HeadSource;

/* Indexed by how many bytes of a head are the key's. */
#define MASK(n) (PG_UINT64_MAX << 8 * (8 - (n)))
static const uint64 head_masks[] = {0, MASK(1), MASK(2), MASK(3), MASK(4), MASK(5), MASK(6), MASK(7), MASK(8)};

/* The length of an entry's ordered bytes, after the leaf's prefix. */
static inline int
ordered_suffix_len(const PmbKeyDesc *desc, const PmbLeafCopy *copy, const PmbRef *ref)
{
	int prefix = copy->shape.prefix;

	return pmb_ordered_len(desc, copy->page + ref->offset + ref->key_len, prefix + ref->key_len) - prefix;
}

static pg_attribute_always_inline uint64
slot_head(const PmbKeyDesc *desc, const PmbLeafCopy *copy, HeadSource source, int slot)
{
	PmbRef ref = pmb_slot_ref(copy, slot);

	return pmb_head(copy->page + ref.offset + source.offset, source.len > 0 ? source.len : ordered_suffix_len(desc, copy, &ref));
}

/*
 * If all of a leaf's keys agree in the columns that need the operator class, as
 * in one tenant's part of (name, id), the encoded columns after those order them.
 */
static HeadSource
later_source(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	PmbRef first = pmb_slot_ref(copy, 0);
	PmbKey key = pmb_ref_key(desc, copy, &first);
	int offset = pmb_key_later_offset(desc, &key) - copy->shape.prefix;
	int shared = offset + desc->later_len;

	for (int slot = copy->fill.count - 1; slot > 0 && offset >= 0 && shared >= offset; slot--)
	{
		PmbRef ref = pmb_slot_ref(copy, slot);

		if (ref.key_len < shared || memcmp(copy->page + first.offset, copy->page + ref.offset, shared) != 0)
			shared = pmb_common_prefix(copy->page + first.offset, copy->page + ref.offset, Min(shared, ref.key_len));
	}
	if (offset < 0 || shared < offset || shared == offset + desc->later_len)
		return (HeadSource){0};
	return (HeadSource){shared, offset + desc->later_len - shared};
}

static inline void
get_heads(const PmbKeyDesc *desc, const PmbLeafCopy *copy, HeadSource source, const uint16 *slots, int n, uint64 *heads)
{
	int width = copy->shape.width;
	int len = source.len > 0 ? source.len : desc->ordered_len - copy->shape.prefix;
	uint64 mask = head_masks[Min((unsigned) len, 8)];

	if (len <= 0)
	{
		for (int i = 0; i < n; i++)
		{
			PmbRef ref = pmb_slot_ref(copy, slots[i]);
			int own_len = ordered_suffix_len(desc, copy, &ref);

			/* Lengths that vary would mispredict the branch in pmb_head. */
			heads[i] = pmb_get_big_endian(copy->page + ref.offset) & head_masks[Min((unsigned) own_len, 8)];
		}
	}
	else if (width > 0)
	{
		const char *items = copy->page + pmb_packed_offset(width, 0) + source.offset;

		for (int i = 0; i < n; i++)
			heads[i] = pmb_get_big_endian(items + slots[i] * width) & mask;
	}
	else
	{
		for (int i = 0; i < n; i++)
			heads[i] = pmb_get_big_endian(copy->page + pmb_item_range(copy->page, 0, slots[i]).offset + source.offset) & mask;
	}
}

/* Slots with equal heads stay in their order.  Returns true if one of the tail is among such. */
static bool
sort_by_heads(const PmbKeyDesc *desc, PmbLeafCopy *copy, HeadSource source, int nsorted)
{
	int count = copy->nordered;
	int ntail = count - nsorted;
	int first_slot = copy->order[0];
	uint64 run[PMB_MAX_SLOTS + 1];
	uint64 unsorted[PMB_MAX_SLOTS + PMB_HEAD_STRIDE];
	uint64 tail[PMB_MAX_SLOTS + 1];
	uint16 tail_slots[PMB_MAX_SLOTS + 1];
	uint16 counts[PMB_MAX_SLOTS];
	uint16 equals[PMB_MAX_SLOTS];
	bool tie = false;

	memset(equals, 0, ntail * sizeof(uint16));
	get_heads(desc, copy, source, copy->order, nsorted, run);
	get_heads(desc, copy, source, copy->order + nsorted, ntail, unsorted);
	for (int i = 0; i < PMB_HEAD_STRIDE; i++)
		unsorted[ntail + i] = PG_UINT64_MAX;

	/* In a loop of their own, so that no count waits for the stores that the one before directs. */
	for (int i = 0; i < ntail; i++)
		counts[i] = pmb_count_below(unsorted, ntail, unsorted[i]);
	for (int i = 0; i < ntail; i++)
	{
		int below = counts[i];
		int rank = below + equals[below]++;

		tail[rank] = unsorted[i];
		tail_slots[rank] = copy->order[nsorted + i];
		tie |= rank != below;
	}

	run[nsorted] = tail[ntail] = PG_UINT64_MAX;
	tail_slots[ntail] = 0;
	for (int i = 0, r = 0, t = 0; i < count; i++)
	{
		int from_tail = (tail[t] < run[r]) | (r == nsorted);

		/* By a mask, or the compiler would make a branch that goes either way. */
		copy->order[i] = first_slot + r + ((tail_slots[t] - first_slot - r) & -from_tail);
		tie |= tail[t] == run[r];
		t += from_tail;
		r += 1 - from_tail;
	}
	return tie;
}

/* The first position in a part of the order whose slot's first entry is not left of the cut. */
static int
count_left_of(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *probe, int from, int to)
{
	while (from < to)
	{
		int middle = (from + to) / 2;
		PmbRef ref = pmb_slot_ref(copy, copy->order[middle]);
		PmbKey key = pmb_ref_key(desc, copy, &ref);

		if (pmb_probe_follows(desc, probe, &key, pmb_ref_tid(copy, &ref)))
			from = middle + 1;
		else
			to = middle;
	}
	return from;
}

/* The order of two entries, or zero if their bytes do not show it. */
static pg_attribute_always_inline int
compare_bytes(const PmbKeyDesc *desc, const PmbLeafCopy *copy, const PmbRef *a, const PmbRef *b)
{
	int len = Min(ordered_suffix_len(desc, copy, a), ordered_suffix_len(desc, copy, b));
	uint64 head_a = pmb_head(copy->page + a->offset, len);
	uint64 head_b = pmb_head(copy->page + b->offset, len);
	int order;

	if (head_a != head_b)
		return head_a < head_b ? -1 : 1;
	order = len > 8 ? memcmp(copy->page + a->offset, copy->page + b->offset, len) : 0;
	if (order == 0 && ((pmb_is_ordered_by_bytes(desc) && copy->shape.prefix + len < PMB_MAX_ORDERED) || pmb_same_ref_key(copy, a, b)))
		return pmb_ref_tid(copy, a) < pmb_ref_tid(copy, b) ? -1 : 1;
	return order;
}

/* An entry that is being put in its place.  Its probe is made when the operator class is first needed. */
typedef struct Newcomer
{
	PmbRef ref;
	bool has_probe;
	PmbProbe probe;
	PmbProbeSpace space;
	char bytes[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK];
} Newcomer;

static inline bool
follows_slot(const PmbKeyDesc *desc, PmbLeafCopy *copy, Newcomer *newcomer, int slot)
{
	PmbRef ref = pmb_slot_ref(copy, slot);
	int order = compare_bytes(desc, copy, &newcomer->ref, &ref);
	PmbKey key;

	if (order != 0)
		return order > 0;
	if (!newcomer->has_probe)
	{
		key = pmb_ref_key(desc, copy, &newcomer->ref);
		key.data = memcpy(newcomer->bytes, key.data, key.len);
		pmb_probe_from_key(desc, &key, PMB_AT_TID, pmb_ref_tid(copy, &newcomer->ref), &newcomer->space, &newcomer->probe);
		newcomer->has_probe = true;
	}
	key = pmb_ref_key(desc, copy, &ref);
	return pmb_probe_follows(desc, &newcomer->probe, &key, pmb_ref_tid(copy, &ref));
}

/* Where the last slot was placed, and whether that was next to the one before. */
typedef struct Streak
{
	int last;
	bool goes_on;
} Streak;

/*
 * Move the slot at a position of the order to its place among those before it,
 * which are in order from first on.  Ascending keys, descending ones and
 * duplicates each land next to the last, which two comparisons then show.
 */
static void
place_by_comparing(const PmbKeyDesc *desc, PmbLeafCopy *copy, int first, int position, Streak *streak)
{
	int guesses = streak->goes_on && streak->last >= first ? 2 : 0;
	int middle = streak->last;
	int from = first;
	int to = position;
	Newcomer newcomer;

	newcomer.ref = pmb_slot_ref(copy, copy->order[position]);
	newcomer.has_probe = false;
	while (from < to)
	{
		if (guesses-- <= 0)
			middle = (from + to) / 2;
		if (follows_slot(desc, copy, &newcomer, copy->order[middle]))
			from = ++middle;
		else
			to = middle--;
	}
	memmove(&copy->order[from + 1], &copy->order[from], (position - from) * sizeof(uint16));
	copy->order[from] = newcomer.ref.slot;
	*streak = (Streak){from, from == streak->last || from == streak->last + 1};
}

/* Do the bytes show that the order, which is right up to a position, is so to its end? */
static bool
is_in_order(const PmbKeyDesc *desc, const PmbLeafCopy *copy, int from)
{
	PmbRef previous = pmb_slot_ref(copy, copy->order[from - 1]);

	for (; from < copy->nordered; from++)
	{
		PmbRef ref = pmb_slot_ref(copy, copy->order[from]);

		if (compare_bytes(desc, copy, &previous, &ref) >= 0)
			return false;
		previous = ref;
	}
	return true;
}

/* Finish what sort_by_heads began. */
static void
break_ties(const PmbKeyDesc *desc, PmbLeafCopy *copy, HeadSource source)
{
	uint64 head = slot_head(desc, copy, source, copy->order[0]);
	int first = 0; /* with that head */
	int nties = 0;
	Streak streak = {0};

	for (int i = 1; i < copy->nordered; i++)
	{
		uint64 next = slot_head(desc, copy, source, copy->order[i]);

		if (next != head)
		{
			head = next;
			first = i;
		}
		else if (copy->order[i] >= copy->shape.nsorted)
		{
			place_by_comparing(desc, copy, first, i, &streak);
			nties++;
		}
	}
	copy->order_is_news = nties > FEW_TIES && !PMB_WITHOUT(PMB_CACHED_ORDER);
}

static void
sort_by_comparing(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	Streak streak = {0};

	for (; copy->nordered < copy->fill.count; copy->nordered++)
	{
		copy->order[copy->nordered] = copy->nordered;
		place_by_comparing(desc, copy, 0, copy->nordered, &streak);
	}
	copy->order_is_news = !PMB_WITHOUT(PMB_CACHED_ORDER);
}

static void
sort_listed(const PmbKeyDesc *desc, PmbLeafCopy *copy, HeadSource source, int nrun)
{
	int in_order = Max(nrun, 1);

	/* Where an item is just an encoded key and a TID, heads that reach into the TID order duplicates too. */
	if (copy->shape.width > 0 && pmb_is_ordered_by_bytes(desc) && pmb_is_all_key(desc))
		source = (HeadSource){0, copy->shape.width};

	/* Ascending keys and duplicates leave a tail that only goes on from the run. */
	if (in_order < copy->nordered && !is_in_order(desc, copy, in_order) && sort_by_heads(desc, copy, source, nrun))
		break_ties(desc, copy, source);
}

/* Sort the slots that the copy's order lists: first nrun adjacent ones of the run, then any of the tail. */
void
pmb_sort_listed(const PmbKeyDesc *desc, PmbLeafCopy *copy, int nrun)
{
	Assert(pmb_is_ordered_by_bytes(desc));
	sort_listed(desc, copy, (HeadSource){0}, nrun);
	copy->order_is_news = false; /* it is not that of the whole leaf */
}

/* Order all the slots, dead ones too, by their first entries. */
void
pmb_copy_sort(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	if (copy->nordered == 0)
	{
		bool has_tail = copy->fill.count > copy->shape.nsorted;
		HeadSource source = has_tail && desc->later_len > 0 ? later_source(desc, copy) : (HeadSource){0};

		copy->nordered = desc->nordered > 0 || source.len > 0 ? copy->fill.count : copy->shape.nsorted;
		for (int i = 0; i < copy->nordered; i++)
			copy->order[i] = i;
		sort_listed(desc, copy, source, copy->shape.nsorted);
	}
	if (copy->nordered < copy->fill.count)
		sort_by_comparing(desc, copy);
}

/* A selected entry of the tail may belong inside the posting list before it. */
static void
move_into_list(PmbLeafCopy *copy, int at)
{
	PmbRef ref = copy->refs[at];

	for (; at > 0 && copy->refs[at - 1].ntids > 1 && pmb_ref_tid(copy, &copy->refs[at - 1]) > pmb_ref_tid(copy, &ref) &&
		   pmb_same_ref_key(copy, &copy->refs[at - 1], &ref);
		 at--)
		copy->refs[at] = copy->refs[at - 1];
	copy->refs[at] = ref;
}

static void
expand(PmbLeafCopy *copy, int from, int to)
{
	int width = copy->shape.width;
	int n = 0;

	if (likely(width > 0 && !copy->has_gone))
	{
		int items = pmb_packed_offset(width, 0);

		for (int i = from; i < to; i++)
		{
			int offset = items + copy->order[i] * width;

			copy->refs[i - from] = (PmbRef){offset, width - PMB_TID_SIZE, pmb_tid_place(offset + width - PMB_TID_SIZE), copy->order[i], 1};
		}
		copy->nrefs = to - from;
		return;
	}

	/* Most leaves have no posting list either. */
	for (; width == 0 && !copy->has_gone && from < to; from++)
	{
		PmbRange range = pmb_item_range(copy->page, 0, copy->order[from]);
		int key_len;

		if (pmb_item_tids(copy->page + range.offset, range.len, &key_len) > 1)
			break;
		copy->refs[n++] = (PmbRef){range.offset, key_len, pmb_tid_place(range.offset + key_len), copy->order[from], 1};
	}

	for (int i = from; i < to; i++)
	{
		PmbRef ref;

		if (unlikely(copy->has_gone) && pmb_bit_test(copy->gone, copy->order[i]))
			continue;
		ref = pmb_slot_ref(copy, copy->order[i]);
		copy->refs[n++] = ref;
		if (unlikely(n > 1 && copy->refs[n - 2].ntids > 1) && ref.slot >= copy->shape.nsorted)
			move_into_list(copy, n - 1);
		for (int j = 1; j < ref.ntids; j++)
		{
			pmb_ref_advance(copy, &ref);
			copy->refs[n++] = ref;
		}
	}
	copy->nrefs = n;
}

/* The first of some selected entries that is not left of the cut. */
int
pmb_search_refs(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *probe, int from, int to)
{
	while (from < to)
	{
		int middle = (from + to) / 2;
		PmbKey key = pmb_ref_key(desc, copy, &copy->refs[middle]);

		if (pmb_probe_follows(desc, probe, &key, pmb_ref_tid(copy, &copy->refs[middle])))
			from = middle + 1;
		else
			to = middle;
	}
	return from;
}

/* Select the live entries of the slots that the order lists, and then drop those outside two cuts, where given. */
void
pmb_select_listed(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *lower, const PmbProbe *upper)
{
	expand(copy, 0, copy->nordered);
	if (upper != NULL)
		copy->nrefs = pmb_search_refs(desc, copy, upper, 0, copy->nrefs);
	if (lower != NULL)
	{
		int from = pmb_search_refs(desc, copy, lower, 0, copy->nrefs);

		copy->nrefs -= from;
		memmove(copy->refs, copy->refs + from, copy->nrefs * sizeof(PmbRef));
	}
}

/* Select the live entries between two cuts.  NULL stands for an end of the leaf. */
void
pmb_copy_select(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *lower, const PmbProbe *upper)
{
	int from;

	pmb_copy_sort(desc, copy);
	if (unlikely(pmb_cuts_key(lower) || pmb_cuts_key(upper)))
	{
		pmb_select_listed(desc, copy, lower, upper);
		return;
	}
	from = lower != NULL ? count_left_of(desc, copy, lower, 0, copy->nordered) : 0;
	expand(copy, from, upper != NULL ? count_left_of(desc, copy, upper, from, copy->nordered) : copy->nordered);
}

/* The selected entries with their whole keys, which are palloc'd.  Duplicates share theirs. */
void
pmb_copy_entries(const PmbKeyDesc *desc, const PmbLeafCopy *copy, PmbEntry *entries)
{
	int prefix = copy->shape.prefix;
	Size size = PMB_KEY_SLACK;
	char *next;

	for (int i = 0; i < copy->nrefs; i++)
		size += prefix + copy->refs[i].key_len;
	next = palloc(size);

	for (int i = 0; i < copy->nrefs; i++)
	{
		const PmbRef *ref = &copy->refs[i];

		if (i > 0 && pmb_same_ref_key(copy, ref - 1, ref))
		{
			entries[i] = (PmbEntry){entries[i - 1].key, pmb_ref_tid(copy, ref), pmb_slot_fingerprint(copy, ref->slot)};
			continue;
		}
		pmb_copy_with_slack(next, copy->key, prefix);
		pmb_copy_with_slack(next + prefix, copy->page + ref->offset, ref->key_len);
		entries[i] = (PmbEntry){pmb_whole_key(desc, next, prefix + ref->key_len),
								pmb_ref_tid(copy, ref), pmb_slot_fingerprint(copy, ref->slot)};
		next += prefix + ref->key_len;
	}
}
