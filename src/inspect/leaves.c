/*
 * leaves.c
 *	  pmbtree_leaves: the last-level nodes and their leaves, in key order.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "cache/buffer.h"
#include "inspect/open.h"
#include "write/rewrite.h"

PG_FUNCTION_INFO_V1(pmbtree_leaves);

#define COLUMNS 15

typedef struct LeafRow
{
	PmbLeaf leaf;
	int entries;
	int ndead;
	int nhinted;
} LeafRow;

/* What is kept of a node, so that no output function runs under its lock. */
typedef struct NodeRows
{
	float temperature;
	int buffer_room;
	int nleaves;
	LeafRow rows[FLEXIBLE_ARRAY_MEMBER];
} NodeRows;

static NodeRows *
copy_node(PmbHandle *handle, PmbNode *node)
{
	NodeRows *copy = palloc(offsetof(NodeRows, rows) + node->nleaves * sizeof(LeafRow));

	copy->temperature = (float) pmb_node_temperature(node);
	copy->buffer_room = (int) pmb_buffer_room(node);
	copy->nleaves = node->nleaves;
	for (int i = 0; i < node->nleaves; i++)
	{
		const PmbFence *fence = node->leaves[i].fence;

		copy->rows[i] = (LeafRow){node->leaves[i], pmb_leaf_entries(handle, (PmbPlace){node, i}),
								  pmb_count_slots(pmb_dead_slots(&node->leaves[i])), pmb_count_slots(pmb_hinted_slots(&node->leaves[i]))};
		copy->rows[i].leaf.fence = memcpy(palloc(fence->size + PMB_KEY_SLACK), fence, fence->size);
	}
	return copy;
}

/* NULL for the first leaf, and for a role that may not read the keys. */
static char *
describe_fence(PmbHandle *handle, const PmbFence *fence)
{
	PmbKey key = pmb_fence_key(fence);
	PmbDatums row;

	if (key.natts == 0)
		return NULL;
	pmb_key_decode(handle->desc, &key, key.natts, &row);
	for (int i = key.natts; i < handle->desc->nkeys; i++)
	{
		row.values[i] = (Datum) 0;
		row.isnull[i] = true;
	}
	return BuildIndexValueDescription(handle->storage.rel, row.values, row.isnull);
}

static void
add_row(ReturnSetInfo *result, PmbHandle *handle, int number, const NodeRows *node, int position)
{
	const PmbLeaf *leaf = &node->rows[position].leaf;
	char *fence = describe_fence(handle, leaf->fence);
	bool nulls[COLUMNS] = {[COLUMNS - 1] = fence == NULL};
	Datum values[COLUMNS] = {
		Int32GetDatum(number),
		Float4GetDatum(node->temperature),
		Int32GetDatum(node->buffer_room),
		Int64GetDatum(leaf->id),
		Int64GetDatum(leaf->shape.page),
		Int32GetDatum(node->rows[position].entries),
		Int32GetDatum(leaf->fill.count),
		Int32GetDatum(leaf->shape.nsorted),
		Int32GetDatum(leaf->nbuffered),
		Int32GetDatum(node->rows[position].ndead),
		Int32GetDatum(node->rows[position].nhinted),
		BoolGetDatum(leaf->shape.width > 0),
		Int32GetDatum(leaf->shape.prefix),
		Int32GetDatum(leaf->fence->natts),
		fence != NULL ? CStringGetTextDatum(fence) : (Datum) 0,
	};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
pmbtree_leaves(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Relation rel = pmb_open_argument(PG_GETARG_OID(0), AccessShareLock);
	PmbHandle *handle = pmb_handle_open(rel);
	List *nodes = NIL;
	ListCell *lc;

	pmb_require_readable(rel);
	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts > COLUMNS)
		elog(ERROR, "unexpected result type of pmbtree_leaves");

	pmb_enter(handle);
	for (PmbWalk walk = pmb_walk(handle->tree, PMB_ALL_NODES, LW_SHARED); pmb_walk_next(&walk);)
		nodes = lappend(nodes, copy_node(handle, walk.node));
	pmb_leave(handle);

	foreach(lc, nodes)
	{
		const NodeRows *node = lfirst(lc);
		MemoryContext caller = pmb_scratch_begin();

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < node->nleaves; i++)
			add_row(result, handle, foreach_current_index(lc) + 1, node, i);
		pmb_scratch_end(caller);
	}
	relation_close(rel, NoLock);
	return (Datum) 0;
}
