/*
 * standby.c
 *	  Keeping a standby's loaded tree current.
 *
 * Redo cannot compare keys, so it finds a record's leaf by its id.  It alone
 * changes a standby's nodes, and so keeps the map of ids in its own memory.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "cache/buffer.h"
#include "cache/load.h"
#include "write/change.h"

typedef struct NodeMap
{
	dlist_node link;
	PmbTree *tree;
	uint64 generation;
	uint32 capacity;
	PmbNode *nodes[FLEXIBLE_ARRAY_MEMBER]; /* by leaf id */
} NodeMap;

/* The one used last comes first. */
static dlist_head maps = DLIST_STATIC_INIT(maps);

static void
forget(NodeMap *map)
{
	dlist_delete(&map->link);
	pfree(map);
}

void
pmb_redo_forget_stale_trees(void)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &maps)
	{
		NodeMap *map = dlist_container(NodeMap, link, iter.cur);

		if (map->tree->generation != map->generation)
			forget(map);
	}
}

/* Note where the leaves are, from one node up to another. */
static void
map_nodes(NodeMap *map, PmbNode *from, const PmbNode *to)
{
	for (PmbNode *node = from; node != to; node = node->next)
	{
		for (int i = 0; i < node->nleaves; i++)
			map->nodes[node->leaves[i].id] = node;
	}
}

static NodeMap *
map_of(PmbTree *tree)
{
	uint32 capacity = tree->space.npages + tree->space.npages / 4;
	NodeMap *map;
	dlist_iter iter;

	dlist_foreach(iter, &maps)
	{
		map = dlist_container(NodeMap, link, iter.cur);
		if (map->generation != tree->generation)
			continue;
		if (map->capacity >= tree->space.npages)
		{
			dlist_move_head(&maps, &map->link);
			return map;
		}
		forget(map);
		break;
	}

	pmb_redo_forget_stale_trees();
	map = MemoryContextAllocExtended(TopMemoryContext, offsetof(NodeMap, nodes) + capacity * sizeof(PmbNode *),
									 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	map->tree = tree;
	map->generation = tree->generation;
	map->capacity = capacity;
	dlist_push_head(&maps, &map->link);
	map_nodes(map, tree->first, NULL);
	return map;
}

/* Takes no lock. */
static PmbPlace
locate(PmbHandle *handle, const NodeMap *map, uint32 id)
{
	PmbNode *node = map->nodes[id];

	for (int i = 0; node != NULL && i < node->nleaves; i++)
	{
		if (node->leaves[i].id == id)
			return (PmbPlace){node, i};
	}
	pmb_corrupt(&handle->storage, "A WAL record names leaf %u, which it does not have.", id);
}

static void
divide(PmbHandle *handle, NodeMap *map, PmbNode *node, int position)
{
	const PmbNode *end = node->next;

	LWLockAcquire(&node->lock, LW_EXCLUSIVE);
	if (position > 0)
		pmb_node_divide(handle->tree, node, position);
	else
		pmb_node_split(handle->tree, node);
	pmb_unlock(node);
	map_nodes(map, node, end);
}

static void
absorb(PmbHandle *handle, NodeMap *map, PmbNode *node)
{
	LWLockAcquire(&node->lock, LW_EXCLUSIVE);
	LWLockAcquire(&node->next->lock, LW_EXCLUSIVE);
	pmb_buffer_flush_and_absorb(handle, node);
	pmb_unlock(node);
	map_nodes(map, node, node->next);
}

/* The primary had the old leaves in one node with room for the new.  Do the same. */
static PmbPlace
gather(PmbHandle *handle, NodeMap *map, const PmbReplacement *change)
{
	for (;;)
	{
		PmbPlace place = locate(handle, map, change->old[0].id);
		PmbNode *node = place.node;
		int missing = place.position + change->nold - node->nleaves;

		if (change->nnew > change->nold && node->nleaves == PMB_NODE_LEAVES)
			divide(handle, map, node, 0);
		else if (missing <= 0)
			return place;
		else if (node->next == NULL)
			pmb_corrupt(&handle->storage, "A WAL record names leaves beyond the last.");
		else if (node->nleaves + node->next->nleaves <= PMB_NODE_LEAVES)
			absorb(handle, map, node);
		else if (place.position > 0)
			divide(handle, map, node, place.position);
		else
			divide(handle, map, node->next, missing);
	}
}

static void
apply_locked(PmbHandle *handle, PmbPlace place, const PmbRecord *record)
{
	/* The version matters only to retiring, which this tree will never do. */
	LWLockAcquire(&place.node->lock, LW_EXCLUSIVE);
	pmb_apply_logged(handle, place, record, 0);
	pmb_unlock(place.node);
}

static void
redo_replace(PmbHandle *handle, NodeMap *map, const PmbRecord *record)
{
	PmbReplacement change;
	PmbPlace place;
	PmbNode *node;

	pmb_record_replacement(record, &change);
	place = gather(handle, map, &change);
	node = place.node;
	for (int i = 0; i < change.nold; i++)
	{
		if (node->leaves[place.position + i].shape.page != change.old[i].page)
			pmb_corrupt(&handle->storage, "A WAL record does not fit leaf %u.", change.old[i].id);
	}
	apply_locked(handle, place, record);

	for (int i = 1; i < change.nold; i++)
		map->nodes[change.old[i].id] = NULL;
	for (int i = 1; i < change.nnew; i++)
		map->nodes[change.new[i].id] = node;
	if (change.nold > 1 && node->next != NULL && node->nleaves + node->next->nleaves <= PMB_LOADED_LEAVES)
		absorb(handle, map, node);
}

/* Apply a record that redo has met.  The caller is in the tree's load gate. */
void
pmb_redo_in_tree(PmbHandle *handle, const PmbRecord *record)
{
	PmbSpace *space = &handle->tree->space;
	uint32 extent = pmb_record_extent(record);
	PmbPlace place;

	if (extent > space->npages)
	{
		pmb_pool_require(&handle->storage, space->npages);
		pmb_pool_extend(&handle->storage, space->npages, extent);
		space->npages = extent;
	}

	if (pmb_is_image(record))
		pmb_record_write_data(&handle->pool, record);
	else if (record->type == PMB_RECORD_REPLACE)
		redo_replace(handle, map_of(handle->tree), record);
	else
	{
		place = locate(handle, map_of(handle->tree), record->id);
		if (record->type == PMB_RECORD_INSERT &&
			(pmb_leaf_at(place)->shape.page != record->page || pmb_leaf_at(place)->fill.count != record->slot.number))
			pmb_corrupt(&handle->storage, "A WAL record does not fit leaf %u.", record->id);
		apply_locked(handle, place, record);
	}
}
