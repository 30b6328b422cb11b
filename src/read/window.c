/*
 * window.c
 *	  Reading the part of a leaf between two cuts, without copying or ordering the rest.
 *
 * The sorted run is searched where it lies, and only the slots between the cuts
 * are copied.  The tail is copied whole, but only those of its slots that fall
 * between the cuts are sorted.  That takes a comparison for each slot of the
 * tail, so it is for keys that their bytes order.
 */
#include "postgres.h"

#include "read/window.h"

/* A cut, made ready for comparison with the items of one leaf. */
typedef struct LeafCut
{
	const PmbProbe *probe;
	uint64 head;  /* after the leaf's prefix */
	uint64 mask;  /* of the head's bytes that the probe has */
	bool settled; /* has a key with that head the probe's values? */
	PmbSide side;
} LeafCut;

static inline LeafCut
prepare_cut(const PmbLeafCopy *copy, const PmbProbe *probe)
{
	int prefix = copy->shape.prefix;
	int len = probe->ordered_len - prefix;
	int order = prefix > 0 ? memcmp(probe->ordered, copy->key, Min(prefix, probe->ordered_len)) : 0;
	uint64 mask = len >= 8 ? PG_UINT64_MAX : ~(PG_UINT64_MAX >> 8 * Max(len, 0));

	if (order != 0)
		return (LeafCut){probe, 0, 0, true, order < 0 ? PMB_BEFORE : PMB_AFTER};
	return (LeafCut){probe, pmb_head(probe->ordered + prefix, len), mask,
					 len <= 8 && probe->nordered == probe->natts, probe->side};
}

/* is_left_of, for a slot that has the cut's head. */
static bool
wins_tie(const PmbKeyDesc *desc, PmbLeafCopy *copy, int slot, const LeafCut *cut)
{
	PmbRef ref = pmb_slot_ref(copy, slot);
	PmbKey key;

	if (cut->settled)
		return pmb_ref_tid(copy, &ref) < cut->probe->tid;
	key = pmb_ref_key(desc, copy, &ref);
	return pmb_probe_follows(desc, cut->probe, &key, pmb_ref_tid(copy, &ref));
}

/*
 * Is a slot's first entry left of the cut?  No key is a prefix of another, so
 * whatever follows a short one in the page does not matter.
 */
static pg_attribute_always_inline bool
is_left_of(const PmbKeyDesc *desc, PmbLeafCopy *copy, int slot, const LeafCut *cut)
{
	uint64 head = pmb_get_big_endian(copy->page + pmb_item_range(copy->page, copy->shape.width, slot).offset) & cut->mask;

	if (head != cut->head)
		return head < cut->head;
	if (cut->settled && cut->side != PMB_AT_TID)
		return cut->side == PMB_AFTER;
	return wins_tie(desc, copy, slot, cut);
}

/* Copy the items of adjacent slots of the run. */
static inline void
copy_slots(const char *page, PmbLeafCopy *copy, int from, int to)
{
	PmbRange first = pmb_item_range(copy->page, copy->shape.width, from);
	PmbRange last = pmb_item_range(copy->page, copy->shape.width, to - 1);
	int start = Min(first.offset, last.offset);

	Assert(from < to && to <= copy->shape.nsorted);
	memcpy(copy->page + start, page + start, Max(first.offset + first.len, last.offset + last.len) - start);
}

/* The first of some slots of the run whose first entry is not left of the cut. */
static int
search_run(const PmbKeyDesc *desc, const char *page, PmbLeafCopy *copy, const PmbProbe *probe, int from, int to)
{
	LeafCut cut = prepare_cut(copy, probe);

	while (from < to)
	{
		int middle = (from + to) / 2;

		/* Otherwise each step would wait for a cache miss of its own. */
		__builtin_prefetch(page + pmb_item_range(copy->page, copy->shape.width, (from + middle) / 2).offset);
		__builtin_prefetch(page + pmb_item_range(copy->page, copy->shape.width, (middle + to) / 2).offset);
		copy_slots(page, copy, middle, middle + 1);
		if (is_left_of(desc, copy, middle, &cut))
			from = middle + 1;
		else
			to = middle;
	}
	return from;
}

/* Narrow the window's slots of the run to a limit at one end. */
static inline void
narrow_run(const PmbKeyDesc *desc, const char *page, PmbLeafCopy *copy, const PmbProbe *limit, PmbEnd end)
{
	int slot;

	if (limit == NULL)
		return;
	slot = search_run(desc, page, copy, limit, copy->run_from, copy->run_to);
	if (end == PMB_HIGH)
		copy->run_to = slot;
	else
		copy->run_from = slot - (slot > 0 && copy->shape.width == 0 && pmb_cuts_key(limit));
}

/*
 * Narrow them to those that span the first live entries in a direction.  Returns false if they span fewer than
 * are wanted.  Each slot stands for its share of the tail too, and a margin allows for an uneven one.
 */
static bool
narrow_to_few(const char *page, PmbLeafCopy *copy, PmbEnd toward, int wanted)
{
	int nsorted = copy->shape.nsorted;
	int ntail = copy->fill.count - nsorted;
	int missing = (wanted + wanted / 8 + 4) * nsorted;

	for (int n = 0; n < copy->run_to - copy->run_from; n++)
	{
		int slot = toward == PMB_HIGH ? copy->run_from + n : copy->run_to - 1 - n;
		PmbRange range = pmb_item_range(copy->page, copy->shape.width, slot);
		int key_len;

		if (unlikely(copy->has_gone) && pmb_bit_test(copy->gone, slot))
			continue;
		missing -= ntail + nsorted * (copy->shape.width > 0 ? 1 : pmb_item_tids(page + range.offset, range.len, &key_len));
		if (missing > 0)
			continue;
		if (toward == PMB_HIGH)
			copy->run_to = slot + 1;
		else
			copy->run_from = slot;
		return true;
	}
	return false;
}

/*
 * A fence just outside the window's slots of the run.  It divides no posting list,
 * since only a batch that has all of one can hint it.
 */
static void
make_stop(const PmbKeyDesc *desc, PmbLeafCopy *copy, PmbEnd end, PmbFence *stop)
{
	PmbRef ref = pmb_slot_ref(copy, end == PMB_HIGH ? copy->run_to - 1 : copy->run_from);
	PmbKey key = pmb_ref_key(desc, copy, &ref);

	for (int i = 1; end == PMB_HIGH && i < ref.ntids; i++)
		pmb_ref_advance(copy, &ref);
	*stop = (PmbFence){PMB_FENCE_HEADER + key.len + PMB_TID_SIZE, key.ordered_len, key.natts, true};
	memcpy(stop->data, key.data, key.len);
	pmb_tid_write(stop->data + key.len, pmb_ref_tid(copy, &ref) + (end == PMB_HIGH));
}

/*
 * Copy what a locked leaf has between two limits, of which NULL stands for its end.
 *
 * If only some entries are wanted, it may stop after about so many in a direction.
 * It then returns true, and sets a fence that takes the place of the limit on that side.
 */
bool
pmb_window_copy(PmbHandle *handle, PmbPlace place, bool skip_hinted, const PmbProbe *const *limits,
				PmbEnd toward, int wanted, PmbFence *stop, PmbLeafCopy *copy)
{
	const char *page = pmb_leaf_copy_tail(handle, place, skip_hinted, copy);
	PmbEnd from = pmb_opposite(toward);
	bool stops;
	int nslots;

	copy->run_from = 0;
	copy->run_to = copy->shape.nsorted;
	narrow_run(handle->desc, page, copy, limits[from], from);
	stops = wanted > 0 && narrow_to_few(page, copy, toward, wanted);
	nslots = copy->run_to - copy->run_from;
	narrow_run(handle->desc, page, copy, limits[toward], toward);
	if (copy->run_from < copy->run_to)
		copy_slots(page, copy, copy->run_from, copy->run_to);
	if (!stops || copy->run_to - copy->run_from < nslots)
		return false;
	Assert(!pmb_cuts_key(limits[toward]));
	make_stop(handle->desc, copy, toward, stop);
	return true;
}

/* List the live slots of the tail that are between the limits. */
static void
add_tail_slots(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *const *limits)
{
	static const LeafCut no_limits[2] = {{.settled = true, .side = PMB_BEFORE}, {.settled = true, .side = PMB_AFTER}};
	LeafCut lower = limits[PMB_LOW] != NULL ? prepare_cut(copy, limits[PMB_LOW]) : no_limits[PMB_LOW];
	LeafCut upper = limits[PMB_HIGH] != NULL ? prepare_cut(copy, limits[PMB_HIGH]) : no_limits[PMB_HIGH];
	int width = copy->shape.width;
	int first = copy->nordered;
	int n = first;

	/* A tail may be all duplicates of a key that the scan begins after.  Wrapping round only rules out fewer. */
	uint64 least = lower.settled && lower.side == PMB_AFTER ? (lower.head | ~lower.mask) + 1 : lower.head;
	uint64 span = (upper.head | ~upper.mask) - least;

	/* Most are ruled out by their heads, without a branch. */
	for (int slot = copy->tail_from; slot < copy->fill.count; slot++)
	{
		if (unlikely(copy->has_gone) && pmb_bit_test(copy->gone, slot))
			continue;
		copy->order[n] = slot;
		n += pmb_get_big_endian(copy->page + pmb_item_range(copy->page, width, slot).offset) - least <= span;
	}
	for (int i = first; i < n; i++)
	{
		int slot = copy->order[i];

		if (!is_left_of(desc, copy, slot, &lower) && is_left_of(desc, copy, slot, &upper))
			copy->order[copy->nordered++] = slot;
	}
}

/* The limit, if it may pass through a posting list at one end of the window. */
static inline const PmbProbe *
limit_in_list(const PmbLeafCopy *copy, const PmbProbe *limit, PmbEnd end)
{
	if (!pmb_cuts_key(limit) || copy->shape.width > 0 || copy->run_from == copy->run_to)
		return NULL;
	return end == PMB_LOW || pmb_slot_ref(copy, copy->run_to - 1).ntids > 1 ? limit : NULL;
}

/* Select the live entries of a window, given the limits that it was copied with. */
void
pmb_window_select(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *const *limits, bool ordered)
{
	const PmbProbe *lower = limit_in_list(copy, limits[PMB_LOW], PMB_LOW);
	const PmbProbe *upper = limit_in_list(copy, limits[PMB_HIGH], PMB_HIGH);
	int nrun = copy->run_to - copy->run_from;

	for (int i = 0; i < nrun; i++)
		copy->order[i] = copy->run_from + i;
	copy->nordered = nrun;
	add_tail_slots(desc, copy, limits);
	if (ordered || lower != NULL || upper != NULL)
		pmb_sort_listed(desc, copy, nrun);
	pmb_select_listed(desc, copy, lower, upper);
}
