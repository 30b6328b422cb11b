/*
 * leaf_map.c
 *	  Which stub has each leaf, for redo, which has no operator classes to search with.
 *
 * A leaf's id gives the number of its node.  A number's owner is a stub, or else
 * the number of the span that holds it, so making a span touches no leaf's entry.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "cache/leaf_map.h"

/* An owner is a stub's address, or this flag below a number: a span's, or the next free one. */
#define IS_NUMBER 1

/* The most nodes that one change adds. */
#define NEW_NODES 4

static inline uintptr_t
as_owner(uint32 number)
{
	return (uintptr_t) number << 1 | IS_NUMBER;
}

/* Lock the map of a stub's tree.  Returns NULL, holding nothing, if it has none. */
static PmbLeafMap *
lock_map(const PmbNode *node)
{
	PmbLeafMap *map = &node->latch.tree->leaf_map;

	Assert(pmb_is_write_locked(node));
	if (likely(map->owners == NULL))
		return NULL;
	LWLockAcquire(&map->lock, LW_EXCLUSIVE);
	if (map->owners != NULL)
		return map;
	LWLockRelease(&map->lock);
	return NULL;
}

static void *
enlarged(PmbTree *tree, void *array, Size old_size, void *larger)
{
	if (array != NULL)
	{
		memcpy(larger, array, old_size);
		pmb_free(&tree->arena, array);
	}
	return larger;
}

/*
 * Make room for the ids below nids, and for the nodes of one change.  There are
 * fewer spans than nodes, so making one needs none.  Only the load or redo may call this.
 */
void
pmb_leaf_map_reserve(PmbTree *tree, uint32 nids)
{
	PmbLeafMap *map = &tree->leaf_map;
	uint32 needed = 2 * (map->nnodes + NEW_NODES);

	if (tree->standby && nids > map->nids)
	{
		uint32 capacity = nids + nids / 16;
		uint32 *numbers = pmb_alloc(&tree->arena, capacity * sizeof(uint32));

		LWLockAcquire(&map->lock, LW_EXCLUSIVE);
		map->numbers = enlarged(tree, map->numbers, map->nids * sizeof(uint32), numbers);
		map->nids = capacity;
		LWLockRelease(&map->lock);
	}
	if (tree->standby && needed > map->capacity)
	{
		uint32 capacity = needed + needed / 2;
		uintptr_t *owners = pmb_alloc(&tree->arena, capacity * sizeof(uintptr_t));

		LWLockAcquire(&map->lock, LW_EXCLUSIVE);
		map->owners = enlarged(tree, map->owners, map->capacity * sizeof(uintptr_t), owners);
		map->capacity = capacity;
		LWLockRelease(&map->lock);
	}
}

static uint32
take_number(PmbLeafMap *map, PmbNode *owner)
{
	uint32 number = map->first_free != 0 ? map->first_free : ++map->nused;

	Assert(number < map->capacity);
	if (number == map->first_free)
		map->first_free = map->owners[number] >> 1;
	map->owners[number] = (uintptr_t) owner;
	return number;
}

/* Note that a node's leaves are in it. */
void
pmb_leaf_map_note_node(PmbNode *node)
{
	PmbLeafMap *map = lock_map(node);

	if (map == NULL)
		return;
	if (node->stub.number == 0)
	{
		node->stub.number = take_number(map, node);
		map->nnodes++;
	}
	for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		Assert(leaf->id < map->nids);
		map->numbers[leaf->id] = node->stub.number;
	}
	LWLockRelease(&map->lock);
}

/* Note the ids that a replacement within a node has freed and taken. */
void
pmb_leaf_map_note_replacement(PmbNode *node, const PmbReplacement *change)
{
	PmbLeafMap *map = lock_map(node);

	if (map == NULL)
		return;
	Assert(change->new[change->nnew - 1].id < map->nids);
	for (int i = 1; i < change->nold; i++)
		map->numbers[change->old[i].id] = 0;
	for (int i = 1; i < change->nnew; i++)
		map->numbers[change->new[i].id] = node->stub.number;
	LWLockRelease(&map->lock);
}

/* Note that the first of some stubs is about to be the span of them all.  Returns its new number. */
uint32
pmb_leaf_map_note_span(PmbNode *const *nodes, int n)
{
	PmbLeafMap *map = lock_map(nodes[0]);
	uint32 number;

	if (map == NULL)
		return 0;
	number = take_number(map, nodes[0]);
	for (int i = 0; i < n; i++)
		map->owners[nodes[i]->stub.number] = as_owner(number);
	LWLockRelease(&map->lock);
	return number;
}

/* Note the stubs that a span has been opened into, and free the number that it had. */
void
pmb_leaf_map_note_opened(PmbNode *const *nodes, int n, uint32 span)
{
	PmbLeafMap *map = lock_map(nodes[0]);

	if (map == NULL)
		return;
	for (int i = 0; i < n; i++)
		map->owners[nodes[i]->stub.number] = (uintptr_t) nodes[i];
	map->owners[span] = as_owner(map->first_free);
	map->first_free = span;
	LWLockRelease(&map->lock);
}

/* Free the number of a node whose leaves have been noted in another. */
void
pmb_leaf_map_forget(PmbNode *node)
{
	PmbLeafMap *map = lock_map(node);

	if (map == NULL)
		return;
	map->owners[node->stub.number] = as_owner(map->first_free);
	map->first_free = node->stub.number;
	map->nnodes--;
	LWLockRelease(&map->lock);
}

/* The stub that has a leaf, or NULL if there is no such leaf.  It may change unless that stub is locked. */
PmbNode *
pmb_leaf_map_stub(PmbTree *tree, uint32 id)
{
	PmbLeafMap *map = &tree->leaf_map;
	uintptr_t owner = 0;

	LWLockAcquire(&map->lock, LW_SHARED);
	if (id < map->nids && map->numbers[id] != 0)
		owner = map->owners[map->numbers[id]];
	while (owner & IS_NUMBER)
		owner = map->owners[owner >> 1];
	LWLockRelease(&map->lock);
	return (PmbNode *) owner; /* NOLINT(performance-no-int-to-ptr) */
}

/* Append the map of a tree that is one stub, and that nobody is using. */
void
pmb_leaf_map_save(const PmbTree *tree, StringInfo out)
{
	const PmbLeafMap *map = &tree->leaf_map;

	pq_sendint32(out, map->nids);
	pq_sendint32(out, map->capacity);
	pq_sendint32(out, map->nused);
	pq_sendint32(out, map->first_free);
	pq_sendint32(out, map->nnodes);
	appendBinaryStringInfo(out, (const char *) map->numbers, map->nids * sizeof(uint32));
	appendBinaryStringInfo(out, (const char *) map->owners, map->capacity * sizeof(uintptr_t));
}

/* Give a tree that is one stub the map that pmb_leaf_map_save wrote. */
void
pmb_leaf_map_restore(PmbTree *tree, StringInfo in)
{
	PmbLeafMap *map = &tree->leaf_map;

	map->nids = pq_getmsgint(in, sizeof(uint32));
	map->capacity = pq_getmsgint(in, sizeof(uint32));
	map->nused = pq_getmsgint(in, sizeof(uint32));
	map->first_free = pq_getmsgint(in, sizeof(uint32));
	map->nnodes = pq_getmsgint(in, sizeof(uint32));
	map->numbers = pmb_alloc_raw(&tree->arena, map->nids * sizeof(uint32));
	map->owners = pmb_alloc_raw(&tree->arena, map->capacity * sizeof(uintptr_t));
	pq_copymsgbytes(in, (char *) map->numbers, map->nids * sizeof(uint32));
	pq_copymsgbytes(in, (char *) map->owners, map->capacity * sizeof(uintptr_t));
	map->owners[tree->chain.first->stub.number] = (uintptr_t) tree->chain.first;
}

/* Free the map, after a promotion. */
void
pmb_leaf_map_end(PmbTree *tree)
{
	PmbLeafMap *map = &tree->leaf_map;

	LWLockAcquire(&map->lock, LW_EXCLUSIVE);
	pmb_free(&tree->arena, map->numbers);
	pmb_free(&tree->arena, map->owners);
	memset(&map->nids, 0, sizeof(PmbLeafMap) - offsetof(PmbLeafMap, nids));
	LWLockRelease(&map->lock);
}
