/*
 * standby.c
 *	  Keeping a standby's loaded tree current.
 *
 * Redo cannot compare keys, so it finds a record's leaf by its id.  The tree's log
 * and free space follow too, so that after a promotion it can take writes at once.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "cache/absent.h"
#include "cache/apply.h"
#include "cache/leaf_map.h"
#include "cache/overlay.h"
#include "cache/resize.h"
#include "cache/standby.h"

static PmbPlace
lock_leaf(PmbHandle *handle, uint32 id)
{
	PmbPlace place;

	if (!pmb_lock_by_id(handle->tree, id, &place))
		pmb_corrupt(&handle->storage, "A WAL record names leaf %u, which it does not have.", id);
	return place;
}

/* Take one step toward having so many more leaves after a place in its node. */
static void
pull_in(PmbHandle *handle, PmbPlace place, int missing)
{
	PmbNode *next = pmb_lock_next(place.node, LW_EXCLUSIVE);

	if (next == NULL)
		pmb_corrupt(&handle->storage, "A WAL record names leaves beyond the last.");
	if (place.node->nleaves + next->nleaves <= PMB_NODE_LEAVES)
		pmb_node_absorb(handle, place.node, next);
	else if (place.position > 0)
	{
		pmb_unlock(next);
		pmb_node_divide(place.node, place.position);
	}
	else
	{
		pmb_node_divide(next, missing);
		pmb_unlock(next);
	}
}

/* Lock the old leaves in one node that has room for the new, as the primary had them. */
static PmbPlace
gather(PmbHandle *handle, const PmbReplacement *change)
{
	for (;;)
	{
		PmbPlace place = lock_leaf(handle, change->old[0].id);
		int missing = place.position + change->nold - place.node->nleaves;

		if (change->nnew > change->nold && place.node->nleaves == PMB_NODE_LEAVES)
			pmb_node_split(handle->tree, place.node);
		else if (missing > 0)
			pull_in(handle, place, missing);
		else
			return place;
		pmb_unlock(place.node);
	}
}

static void
join_if_small(PmbHandle *handle, PmbNode *node)
{
	PmbNode *next = pmb_lock_next(node, LW_EXCLUSIVE);

	if (next != NULL && node->nleaves + next->nleaves <= PMB_LOADED_LEAVES)
		pmb_node_absorb(handle, node, next);
	else if (next != NULL)
		pmb_unlock(next);
}

/* Take what the primary took for the new leaves. */
static void
follow_space(PmbSpace *space, const PmbReplacement *change)
{
	LWLockAcquire(&space->lock, LW_EXCLUSIVE);
	for (const PmbNewLeaf *leaf = change->new; leaf < change->new + change->nnew; leaf++)
	{
		pmb_space_claim(&space->ids, leaf->id);
		pmb_space_claim(&space->pages, leaf->shape.shape.page);
		if (leaf->shape.shape.fence_page != 0)
			pmb_space_claim(&space->pages, leaf->shape.shape.fence_page);
	}
	LWLockRelease(&space->lock);
	for (const PmbOldLeaf *old = change->old; old < change->old + change->nold; old++)
		pg_atomic_fetch_add_u32(&space->pending, 1 + pmb_has_fence_page(old->page, old->fence_page));
}

static void
redo_replace(PmbHandle *handle, const PmbRecord *record, uint64 version)
{
	PmbReplacement change;
	PmbPlace place;

	pmb_record_replacement(record, &change);
	place = gather(handle, &change);
	for (int i = 0; i < change.nold; i++)
	{
		const PmbLeaf *leaf = pmb_leaf_at(place) + i;

		if (leaf->id != change.old[i].id || leaf->shape.page != change.old[i].page)
			pmb_corrupt(&handle->storage, "A WAL record does not fit leaf %u.", change.old[i].id);
	}
	follow_space(&handle->tree->space, &change);
	pmb_apply_logged(handle, place, record, version);
	if (change.nold > 1)
		join_if_small(handle, place.node);
	pmb_unlock(place.node);
}

static void
redo_in_leaf(PmbHandle *handle, const PmbRecord *record, uint64 version)
{
	PmbPlace place = lock_leaf(handle, record->id);
	const PmbLeaf *leaf;

	while (record->type == PMB_RECORD_INSERT && pmb_flush_must_wait(handle, place, record->slot.len))
	{
		pmb_unlock(place.node);
		pmb_await_absent(handle);
		place = lock_leaf(handle, record->id);
	}
	leaf = pmb_leaf_at(place);
	if (record->type == PMB_RECORD_INSERT && (leaf->shape.page != record->page || leaf->fill.count != record->slot.number))
		pmb_corrupt(&handle->storage, "A WAL record does not fit leaf %u.", record->id);
	pmb_apply_logged(handle, place, record, version);
	pmb_unlock(place.node);
}

static void
redo_record(PmbHandle *handle, const PmbRecord *record, uint64 version)
{
	PmbSpace *space = &handle->tree->space;
	uint32 extent = pmb_record_extent(space->layout, record);

	if (extent > space->npages)
	{
		pmb_pool_require(&handle->storage, space->npages);
		pmb_cover_pages(handle, extent);
	}

	if (pmb_is_image(record))
		pmb_record_write_data(&handle->pool, record);
	else if (record->type == PMB_RECORD_REPLACE)
		redo_replace(handle, record, version);
	else
		redo_in_leaf(handle, record, version);
}

/* Apply to a tree the records that redo has put in a block of its log.  Only redo or the load may call this. */
void
pmb_tree_follow(PmbHandle *handle, PmbAppended appended, const PmbLogPageHeader *header, const char *records)
{
	PmbTree *tree = handle->tree;
	const char *end = records + appended.len;

	Assert(tree->standby && pmb_gate_is_mine(tree->registration.loaded ? &tree->redo_gate : &tree->load_gate));
	if (appended.offset == PMB_LOG_PAGE_START)
		pmb_log_follow(&tree->log, &tree->arena, appended.block, header);
	while (records < end)
	{
		PmbRecord record;

		records = pmb_record_decode(tree->space.layout, records, end, &record);
		if (records == NULL)
			pmb_corrupt(&handle->storage, "A WAL record holds a malformed log record.");
		redo_record(handle, &record, header->version);
	}
}

/* Let a tree that has followed redo to its end take writes.  Readers may be inside. */
void
pmb_tree_promote(PmbHandle *handle, const PmbMeta *meta)
{
	PmbTree *tree = handle->tree;

	Assert(tree->standby && pmb_gate_is_mine(&tree->load_gate) && !RecoveryInProgress());
	pmb_cover_pages(handle, pmb_pool_require(&handle->storage, tree->space.npages));
	pmb_log_promote(&tree->log, &tree->arena, meta);
	pmb_log_size_versions(&tree->log, tree->space.npages);
	pmb_leaf_map_end(tree);
	pg_write_barrier();
	tree->standby = false;
}
