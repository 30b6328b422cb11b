/*
 * provide.c
 *	  Finding room in the log and in the pool for a writer.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "cache/absent.h"
#include "retire/preread.h"
#include "retire/provide.h"
#include "retire/retire.h"

/* The pool grows by this share of itself, within limits, and by no more than a quarter of the free disk. */
#define GROWTH_DIVISOR 32
#define MAX_GROWTH	   (64 * 1024 * 1024 / PMB_PAGE_SIZE)

/* A small pool grows by a larger share, or it would take a system call for every other split. */
#define SMALL_DIVISOR 4

/* A frugal writer grows it by no more, and only if retiring would free less. */
#define FRUGAL_PAGES (2 * PMB_GROUP_PAGES)

/* It has the worker begin to retire when that would free so many. */
#define EARLY_PAGES (FRUGAL_PAGES / 4)

/* Nor does any writer grow it while so many replaced pages for each leaf wait for a retirement. */
#define PENDING_PER_LEAF 4

/* The most pages that one change takes: two leaves and two fences. */
#define CHANGE_PAGES (2 * PMB_MAX_NEW_LEAVES)

/* A disk with less free counts as full.  XFS refuses even a small file's growth well above zero. */
#define FULL_DISK ((uint64) 4 * 1024 * 1024)

/* Could the log do without growing, as it must on a full disk? */
static bool
log_can_make_do(PmbHandle *handle)
{
	PmbLog *log = &handle->tree->log;

	return pmb_pool_disk_room(&handle->storage) < FULL_DISK &&
		   (log->nlive > 0 || pmb_log_recall_spares(log, pmb_log_choose_partition(log, &handle->tree->arena)));
}

static void
provide_log(PmbHandle *handle, bool frugal)
{
	PmbTree *tree = handle->tree;
	PmbLog *log = &tree->log;
	bool provided;
	bool may_grow;

	pmb_gate_enter(&tree->grow_gate, PMB_WAIT_GROW);
	provided = pmb_log_has_spares(log);
	may_grow = pmb_log_may_grow(log, pmb_space_used_ids(&tree->space), frugal);
	if (!provided && may_grow && !log_can_make_do(handle))
	{
		pmb_log_grow(log, &tree->arena, &handle->storage);
		PMB_CRASH_POINT("grow-after-log");
		provided = true;
	}
	if (!frugal)
		log->is_tight = !may_grow && log->nblocks <= log->version_pages && pmb_needs_wal(&handle->storage);
	pmb_gate_leave(&tree->grow_gate);
	if (!provided)
		pmb_retire_for_room(handle);
}

static void
provide_pool(PmbHandle *handle, bool frugal)
{
	PmbTree *tree = handle->tree;
	PmbSpace *space = &tree->space;
	uint32 pending = pg_atomic_read_u32(&space->pending);
	uint64 room = pmb_pool_disk_room(&handle->storage);

	if ((frugal && pending >= FRUGAL_PAGES) || (room < FULL_DISK && pending > 0) ||
		pending / PENDING_PER_LEAF >= Max(pmb_space_used_ids(space), 1))
	{
		pmb_retire_all(handle);
		return;
	}

	pmb_gate_enter(&tree->grow_gate, PMB_WAIT_GROW);
	if (space->pages.count < CHANGE_PAGES + pmb_reserved_pages(space->npages) || space->ids.count == 0)
	{
		uint32 most = Min(frugal ? FRUGAL_PAGES : MAX_GROWTH, room / 4 / PMB_PAGE_SIZE);
		uint32 growth = Min(Max(space->npages / GROWTH_DIVISOR, Min(space->npages / SMALL_DIVISOR, PMB_GROWTH_PAGES)), most);
		uint32 npages = pmb_pool_size(space->layout, space->npages + Max(growth, 1));

		/* Growing a file that was cut short would put zeros in place of verified leaves. */
		pmb_pool_require(&handle->storage, space->npages);
		pmb_space_reserve(space, &tree->arena, npages);
		pmb_pool_extend(&handle->storage, space->npages, npages);
		PMB_CRASH_POINT("grow-after-extend");
		pmb_space_extend(space, npages);
		pmb_log_size_versions(&tree->log, npages);
		if (pmb_preread_is_due(tree))
			pmb_wake_worker();
	}
	pmb_gate_leave(&tree->grow_gate);
}

/* Are pages for a new leaf to be had?  On a full disk, optional work should not be begun without. */
bool
pmb_can_rewrite(PmbHandle *handle)
{
	PmbSpace *space = &handle->tree->space;

	return space->pages.count + pg_atomic_read_u32(&space->pending) >= CHANGE_PAGES / PMB_MAX_NEW_LEAVES ||
		   pmb_pool_disk_room(&handle->storage) >= FULL_DISK;
}

/*
 * Work toward what a writer lacked; it then tries again.  A frugal one, VACUUM,
 * may be running because the disk is full, and would rather retire than grow.
 */
void
pmb_provide(PmbHandle *handle, PmbNeed need, bool frugal)
{
	if (need == PMB_NEED_LOG)
		provide_log(handle, frugal);
	else if (need == PMB_NEED_POOL)
		provide_pool(handle, frugal);
	else if (need == PMB_NEED_LEAVES)
		pmb_await_absent(handle);
}

/* For a frugal writer that may be replacing leaf after leaf.  If the worker frees their pages meanwhile, it need not wait for the WAL. */
void
pmb_provide_early(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	PmbLivePage oldest;

	if (tree->space.pages.count < FRUGAL_PAGES && pg_atomic_read_u32(&tree->space.pending) >= EARLY_PAGES &&
		pmb_log_oldest(&tree->log, &oldest) && pmb_log_seal(&tree->log, oldest.version))
		pmb_wake_worker();
}
