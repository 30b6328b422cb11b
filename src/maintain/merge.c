/*
 * merge.c
 *	  Merging sparse leaves and removing empty ones, and joining small nodes.
 *
 * Candidates are chosen from the working headers, so a pass over an index that
 * needs nothing reads no leaf.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "cache/absent.h"
#include "cache/boundary.h"
#include "cache/resize.h"
#include "maintain/sweep.h"
#include "retire/retire.h"
#include "write/rewrite.h"

/* Leaves merge if together they are no fuller, so that they do not split again soon. */
#define MERGE_LIMIT (PMB_FULL * 60 / 100)

/* A node this small joins its neighbour whenever that has room. */
#define SMALL_NODE 8

/* VACUUM itself retires the log if that frees one page in so many. */
#define RETIRE_SHARE 6

static int
estimate_fullness(const PmbLeaf *leaf, int t_split)
{
	int count = leaf->fill.count;
	int width = leaf->shape.width;
	int live = count - pmb_count_slots(pmb_dead_slots(leaf));
	int bytes = width > 0 ? count * (width + 1) : PMB_PAGE_SIZE - leaf->fill.low + pmb_groups_end(count);

	if (live == 0)
		return 0;
	return Max(bytes * PMB_FULL / PMB_PAGE_SIZE * live / count, live * PMB_FULL / t_split);
}

/* How many leaves from this one on look as if they should be one. */
static int
count_mergeable(PmbPlace place, int t_split)
{
	const PmbLeaf *leaves = pmb_leaf_at(place);
	int limit = Min(place.node->nleaves - place.position, PMB_MAX_OLD_LEAVES);
	int sum = estimate_fullness(leaves, t_split);
	int n = 1;

	for (; n < limit; n++)
	{
		int next = estimate_fullness(&leaves[n], t_split);

		if (sum > 0 && next > 0 && sum + next > MERGE_LIMIT)
			break;
		sum += next;
	}
	return n;
}

/* A paused scan finds its place in a merged leaf by comparing, which takes leaves that are in order. */
static bool
are_in_order(PmbHandle *handle, PmbPlace place, int nleaves)
{
	for (; nleaves > 0 && !pmb_is_ordered_by_bytes(handle->desc); nleaves--, place.position++)
	{
		PmbContents contents = pmb_read_contents(handle, place, 1);

		if (pmb_find_disorder(handle->desc, &contents, pmb_low_fence(place), pmb_high_fence(place.node, place.position)) != NULL)
			return false;
	}
	return true;
}

/* Merge leaves if they may be one.  A wider range has a shorter prefix, so the estimate can be wrong. */
static bool
try_merge(PmbHandle *handle, PmbPlace place, int nleaves, PmbNeed *need)
{
	MemoryContext caller = pmb_scratch_begin();
	PmbContents contents = pmb_read_contents(handle, place, nleaves);
	bool fits = pmb_contents_fullness(handle, place, nleaves, &contents, NULL) <= PMB_FULL && are_in_order(handle, place, nleaves);

	if (fits)
		*need = pmb_rewrite(handle, place, nleaves, &contents, 0);
	pmb_charge_vacuum(nleaves, fits);
	PMB_CRASH_POINT("vacuum-after-merge");
	pmb_scratch_end(caller);
	return fits;
}

static bool
try_absorb(PmbHandle *handle, PmbNode *node)
{
	PmbNode *right = pmb_lock_next(node, LW_EXCLUSIVE);
	int total;

	if (right == NULL)
		return false;
	total = node->nleaves + right->nleaves;
	if (total > (Min(node->nleaves, right->nleaves) <= SMALL_NODE ? PMB_NODE_LEAVES - 1 : PMB_LOADED_LEAVES))
	{
		pmb_unlock(right);
		return false;
	}
	pmb_node_absorb(handle, node, right);
	return true;
}

static PmbNeed
merge_from_leaf(PmbHandle *handle, PmbPlace place, void *arg, bool *again)
{
	PmbSweepResult *result = arg;
	PmbNeed need = PMB_NEED_NOTHING;
	int nleaves = count_mergeable(place, pmb_handle_options(handle)->t_split);

	if (nleaves > 1 && !pmb_can_rewrite(handle))
		nleaves = 1;
	if (nleaves > 1 && pmb_expects_disk(handle) && pmb_note_absent(handle, place.node, (pmb_leaf_bit(nleaves) - 1) << place.position))
		return PMB_NEED_LEAVES;
	while (nleaves > 1 && !try_merge(handle, place, nleaves, &need))
		nleaves--;
	if (nleaves > 1 && need == PMB_NEED_NOTHING)
		result->leaves_removed += nleaves - 1;

	*again = nleaves > 1 || (place.position == place.node->nleaves - 1 && try_absorb(handle, place.node));
	return need;
}

/* VACUUM's second pass.  The caller is not inside the tree. */
void
pmb_merge_sparse(PmbHandle *handle, PmbSweepResult *result)
{
	bool in_order;

	pmb_enter(handle);
	in_order = pmb_fences_are_in_order(handle);
	pmb_leave(handle);
	if (!in_order)
	{
		ereport(WARNING,
				(errcode(ERRCODE_INDEX_CORRUPTED),
				 errmsg("not merging the leaves of index \"%s\", whose keys are out of order", pmb_storage_name(&handle->storage)),
				 errdetail("A collation or an operator class has probably changed."),
				 errhint("Please REINDEX it.")));
		return;
	}
	pmb_for_each_leaf(handle, merge_from_leaf, result);

	/* The pages are of no use until their version is retired.  That flushes the WAL, so a few are left to the worker. */
	pmb_enter(handle);
	if (result->leaves_removed > 0 && pg_atomic_read_u32(&handle->tree->space.pending) >= handle->tree->space.npages / RETIRE_SHARE)
		pmb_retire_all(handle);
	pmb_leave(handle);
}
