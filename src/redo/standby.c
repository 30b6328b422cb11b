/*
 * standby.c
 *	  Keeping a standby's loaded tree current.
 *
 * Redo cannot compare keys, so it finds a record's leaf by its id.
 */
#include "postgres.h"

#include "cache/access.h"
#include "cache/apply.h"
#include "cache/resize.h"
#include "redo/redo.h"

/* The version matters only to retiring, which a standby's tree will never do. */
#define NO_VERSION 0

static PmbPlace
lock_leaf(PmbHandle *handle, uint32 id)
{
	PmbPlace place;

	if (!pmb_lock_by_id(handle->tree, id, LW_EXCLUSIVE, &place))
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
		pmb_node_divide(handle->tree, place.node, place.position);
	}
	else
	{
		pmb_node_divide(handle->tree, next, missing);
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

static void
redo_replace(PmbHandle *handle, const PmbRecord *record)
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
	pmb_apply_logged(handle, place, record, NO_VERSION);
	if (change.nold > 1)
		join_if_small(handle, place.node);
	pmb_unlock(place.node);
}

static void
redo_in_leaf(PmbHandle *handle, const PmbRecord *record)
{
	PmbPlace place = lock_leaf(handle, record->id);
	const PmbLeaf *leaf = pmb_leaf_at(place);

	if (record->type == PMB_RECORD_INSERT && (leaf->shape.page != record->page || leaf->fill.count != record->slot.number))
		pmb_corrupt(&handle->storage, "A WAL record does not fit leaf %u.", record->id);
	pmb_apply_logged(handle, place, record, NO_VERSION);
	pmb_unlock(place.node);
}

/* Apply a record that redo has met to a loaded tree. */
void
pmb_redo_in_tree(PmbHandle *handle, const PmbRecord *record)
{
	PmbSpace *space = &handle->tree->space;
	uint32 extent = pmb_record_extent(space->layout, record);

	Assert(handle->tree->standby && pmb_gate_is_mine(&handle->tree->load_gate));
	if (extent > space->npages)
	{
		pmb_pool_require(&handle->storage, space->npages);
		pmb_pool_extend(&handle->storage, space->npages, extent);
		space->npages = extent;
	}

	if (pmb_is_image(record))
		pmb_record_write_data(&handle->pool, record);
	else if (record->type == PMB_RECORD_REPLACE)
		redo_replace(handle, record);
	else
		redo_in_leaf(handle, record);
}
