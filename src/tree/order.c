/*
 * order.c
 *	  Putting a copied leaf in key order, and selecting a range of it.
 *
 * A leaf is a sorted run and a tail, so only the tail needs sorting.  Where
 * heads tell the keys apart, that takes no comparison and hardly a branch.
 * Where they do not, the result is worth keeping for the next reader.
 */
#include "postgres.h"

#include <limits.h>

#include "tree/read.h"

/* The ordered bytes of a slot's key, after the leaf's prefix. */
static inline const char *
slot_bytes(const PmbKeyDesc *desc, const PmbLeafCopy *copy, int slot, int *len)
{
	PmbRef ref = pmb_slot_ref(copy, slot);
	const char *suffix = copy->page + ref.offset;
	int prefix = copy->shape.prefix;

	*len = pmb_ordered_len(desc, suffix + ref.key_len, prefix + ref.key_len) - prefix;
	return suffix;
}

static inline uint64
slot_head(const PmbKeyDesc *desc, const PmbLeafCopy *copy, int slot)
{
	int len;
	const char *bytes = slot_bytes(desc, copy, slot, &len);

	return pmb_head(bytes, len);
}

/* Returns false if the heads do not decide the order. */
static bool
sort_by_heads(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	int nsorted = copy->shape.nsorted;
	int ntail = copy->fill.count - nsorted;
	uint64 run[PMB_MAX_SLOTS + 1];
	uint64 unsorted[PMB_MAX_SLOTS + PMB_HEAD_STRIDE];
	uint64 tail[PMB_MAX_SLOTS + 1];
	uint16 tail_slots[PMB_MAX_SLOTS + 1];
	int rank_sum = 0;
	bool tie = false;

	for (int i = 0; i < nsorted; i++)
		run[i] = slot_head(desc, copy, i);
	for (int i = 0; i < ntail; i++)
		unsorted[i] = slot_head(desc, copy, nsorted + i);
	for (int i = 0; i < PMB_HEAD_STRIDE; i++)
		unsorted[ntail + i] = PG_UINT64_MAX;

	/* Equal heads share the lower rank, which shows in the sum. */
	for (int i = 0; i < ntail; i++)
	{
		int rank = pmb_count_below(unsorted, ntail, unsorted[i]);

		tail[rank] = unsorted[i];
		tail_slots[rank] = nsorted + i;
		rank_sum += rank;
	}
	if (rank_sum != ntail * (ntail - 1) / 2)
		return false;

	/* A head that equals a sentinel shows as a tie, before either runs out. */
	run[nsorted] = tail[ntail] = PG_UINT64_MAX;
	tail_slots[ntail] = 0;
	for (int r = 0, t = 0; r + t < copy->fill.count && !tie;)
	{
		bool from_tail = tail[t] < run[r];

		tie = tail[t] == run[r];
		copy->order[r + t] = from_tail ? tail_slots[t] : r;
		t += from_tail;
		r += !from_tail;
	}
	return !tie;
}

/* How many slots in the order so far have their first entry left of the cut. */
static int
count_left_of(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *probe, int from)
{
	int to = copy->nordered;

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

static void
sort_by_comparing(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	char bytes[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK];
	PmbProbeSpace space;
	PmbProbe probe;
	int at = INT_MIN; /* where the last one went */

	for (int slot = copy->nordered; slot < copy->fill.count; slot = ++copy->nordered)
	{
		PmbRef ref = pmb_slot_ref(copy, slot);
		PmbKey key = pmb_ref_key(desc, copy, &ref);

		key.data = memcpy(bytes, key.data, key.len);
		pmb_probe_from_key(desc, &key, PMB_AT_TID, pmb_ref_tid(copy, &ref), &space, &probe);

		/* Ascending keys keep going to the end, which one comparison shows. */
		if (at == slot - 1 && count_left_of(desc, copy, &probe, at) == slot)
			at = slot;
		else
			at = count_left_of(desc, copy, &probe, 0);
		memmove(&copy->order[at + 1], &copy->order[at], (copy->nordered - at) * sizeof(uint16));
		copy->order[at] = slot;
	}
	copy->order_is_news = !PMB_WITHOUT(PMB_CACHED_ORDER);
}

/* Ascending keys leave a tail that only goes on from the run.  Their heads may tie. */
static bool
is_in_order(const PmbKeyDesc *desc, const PmbLeafCopy *copy)
{
	int slot = Max(copy->shape.nsorted - 1, 0);
	int previous_len;
	const char *previous = slot_bytes(desc, copy, slot, &previous_len);

	while (++slot < copy->fill.count)
	{
		int len;
		const char *bytes = slot_bytes(desc, copy, slot, &len);

		if (Min(len, previous_len) <= 0 || memcmp(previous, bytes, Min(len, previous_len)) >= 0)
			return false;
		previous = bytes;
		previous_len = len;
	}
	return true;
}

/* Order all the slots, dead ones too, by their first entries. */
void
pmb_copy_sort(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	if (copy->nordered == 0)
	{
		int in_order = copy->shape.nsorted;

		if (desc->nordered > 0 && copy->fill.count > in_order)
		{
			if (is_in_order(desc, copy))
				in_order = copy->fill.count;
			else if (sort_by_heads(desc, copy))
				copy->nordered = copy->fill.count;
		}
		for (; copy->nordered < in_order; copy->nordered++)
			copy->order[copy->nordered] = copy->nordered;
	}
	if (copy->nordered < copy->fill.count)
		sort_by_comparing(desc, copy);
}

/* The leaf is the one copied, locked exclusively.  Short of memory, does nothing. */
void
pmb_leaf_keep_order(PmbTree *tree, PmbLeaf *leaf, const PmbLeafCopy *copy)
{
	PmbOrder *order = leaf->order;

	if (order != NULL && order->count >= copy->nordered)
		return;

	/* A mirror has room for any order. */
	if (order == NULL || !(leaf->flags & PMB_LEAF_MIRRORED))
	{
		order = pmb_alloc_cache(tree, offsetof(PmbOrder, slots) + copy->nordered * sizeof(uint16));
		if (order == NULL)
			return;
		if (leaf->order != NULL)
			pmb_free(&tree->arena, leaf->order);
		leaf->order = order;
	}
	order->count = copy->nordered;
	memcpy(order->slots, copy->order, order->count * sizeof(uint16));
}

static inline bool
same_key(const PmbLeafCopy *copy, const PmbRef *a, const PmbRef *b)
{
	return a->key_len == b->key_len && memcmp(copy->page + a->offset, copy->page + b->offset, a->key_len) == 0;
}

static inline void
add_ref(PmbLeafCopy *copy, PmbRef ref)
{
	int at = copy->nrefs++;

	/* An entry of the tail may belong inside a posting list. */
	while (copy->shape.width == 0 && at > 0 && copy->refs[at - 1].ntids > 1 &&
		   pmb_ref_tid(copy, &copy->refs[at - 1]) > pmb_ref_tid(copy, &ref) &&
		   same_key(copy, &copy->refs[at - 1], &ref))
	{
		copy->refs[at] = copy->refs[at - 1];
		at--;
	}
	copy->refs[at] = ref;
}

static void
expand(PmbLeafCopy *copy, int from, int to)
{
	copy->nrefs = 0;
	for (int i = from; i < to; i++)
	{
		PmbRef ref;

		if (unlikely(copy->has_gone) && pmb_bit_test(copy->gone, copy->order[i]))
			continue;
		ref = pmb_slot_ref(copy, copy->order[i]);
		for (int n = 0; n < ref.ntids; n++, ref.tid_offset += PMB_TID_SIZE)
			add_ref(copy, ref);
	}
}

/* How many selected entries are left of the cut. */
int
pmb_count_refs_left_of(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *probe)
{
	int from = 0;
	int to = copy->nrefs;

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

static inline bool
cuts_key(const PmbProbe *probe)
{
	return probe != NULL && probe->side == PMB_AT_TID;
}

/* Select the live entries between two cuts.  NULL stands for an end of the leaf. */
void
pmb_copy_select(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *lower, const PmbProbe *upper)
{
	int from;

	pmb_copy_sort(desc, copy);
	if (likely(!cuts_key(lower) && !cuts_key(upper)))
	{
		from = lower != NULL ? count_left_of(desc, copy, lower, 0) : 0;
		expand(copy, from, upper != NULL ? count_left_of(desc, copy, upper, from) : copy->nordered);
		return;
	}

	/* A cut may pass through a posting list. */
	expand(copy, 0, copy->nordered);
	if (upper != NULL)
		copy->nrefs = pmb_count_refs_left_of(desc, copy, upper);
	from = lower != NULL ? pmb_count_refs_left_of(desc, copy, lower) : 0;
	copy->nrefs -= from;
	memmove(copy->refs, copy->refs + from, copy->nrefs * sizeof(PmbRef));
}

/* The selected entries with their whole keys, which are palloc'd. */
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

		memcpy(next, copy->key, prefix);
		memcpy(next + prefix, copy->page + ref->offset, ref->key_len);
		entries[i] = (PmbEntry){pmb_whole_key(desc, next, prefix + ref->key_len),
								pmb_ref_tid(copy, ref), pmb_slot_fingerprint(copy, ref->slot)};
		next += prefix + ref->key_len;
	}
}
