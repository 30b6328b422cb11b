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
typedef struct Window
{
	int offset;
	int len;
} Window;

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
slot_head(const PmbKeyDesc *desc, const PmbLeafCopy *copy, Window window, int slot)
{
	int len;
	const char *bytes = slot_bytes(desc, copy, slot, &len);

	return pmb_head(bytes + window.offset, window.len > 0 ? window.len : len);
}

/*
 * If all of a leaf's keys agree in the columns that need the operator class, as
 * in one tenant's part of (name, id), the encoded columns after those order them.
 */
static Window
later_window(const PmbKeyDesc *desc, PmbLeafCopy *copy)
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
		return (Window){0};
	return (Window){shared, offset + desc->later_len - shared};
}

static inline void
get_heads(const PmbKeyDesc *desc, const PmbLeafCopy *copy, Window window, int first, int n, uint64 *heads)
{
	int width = copy->shape.width;
	int len = window.len > 0 ? window.len : desc->ordered_len - copy->shape.prefix;

	if (width > 0 && len > 0)
	{
		const char *item = copy->page + pmb_packed_offset(width, first) + window.offset;
		uint64 mask = PG_UINT64_MAX << 8 * Max(8 - len, 0);

		for (int i = 0; i < n; i++, item += width)
			heads[i] = pmb_get_big_endian(item) & mask;
		return;
	}
	for (int i = 0; i < n; i++)
		heads[i] = slot_head(desc, copy, window, first + i);
}

/* Slots with equal heads stay in their order.  Returns true if one of the tail is among such. */
static bool
sort_by_heads(const PmbKeyDesc *desc, PmbLeafCopy *copy, Window window)
{
	int count = copy->fill.count;
	int nsorted = copy->shape.nsorted;
	int ntail = count - nsorted;
	uint64 run[PMB_MAX_SLOTS + 1];
	uint64 unsorted[PMB_MAX_SLOTS + PMB_HEAD_STRIDE];
	uint64 tail[PMB_MAX_SLOTS + 1];
	uint16 tail_slots[PMB_MAX_SLOTS + 1];
	uint16 equals[PMB_MAX_SLOTS] = {0};
	bool tie = false;

	get_heads(desc, copy, window, 0, nsorted, run);
	get_heads(desc, copy, window, nsorted, ntail, unsorted);
	for (int i = 0; i < PMB_HEAD_STRIDE; i++)
		unsorted[ntail + i] = PG_UINT64_MAX;

	for (int i = 0; i < ntail; i++)
	{
		int below = pmb_count_below(unsorted, ntail, unsorted[i]);
		int rank = below + equals[below]++;

		tail[rank] = unsorted[i];
		tail_slots[rank] = nsorted + i;
		tie |= rank != below;
	}

	run[nsorted] = tail[ntail] = PG_UINT64_MAX;
	tail_slots[ntail] = 0;
	for (int r = 0, t = 0; r + t < count;)
	{
		bool from_tail = (tail[t] < run[r]) | (r == nsorted);

		tie |= tail[t] == run[r];
		copy->order[r + t] = from_tail ? tail_slots[t] : r;
		t += from_tail;
		r += !from_tail;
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

/*
 * Move the slot at a position of the order to its place among those before it,
 * which are in order from first on.  Returns true if it stayed.  Ascending keys
 * and duplicates keep doing so, which one comparison then shows.
 */
static bool
place_by_comparing(const PmbKeyDesc *desc, PmbLeafCopy *copy, int first, int position, bool likely_stays)
{
	char bytes[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK];
	int slot = copy->order[position];
	PmbRef ref = pmb_slot_ref(copy, slot);
	PmbKey key = pmb_ref_key(desc, copy, &ref);
	PmbProbeSpace space;
	PmbProbe probe;
	int at;

	key.data = memcpy(bytes, key.data, key.len);
	pmb_probe_from_key(desc, &key, PMB_AT_TID, pmb_ref_tid(copy, &ref), &space, &probe);
	if (likely_stays && count_left_of(desc, copy, &probe, position - 1, position) == position)
		return true;
	at = count_left_of(desc, copy, &probe, first, position);
	memmove(&copy->order[at + 1], &copy->order[at], (position - at) * sizeof(uint16));
	copy->order[at] = slot;
	return at == position;
}

/* Finish what sort_by_heads began. */
static void
break_ties(const PmbKeyDesc *desc, PmbLeafCopy *copy, Window window)
{
	uint64 head = slot_head(desc, copy, window, copy->order[0]);
	int first = 0; /* with that head */
	int nties = 0;
	bool stayed = false;

	for (int i = 1; i < copy->fill.count; i++)
	{
		uint64 next = slot_head(desc, copy, window, copy->order[i]);

		if (next != head)
		{
			head = next;
			first = i;
		}
		else if (copy->order[i] >= copy->shape.nsorted)
		{
			stayed = place_by_comparing(desc, copy, first, i, stayed);
			nties++;
		}
	}
	copy->order_is_news = nties > FEW_TIES && !PMB_WITHOUT(PMB_CACHED_ORDER);
}

static void
sort_by_comparing(const PmbKeyDesc *desc, PmbLeafCopy *copy)
{
	bool stayed = false;

	for (; copy->nordered < copy->fill.count; copy->nordered++)
	{
		copy->order[copy->nordered] = copy->nordered;
		stayed = place_by_comparing(desc, copy, 0, copy->nordered, stayed);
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
		bool has_tail = copy->fill.count > in_order;
		Window window = has_tail && desc->later_len > 0 ? later_window(desc, copy) : (Window){0};

		if (has_tail && (desc->nordered > 0 || window.len > 0))
		{
			if (is_in_order(desc, copy))
				in_order = copy->fill.count;
			else
			{
				if (sort_by_heads(desc, copy, window))
					break_ties(desc, copy, window);
				copy->nordered = copy->fill.count;
			}
		}
		for (; copy->nordered < in_order; copy->nordered++)
			copy->order[copy->nordered] = copy->nordered;
	}
	if (copy->nordered < copy->fill.count)
		sort_by_comparing(desc, copy);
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
	int width = copy->shape.width;

	if (likely(width > 0 && !copy->has_gone))
	{
		int items = pmb_packed_offset(width, 0);

		for (int i = from; i < to; i++)
		{
			int offset = items + copy->order[i] * width;

			copy->refs[i - from] = (PmbRef){offset, width - PMB_TID_SIZE, offset + width - PMB_TID_SIZE, copy->order[i], 1};
		}
		copy->nrefs = to - from;
		return;
	}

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
		from = lower != NULL ? count_left_of(desc, copy, lower, 0, copy->nordered) : 0;
		expand(copy, from, upper != NULL ? count_left_of(desc, copy, upper, from, copy->nordered) : copy->nordered);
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

		pmb_copy_with_slack(next, copy->key, prefix);
		pmb_copy_with_slack(next + prefix, copy->page + ref->offset, ref->key_len);
		entries[i] = (PmbEntry){pmb_whole_key(desc, next, prefix + ref->key_len),
								pmb_ref_tid(copy, ref), pmb_slot_fingerprint(copy, ref->slot)};
		next += prefix + ref->key_len;
	}
}
