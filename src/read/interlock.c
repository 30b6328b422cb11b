/*
 * interlock.c
 *	  Keeping VACUUM from freeing a TID that a scan has copied.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/resowner.h"

#include "read/interlock.h"

#define NAP_MS 5

/* For each process number, the last pin that it has allocated.  Pins are never freed. */
static PmbPin *volatile *newest_pins;

static dlist_head held_pins = DLIST_STATIC_INIT(held_pins);
static dlist_head idle_pins = DLIST_STATIC_INIT(idle_pins);

/* Runs in the postmaster, at startup and again after a crash. */
void
pmb_interlock_init(void)
{
	newest_pins = pmb_alloc_forever(MaxBackends * sizeof(PmbPin *));
}

/* A scan that fails is never ended. */
static void
release_owned_pins(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	dlist_mutable_iter iter;

	if (phase != RESOURCE_RELEASE_BEFORE_LOCKS)
		return;
	dlist_foreach_modify(iter, &held_pins)
	{
		PmbPin *pin = dlist_container(PmbPin, link, iter.cur);

		if (pin->owner == CurrentResourceOwner)
			pmb_pin_release(pin);
	}
}

static pg_noinline void
add_idle_pin(void)
{
	PmbPin *pin;

	/* At first, take over those of the earlier processes that had this number. */
	if (dlist_is_empty(&held_pins))
	{
		static bool registered = false;

		if (!registered)
			RegisterResourceReleaseCallback(release_owned_pins, NULL);
		registered = true;
		for (pin = newest_pins[MyProcNumber]; pin != NULL; pin = pin->older)
			dlist_push_head(&idle_pins, &pin->link);
		if (!dlist_is_empty(&idle_pins))
			return;
	}
	pin = pmb_alloc_forever(sizeof(PmbPin));
	pin->older = newest_pins[MyProcNumber];
	pg_write_barrier();
	newest_pins[MyProcNumber] = pin;
	dlist_push_head(&idle_pins, &pin->link);
}

/* A pin that holds nothing yet, and belongs to the current resource owner. */
PmbPin *
pmb_pin_take(void)
{
	PmbPin *pin;

	Assert(MyProcNumber < MaxBackends);
	if (unlikely(dlist_is_empty(&idle_pins)))
		add_idle_pin();
	pin = dlist_container(PmbPin, link, dlist_pop_head_node(&idle_pins));
	pin->owner = CurrentResourceOwner;
	dlist_push_head(&held_pins, &pin->link);
	return pin;
}

void
pmb_pin_release(PmbPin *pin)
{
	/* The scan's last look at the visibility map must come first. */
	__atomic_store_n(&pin->pinned.bookmark.tree, NULL, __ATOMIC_RELEASE);
	__atomic_store_n(&pin->serial, pin->serial + 2, __ATOMIC_RELEASE);
	dlist_delete(&pin->link);
	dlist_push_head(&idle_pins, &pin->link);
}

/* Has no entry left the pinned leaf, or those split from it?  Where that cannot be told, one may have. */
static bool
leaves_are_intact(PmbHandle *handle, const PmbPinned *pinned)
{
	PmbPlace place = {pmb_lock_marked_node(handle, &pinned->bookmark, LW_SHARED), 0};
	bool reached = false;
	bool intact = false;

	if (place.node == NULL)
		return false;
	for (;; pmb_step_right(&place, LW_SHARED))
	{
		const PmbLeaf *leaf = pmb_leaf_at(place);

		reached |= leaf->id == pinned->leaf;
		if (reached && leaf->thinned > pinned->bookmark.stamp)
			break;
		intact = reached && leaf->shape.next == pinned->next_leaf;
		if (intact || leaf->shape.next == pinned->next_leaf || leaf->shape.next == 0)
			break;
	}
	pmb_unlock(place.node);
	return intact;
}

static bool
is_harmless(PmbHandle *handle, const PmbPinned *pinned)
{
	bool harmless;

	if (pinned->bookmark.tree == NULL || !pmb_same_file(&pinned->file, &handle->storage.id))
		return true;
	if (!pmb_enter_generation(handle, pinned->bookmark.tree, pinned->bookmark.generation))
		return false;
	harmless = leaves_are_intact(handle, pinned);
	pmb_leave(handle);
	return harmless;
}

/* A pin that moves goes to a batch from after the pass, so only one that stands still matters. */
static void
wait_for_pin(PmbHandle *handle, const PmbPin *pin, PGPROC *scanner, PmbNap nap, void *arg)
{
	uint32 serial = pin->serial;
	PmbPinned pinned;

	pg_read_barrier();
	pinned = pin->pinned;
	pg_read_barrier();
	if (serial % 2 != 0 || pin->serial != serial || is_harmless(handle, &pinned))
		return;
	while (pin->serial == serial)
		nap(scanner, arg);
}

/* Wait until no scan of another process holds an entry that has left the index.  The caller is not inside the tree. */
void
pmb_wait_for_pins(PmbHandle *handle, PmbNap nap, void *arg)
{
	pg_memory_barrier();
	for (int number = 0; number < MaxBackends; number++)
	{
		for (const PmbPin *pin = newest_pins[number]; pin != NULL && number != MyProcNumber; pin = pin->older)
			wait_for_pin(handle, pin, GetPGProcByNumber(number), nap, arg);
	}
	pg_memory_barrier();
}

static void
nap_in_vacuum(PGPROC *scanner, void *arg)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS, pmb_wait_event(PMB_WAIT_SCAN));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* pmb_wait_for_pins for VACUUM, which has standbys do the same. */
void
pmb_wait_for_scans(PmbHandle *handle)
{
	const PmbStorage *storage = &handle->storage;

	pmb_wait_for_pins(handle, nap_in_vacuum, NULL);
	if (pmb_needs_wal(storage) && XLogStandbyInfoActive())
		pmb_wal_insert(PMB_WAL_WAIT_FOR_SCANS, &storage->id.locator, sizeof(RelFileLocator));
}
