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

static inline void
prepare_insert(PmbHandle *handle, PmbPlace place, const PmbRecord *record)
{
	bool write_through = record->slot.len > PMB_MAX_BUFFERED;

	if (pmb_must_flush_first(pmb_leaf_at(place), record->slot.len))
		pmb_buffer_flush_leaf(handle, place);

	if (unlikely(write_through))
	{
		pmb_buffer_drop_leaf(place);
		pmb_leaf_write_slot(handle, pmb_leaf_at(place), &record->slot);
	}
	else if (pmb_buffer_room(place.node) < pmb_cell_size(record->slot.len))
		pmb_buffer_make_room(handle, place.node, pmb_cell_size(record->slot.len));
}

/* Returns the body that the node will have. */
static PmbBody
prepare_replace(PmbHandle *handle, PmbPlace place, const PmbRecord *record)
{
	PmbNode *node = place.node;
	PmbLeaf leaves[PMB_NODE_LEAVES];
	PmbFenceBuffer second;
	PmbReplacement change;
	int after;

	pmb_record_replacement(record, &change);
	after = node->nleaves - place.position - change.nold;
	Assert(pmb_leaf_at(place)->id == change.old[0].id && after >= 0);
	Assert(node->nleaves + change.nnew - change.nold <= PMB_NODE_LEAVES);

	if (change.nnew > 1)
	{
		pmb_leaf_map_reserve(handle->tree, change.new[1].id + 1);
		pmb_read_fence(&handle->pool, change.new[1].id, &change.new[1].shape, &second.fence);
	}
	memcpy(leaves, node->leaves, place.position * sizeof(PmbLeaf));
	for (int i = 0; i < change.nnew; i++)
		leaves[place.position + i] = (PmbLeaf){.fence = i == 0 ? pmb_low_fence(place) : &second.fence,
											   .id = change.new[i].id,
											   .shape = change.new[i].shape.shape,
											   .fill = change.new[i].fill,
											   .flags = PMB_LEAF_VERIFIED};
	memcpy(leaves + place.position + change.nnew, pmb_leaf_at(place) + change.nold, after * sizeof(PmbLeaf));
	return pmb_body_make(handle->tree, leaves, place.position + change.nnew + after, pmb_node_header(node));
}

/* Do what can fail.  A REPLACE sets the body that pmb_apply_record needs; if that is not called, the caller frees it. */
void
pmb_prepare_record(PmbHandle *handle, PmbPlace place, const PmbRecord *record, PmbBody *body)
{
	Assert(pmb_is_write_locked(place.node));
	if (likely(record->type == PMB_RECORD_INSERT))
		prepare_insert(handle, place, record);
	else if (record->type == PMB_RECORD_DELETE)
		pmb_leaf_bitmap(place, PMB_LEAF_HAS_DEAD);
	else if (record->type == PMB_RECORD_REPLACE)
		*body = prepare_replace(handle, place, record);
	else
		pmb_record_write_data(&handle->pool, record);
}

static inline bool
keeps_all(const PmbReplacement *change)
{
	return (change->new->flags &PMB_KEEPS_ALL) != 0;
}

/*
 * The stamp that tells VACUUM which scans may hold entries that the new leaves
 * lack.  After a merge an id can come back for another range of keys, so no leaf
 * that is made from then on may pass for one that a scan read before.
 */
static uint64
thinned_stamp(PmbTree *tree, PmbPlace place, const PmbReplacement *change)
{
	if (change->nold > 1)
		tree->chain.last_merge = pmb_new_stamp(tree);
	return keeps_all(change) ? Max(pmb_leaf_at(place)->thinned, tree->chain.last_merge) : pmb_new_stamp(tree);
}

static void
apply_replace(PmbTree *tree, PmbPlace place, const PmbRecord *record, PmbBody body)
{
	PmbNode *node = place.node;
	PmbReplacement change;
	uint64 thinned;

	pmb_record_replacement(record, &change);
	thinned = thinned_stamp(tree, place, &change);

	/*
	 * An older version may yet publish an old leaf with slots that were never
	 * written.  But its RETIRE record follows this one, and until that is durable the log has them.
	 */
	for (int i = 0; i < change.nold; i++)
	{
		pmb_buffer_drop_leaf((PmbPlace){node, place.position + i});
		pmb_drop_extras(tree, pmb_leaf_at(place) + i);
	}

	pmb_node_take_body(node, body);
	node->stub.changed = pmb_new_stamp(tree);
	for (int i = 0; i < change.nnew; i++)
		pmb_leaf_at(place)[i].thinned = thinned;
	if (!keeps_all(&change))
		pmb_node_note_thinned(node);
	pmb_leaf_map_note_replacement(node, &change);
	pg_atomic_fetch_add_u64(&tree->chain.age, change.nnew - 1);
}

/* Make the change of a prepared record.  The node has stayed locked. */
void
pmb_apply_record(PmbTree *tree, PmbPlace place, const PmbRecord *record, uint64 version, PmbBody body)
{
	PmbLeaf *leaf = pmb_leaf_at(place);

	Assert(pmb_is_write_locked(place.node));
	if (likely(record->type == PMB_RECORD_INSERT))
	{
		Assert(leaf->id == record->id && leaf->shape.page == record->page);
		if (likely(record->slot.len <= PMB_MAX_BUFFERED))
			pmb_buffer_add(place, &record->slot, version);
		else
			place.node->dirty = true;
		leaf->fill = pmb_fill_after(record);
	}
	else if (record->type == PMB_RECORD_DELETE)
	{
		Assert(leaf->flags & PMB_LEAF_HAS_DEAD);
		memcpy(pmb_leaf_bitmap(place, PMB_LEAF_HAS_DEAD), record->slot.item, PMB_BITMAP_BYTES);
		leaf->thinned = pmb_new_stamp(tree);
		pmb_node_note_thinned(place.node);
	}
	else if (record->type == PMB_RECORD_REPLACE)
		apply_replace(tree, place, record, body);
}

/* Make a change that is in the log already. */
void
pmb_apply_logged(PmbHandle *handle, PmbPlace place, const PmbRecord *record, uint64 version)
{
	PmbBody body = {0};

	pmb_prepare_record(handle, place, record, &body);
	pmb_apply_record(handle->tree, place, record, version, body);
}
