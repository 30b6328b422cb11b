/*
 * leaf_map.c
 *	  Which node has each leaf.
 *
 * A leaf keeps its id for life, so the id finds it without a comparison: for redo,
 * which has no operator classes, and for passes that must not depend on them.
 */
#include "postgres.h"

#include "cache/leaf_map.h"

struct PmbLeafMapEntry
{
	PmbNode *node; /* NULL if no leaf has the id */
};

/* Make room for the ids below nids. */
void
pmb_leaf_map_reserve(PmbTree *tree, uint32 nids)
{
	PmbLeafMap *map = &tree->leaf_map;
	uint32 capacity = nids + nids / 8;
	PmbLeafMapEntry *unused;

	if (nids <= map->capacity)
		return;
	unused = pmb_alloc(&tree->arena, capacity * sizeof(PmbLeafMapEntry));

	LWLockAcquire(&map->lock, LW_EXCLUSIVE);
	if (capacity > map->capacity)
	{
		PmbLeafMapEntry *entries = unused;

		unused = map->entries;
		if (unused != NULL)
			memcpy(entries, unused, map->capacity * sizeof(PmbLeafMapEntry));
		map->entries = entries;
		map->capacity = capacity;
	}
	LWLockRelease(&map->lock);

	if (unused != NULL)
		pmb_free(&tree->arena, unused);
}

/* Note that a node's leaves are in it. */
void
pmb_leaf_map_note_node(PmbTree *tree, PmbNode *node)
{
	PmbLeafMap *map = &tree->leaf_map;

	Assert(pmb_is_write_locked(node));
	LWLockAcquire(&map->lock, LW_SHARED);
	for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		Assert(leaf->id < map->capacity);
		map->entries[leaf->id].node = node;
	}
	LWLockRelease(&map->lock);
}

/* Note the ids that a replacement within a node has freed and taken. */
void
pmb_leaf_map_note_replacement(PmbTree *tree, PmbNode *node, const PmbReplacement *change)
{
	PmbLeafMap *map = &tree->leaf_map;

	Assert(pmb_is_write_locked(node) && change->new[change->nnew - 1].id < map->capacity);
	LWLockAcquire(&map->lock, LW_SHARED);
	for (int i = 1; i < change->nold; i++)
		map->entries[change->old[i].id].node = NULL;
	for (int i = 1; i < change->nnew; i++)
		map->entries[change->new[i].id].node = node;
	LWLockRelease(&map->lock);
}

/* The node of a leaf, or NULL if there is no such leaf.  It may change unless that node is locked. */
PmbNode *
pmb_leaf_map_node(PmbTree *tree, uint32 id)
{
	PmbLeafMap *map = &tree->leaf_map;
	PmbNode *node;

	LWLockAcquire(&map->lock, LW_SHARED);
	node = id < map->capacity ? map->entries[id].node : NULL;
	LWLockRelease(&map->lock);
	return node;
}
