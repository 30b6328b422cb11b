/*
 * sweep.c
 *	  Removing the entries of dead rows.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/absent.h"
#include "maintain/sweep.h"
#include "write/rewrite.h"

typedef struct Deletion
{
	IndexBulkDeleteCallback callback; /* NULL only to count */
	void *state;
	PmbSweepResult *result;
} Deletion;

/* The entries of a leaf that have not been deleted, in the order of their slots. */
typedef struct Listing
{
	int n;
	ItemPointerData pointers[PMB_MAX_ENTRIES];
	uint16 slots[PMB_MAX_ENTRIES];
	uint16 places[PMB_MAX_ENTRIES]; /* see PmbDeadEntries */
} Listing;

/*
 * Pool I/O bypasses shared buffers, so it is charged here, in leaves.  A leaf
 * is half a block, and whether it was cached is not known.
 */
void
pmb_charge_vacuum(int reads, int writes)
{
	if (VacuumCostActive)
		VacuumCostBalance += (reads * VacuumCostPageMiss + writes * VacuumCostPageDirty + 1) / 2;
}

static void
list_entries(const PmbLeafCopy *copy, Listing *listing)
{
	int n = 0;

	for (int slot = 0; slot < copy->fill.count; slot++)
	{
		PmbRef ref;

		if (unlikely(copy->has_gone) && pmb_bit_test(copy->gone, slot))
			continue;
		ref = pmb_slot_ref(copy, slot);
		for (int left = ref.ntids;; pmb_ref_advance(copy, &ref))
		{
			pmb_pointer_at(copy->page, ref.tid, &listing->pointers[n]);
			listing->slots[n] = slot;
			listing->places[n++] = ref.tid.low;
			if (--left == 0)
				break;
		}
	}
	listing->n = n;
}

/* Mark the entries that the callback calls dead, and return their number.  Sets whether a posting list loses only some. */
static int
find_dead(const Deletion *deletion, const PmbLeafCopy *copy, Listing *listing, PmbDeadEntries *dead, bool *partly)
{
	uint16 slots[PMB_MAX_ENTRIES];
	int ndead = 0;

	for (int i = 0; i < listing->n; i++)
	{
		if (!deletion->callback(&listing->pointers[i], deletion->state))
			continue;
		pmb_bit_set(dead->tids, listing->places[i]);
		slots[ndead++] = listing->slots[i];
	}
	for (int first = 0, end = 0; first < ndead; first = end)
	{
		bool is_whole;

		while (end < ndead && slots[end] == slots[first])
			end++;
		is_whole = end - first == pmb_slot_ref(copy, slots[first]).ntids;
		pmb_bit_set(is_whole ? dead->slots : dead->lists, slots[first]);
		*partly |= !is_whole;
	}
	return ndead;
}

/* A bitmap cannot take a part out of a posting list. */
static PmbNeed
rewrite_without_dead(PmbHandle *handle, PmbPlace place, const PmbLeafCopy *copy, const PmbDeadEntries *dead)
{
	MemoryContext caller = pmb_scratch_begin();
	PmbLeafImage image;
	PmbNeed need;

	pmb_image_thin(&image, pmb_empty_run(handle), copy->page, &copy->shape, copy->fill.count, pmb_low_fence(place), dead);
	need = pmb_replace(handle, place, 1, &image, 1, true);
	pmb_scratch_end(caller);
	pmb_provide_early(handle);
	return need;
}

static PmbNeed
delete_from_leaf(PmbHandle *handle, PmbPlace place, void *arg, bool *again)
{
	const Deletion *deletion = arg;
	const PmbLeaf *leaf = pmb_leaf_at(place);
	PmbDeadEntries dead = {0};
	PmbRecord record = {.type = PMB_RECORD_DELETE, .id = leaf->id, .slot = {.item = (char *) dead.slots, .len = sizeof(dead.slots)}};
	PmbLeafCopy copy;
	Listing listing;
	PmbNeed need = PMB_NEED_NOTHING;
	bool partly = false;
	int removed = 0;

	if (!handle->is_staged)
		pmb_read_ahead(handle, place, 1);
	if (pmb_writer_must_wait(handle, place))
		return PMB_NEED_LEAVES;
	pmb_leaf_copy(handle, place, false, &copy);
	memcpy(dead.slots, pmb_dead_slots(leaf), sizeof(dead.slots));
	list_entries(&copy, &listing);
	if (deletion->callback != NULL)
		removed = find_dead(deletion, &copy, &listing, &dead, &partly);

	pmb_charge_vacuum(1, partly);
	if (removed > 0)
		need = partly ? rewrite_without_dead(handle, place, &copy, &dead) : pmb_change(handle, place, &record, 1);
	if (need == PMB_NEED_NOTHING)
	{
		deletion->result->kept += listing.n - removed;
		deletion->result->removed += removed;
		PMB_CRASH_POINT("vacuum-after-leaf");
	}
	return need;
}

/*
 * Offer every entry to the callback, and remove those that it calls dead.  If
 * it calls none of a leaf's dead, it sees each of them exactly once.
 */
void
pmb_delete_entries(PmbHandle *handle, IndexBulkDeleteCallback callback, void *state, PmbSweepResult *result)
{
	Deletion deletion = {callback, state, result};

	pmb_read_each_leaf(handle, delete_from_leaf, &deletion);
}
