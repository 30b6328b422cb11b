/*
 * apply.c
 *	  What a log record does to a loaded tree.
 *
 * The backend that makes a record, a load that finds it, and redo on a standby
 * all come through here.  Preparing does what can fail and changes nothing that
 * a reader would notice.  Applying cannot fail.
 */
#include "postgres.h"

#include "cache/apply.h"
#include "cache/buffer.h"
#include "cache/extras.h"
#include "cache/leaf_map.h"

/* A copy in shared memory of the fence that a directory entry names. */
PmbFence *
pmb_load_fence(PmbHandle *handle, uint32 id, const PmbShapePart *part)
{
	PmbFence *fence = pmb_alloc(&handle->tree->arena, part->fence_size + sizeof(uint64));

	pmb_read_fence(&handle->pool, id, part, fence);
	return fence;
}

static inline void
prepare_insert(PmbHandle *handle, PmbPlace place, const PmbRecord *record)
{
	bool write_through = record->slot.len > PMB_MAX_BUFFERED;

	/* A leaf's cells must be its last slots. */
	if (unlikely(write_through || pmb_leaf_at(place)->nbuffered == PG_UINT8_MAX))
		pmb_buffer_flush_leaf(handle, place);

	if (unlikely(write_through))
	{
		pmb_leaf_at(place)->nkept = 0;
		pmb_leaf_write_slot(handle, pmb_leaf_at(place), &record->slot);
	}
	else if (pmb_buffer_room(place.node) < pmb_cell_size(record->slot.len))
		pmb_buffer_make_room(handle, place.node, pmb_cell_size(record->slot.len));
}

/* Returns the fence of the second new leaf, if there is one. */
static PmbFence *
prepare_replace(PmbHandle *handle, PmbPlace place, const PmbRecord *record)
{
	PmbReplacement change;

	pmb_record_replacement(record, &change);
	Assert(pmb_leaf_at(place)->id == change.old[0].id && place.position + change.nold <= place.node->nleaves);

	/*
	 * An older version may be retired, and publish the old leaves with these
	 * slots, while this record can still be lost.
	 */
	for (int i = 0; i < change.nold; i++)
		pmb_buffer_flush_leaf(handle, (PmbPlace){place.node, place.position + i});
	pmb_buffer_repack(place.node);

	if (change.nnew == 1)
		return NULL;
	Assert(place.node->nleaves < PMB_NODE_LEAVES);
	pmb_buffer_make_room(handle, place.node, sizeof(PmbLeaf));
	pmb_leaf_map_reserve(handle->tree, change.new[1].id + 1);
	return pmb_load_fence(handle, change.new[1].id, &change.new[1].shape);
}

/* Do what can fail.  Returns the fence, if any, that pmb_apply_record needs; otherwise the caller frees it. */
PmbFence *
pmb_prepare_record(PmbHandle *handle, PmbPlace place, const PmbRecord *record)
{
	Assert(pmb_is_write_locked(place.node));
	if (likely(record->type == PMB_RECORD_INSERT))
		prepare_insert(handle, place, record);
	else if (pmb_is_image(record))
		pmb_record_write_data(&handle->pool, record);
	else if (record->type == PMB_RECORD_REPLACE)
		return prepare_replace(handle, place, record);
	return NULL;
}

/*
 * The stamp that tells VACUUM which scans may hold entries that the new leaves
 * lack.  After a merge an id can come back for another range of keys, so no leaf
 * that is made from then on may pass for one that a scan read before.
 */
static uint64
thinned_stamp(PmbTree *tree, PmbPlace place, const PmbReplacement *change)
{
	bool keeps_all = (change->new[0].flags &PMB_KEEPS_ALL) != 0;

	if (!keeps_all)
		pmb_node_note_thinned(place.node);
	if (change->nold > 1)
		tree->chain.last_merge = pmb_new_stamp(tree);
	return keeps_all ? Max(pmb_leaf_at(place)->thinned, tree->chain.last_merge) : pmb_new_stamp(tree);
}

static void
apply_replace(PmbTree *tree, PmbPlace place, const PmbRecord *record, PmbFence *second_fence)
{
	PmbNode *node = place.node;
	PmbLeaf *leaves = pmb_leaf_at(place);
	PmbFence *fences[PMB_MAX_NEW_LEAVES] = {leaves[0].fence, second_fence};
	PmbReplacement change;
	uint64 thinned;

	pmb_record_replacement(record, &change);
	thinned = thinned_stamp(tree, place, &change);
	for (int i = 0; i < change.nold; i++)
	{
		if (i > 0)
			pmb_free(&tree->arena, leaves[i].fence);
		pmb_drop_extras(tree, &leaves[i]);
	}

	memmove(leaves + change.nnew, leaves + change.nold,
			(node->nleaves - place.position - change.nold) * sizeof(PmbLeaf));
	node->nleaves += change.nnew - change.nold;
	for (int i = 0; i < change.nnew; i++)
		leaves[i] = (PmbLeaf){.fence = fences[i],
							  .id = change.new[i].id,
							  .shape = change.new[i].shape.shape,
							  .fill = change.new[i].fill,
							  .thinned = thinned,
							  .flags = PMB_LEAF_VERIFIED};
	pmb_node_refresh(tree, node);
	pmb_leaf_map_note_replacement(tree, node, &change);
	pg_atomic_fetch_add_u64(&tree->chain.age, change.nnew - 1);
}

/* Make the change of a prepared record.  The node has stayed locked. */
void
pmb_apply_record(PmbTree *tree, PmbPlace place, const PmbRecord *record, uint64 version, PmbFence *fence)
{
	PmbLeaf *leaf = pmb_leaf_at(place);

	Assert(pmb_is_write_locked(place.node));
	if (likely(record->type == PMB_RECORD_INSERT))
	{
		Assert(leaf->id == record->id && leaf->shape.page == record->page);
		if (likely(record->slot.len <= PMB_MAX_BUFFERED))
			pmb_buffer_add(tree, place, &record->slot, version);
		leaf->fill = pmb_fill_after(record);
	}
	else if (record->type == PMB_RECORD_DELETE)
	{
		memcpy(leaf->dead, record->slot.item, PMB_BITMAP_BYTES);
		leaf->flags |= PMB_LEAF_HAS_DEAD;
		leaf->thinned = pmb_new_stamp(tree);
		pmb_node_note_thinned(place.node);
	}
	else if (record->type == PMB_RECORD_REPLACE)
		apply_replace(tree, place, record, fence);
}

/* Make a change that is in the log already. */
void
pmb_apply_logged(PmbHandle *handle, PmbPlace place, const PmbRecord *record, uint64 version)
{
	pmb_apply_record(handle->tree, place, record, version, pmb_prepare_record(handle, place, record));
}
