/*
 * pass.c
 *	  Visiting every leaf, in the order of the keys or in that of the pages.
 *
 * Only VACUUM removes boundaries, and one runs at a time.  So the range between two
 * can be covered from left to right at any later time, and no split hides anything.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "cache/absent.h"
#include "cache/boundary.h"
#include "cache/saved.h"
#include "maintain/sweep.h"
#include "pool/request.h"

/* How many leaves ahead their pages are asked for, and how many pages one request may span. */
#define READ_AHEAD	2048
#define MAX_REQUEST 32

typedef struct Position
{
	PmbBookmark near;
	PmbBoundary next; /* its id is 0 at the end */
} Position;

/* The range that a leaf had when it was listed. */
typedef struct Range
{
	PmbSighting leaf;
	uint32 start; /* where the list has its boundary */
	uint32 end_id;
} Range;

typedef struct RangeList
{
	StringInfoData ranges;
	StringInfoData boundaries;
} RangeList;

static void
begin(PmbHandle *handle, Position *position)
{
	pmb_enter(handle);
	position->next.id = pmb_first_leaf(handle->tree->space.layout);
	pmb_leave(handle);
	pmb_fence_lowest(&position->next.fence.fence);
	position->near = (PmbBookmark){0};
}

/* Call an action on the next leaf, and move on if it is done with that. */
static void
step(PmbHandle *handle, Position *position, PmbLeafAction action, void *arg)
{
	PmbBoundary *next = &position->next;
	PmbPlace place;
	PmbNeed need;
	bool again = false;

	pmb_vacuum_delay_point();
	pmb_enter(handle);
	if (next->id == 0 || !pmb_lock_boundary(handle, next, &position->near, LW_EXCLUSIVE, &place))
		pmb_corrupt(&handle->storage, "Leaf %u is missing.", next->id);
	need = action(handle, place, arg, &again);
	position->near = pmb_bookmark(handle, place);
	if (need == PMB_NEED_NOTHING && !again)
	{
		next->id = pmb_leaf_at(place)->shape.next;
		if (next->id != 0)
			pmb_fence_copy(&next->fence.fence, pmb_high_fence(place.node, place.position));
	}
	pmb_unlock(place.node);
	pmb_provide(handle, need, true);
	pmb_leave(handle);
}

/* Call an action on each leaf, from left to right.  The caller is not inside the tree. */
void
pmb_for_each_leaf(PmbHandle *handle, PmbLeafAction action, void *arg)
{
	Position position;

	for (begin(handle, &position); position.next.id != 0;)
		step(handle, &position, action, arg);
}

static PmbNeed
list_leaf(PmbHandle *handle, PmbPlace place, void *arg, bool *again)
{
	RangeList *list = arg;
	const PmbLeaf *leaf = pmb_leaf_at(place);
	Range range = {pmb_sight_leaf(handle, place), list->boundaries.len, leaf->shape.next};
	PmbBoundary start;

	pmb_leaf_doubt(place.node, leaf);
	pmb_boundary_set(&start, leaf->id, leaf->fence);
	appendBinaryStringInfo(&list->ranges, (const char *) &range, sizeof(range));
	appendBinaryStringInfo(&list->boundaries, (const char *) &start, INTALIGN(offsetof(PmbBoundary, fence) + leaf->fence->size));
	return PMB_NEED_NOTHING;
}

static int
compare_ranges(const void *left, const void *right)
{
	uint32 a = ((const Range *) left)->leaf.page;
	uint32 b = ((const Range *) right)->leaf.page;

	return (a > b) - (a < b);
}

/* Tell by one page whether the first few of some ranges are cached, and ask for them.  Returns how many. */
static int
read_ahead(PmbPool *pool, const Range *ranges, int nranges, bool *on_disk)
{
	uint32 first = ranges->leaf.page;
	int n = 1;

	while (n < nranges && ranges[n].leaf.page < first + MAX_REQUEST && ranges[n].leaf.page <= ranges[n - 1].leaf.page + 1 + PMB_CHEAP_GAP)
		n++;
	memset(on_disk, !pmb_pool_is_cached(pool, ranges[n / 2].leaf.page), n * sizeof(bool));
	pmb_pool_prefetch(pool, first, ranges[n - 1].leaf.page - first + 1);
	return n;
}

static void
visit_by_page(PmbHandle *handle, const RangeList *list, PmbLeafAction action, void *arg)
{
	Range *ranges = (Range *) list->ranges.data;
	int n = list->ranges.len / (int) sizeof(Range);
	bool *on_disk = palloc(n * sizeof(bool));

	qsort(ranges, n, sizeof(Range), compare_ranges);
	for (int i = 0, asked = 0; i < n; i++)
	{
		Position position;

		while (asked < Min(i + READ_AHEAD, n))
			asked += read_ahead(&handle->pool, ranges + asked, n - asked, on_disk + asked);
		pmb_stage_leaf(handle, &ranges[i].leaf, on_disk[i]);
		pmb_boundary_copy(&position.next, (const PmbBoundary *) (list->boundaries.data + ranges[i].start));
		for (position.near = ranges[i].leaf.bookmark; position.next.id != ranges[i].end_id;)
			step(handle, &position, action, arg);
	}
	pfree(on_disk);
}

static bool
is_on_disk(PmbHandle *handle)
{
	bool on_disk;

	pmb_enter(handle);
	on_disk = !handle->tree->is_pmem && handle->tree->space.npages >= PMB_SLOW_POOL &&
			  !pmb_pool_seems_cached(&handle->pool, handle->tree->space.npages);
	pmb_leave(handle);
	return on_disk;
}

/*
 * pmb_for_each_leaf, in any order, for an action that reads each leaf and removes no boundary.
 * Splits scatter neighbouring leaves, so a pool on disk is read in the order of its pages, as
 * many at a time as maintenance_work_mem can list.
 */
void
pmb_read_each_leaf(PmbHandle *handle, PmbLeafAction action, void *arg)
{
	Size most = Min((Size) maintenance_work_mem * 1024, MaxAllocSize / 2);
	Position position;
	RangeList list;

	if (!is_on_disk(handle))
	{
		pmb_for_each_leaf(handle, action, arg);
		return;
	}
	initStringInfo(&list.ranges);
	initStringInfo(&list.boundaries);
	for (begin(handle, &position); position.next.id != 0;)
	{
		resetStringInfo(&list.ranges);
		resetStringInfo(&list.boundaries);
		while (position.next.id != 0 && (Size) list.ranges.len + list.boundaries.len < most)
			step(handle, &position, list_leaf, &list);
		visit_by_page(handle, &list, action, arg);
	}
	pfree(list.ranges.data);
	pfree(list.boundaries.data);
}
