/*
 * bloat.c
 *	  pmbtree_bloat: how much smaller REINDEX would make a pool.
 *
 * The live entries are cut into leaves as build/bulk.c would cut them, but only counted.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "funcapi.h"

#include "inspect/open.h"
#include "inspect/walk.h"
#include "write/rewrite.h"

PG_FUNCTION_INFO_V1(pmbtree_bloat);

#define COLUMNS 3

/* A build that is only imagined. */
typedef struct Rebuild
{
	int target; /* fullness */
	PmbRunSize empty;
	int64 leaves;

	/* The leaf that is being filled. */
	PmbRunSize size;
	int prefix; /* that its keys share */
	PmbEntry last;
	char last_key[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK];
} Rebuild;

static void
begin_leaf(Rebuild *rebuild, const PmbEntry *entry)
{
	rebuild->leaves++;
	rebuild->size = rebuild->empty;
	rebuild->prefix = Min(entry->key.ordered_len, PMB_MAX_PREFIX);
	pmb_run_add(&rebuild->size, NULL, entry);
}

/* Entries must come in the index's order. */
static void
add_entry(Rebuild *rebuild, const PmbEntry *entry)
{
	if (rebuild->leaves > 0)
	{
		rebuild->prefix = pmb_common_prefix(rebuild->last_key, entry->key.data, Min(rebuild->prefix, entry->key.ordered_len));
		pmb_run_add(&rebuild->size, &rebuild->last, entry);
	}
	if (rebuild->leaves == 0 || pmb_run_fullness(&rebuild->size, rebuild->prefix) > rebuild->target)
		begin_leaf(rebuild, entry);
	rebuild->last = *entry;
	rebuild->last.key.data = memcpy(rebuild->last_key, entry->key.data, entry->key.len);
}

static void
add_leaf(Rebuild *rebuild, PmbHandle *handle, PmbPlace place)
{
	MemoryContext caller = pmb_scratch_begin();
	PmbContents contents = pmb_read_contents(handle, place, 1);

	for (int i = 0; i < contents.n; i++)
	{
		if (!contents.hinted[i])
			add_entry(rebuild, &contents.entries[i]);
	}
	pmb_scratch_end(caller);
}

/* The size of the least pool in which so many pages can hold leaves and fences. */
static int64
pool_bytes_for(double npages)
{
	uint32 used = (uint32) ceil(npages) + pmb_reserved_pages((uint32) ceil(npages) + 1);
	uint32 size = used + used / (PMB_GROUP_PAGES - PMB_DIRECTORY_PAGES) * PMB_DIRECTORY_PAGES;

	while (pmb_leaf_numbers(PMB_NEW_LAYOUT, pmb_pool_size(PMB_NEW_LAYOUT, size)) < used)
		size++;
	return (int64) pmb_pool_size(PMB_NEW_LAYOUT, size) * PMB_PAGE_SIZE;
}

/* Fences are taken to need pages of their own as often as they do now. */
static int64
estimate_rebuilt_bytes(PmbHandle *handle)
{
	const PmbOptions *options = pmb_handle_options(handle);
	Rebuild rebuild = {.target = options->fillfactor * (PMB_FULL / 100), .empty = pmb_run_size(handle->desc, options, PMB_NEW_LAYOUT)};
	double leaves = 0;
	double fence_pages = 0;

	for (PmbLeafWalk walk = pmb_leaf_walk(handle); pmb_leaf_walk_next(&walk);)
	{
		for (PmbPlace place = {walk.nodes.node, walk.first}; place.position < place.node->nleaves; place.position++)
		{
			const PmbLeafShape *shape = &pmb_leaf_at(place)->shape;

			add_leaf(&rebuild, handle, place);
			leaves++;
			fence_pages += pmb_has_fence_page(shape->page, shape->fence_page);
		}
	}
	return pool_bytes_for((double) Max(rebuild.leaves, 1) * (1 + fence_pages / leaves));
}

Datum
pmbtree_bloat(PG_FUNCTION_ARGS)
{
	Relation rel = pmb_open_argument(PG_GETARG_OID(0), AccessShareLock);
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	TupleDesc tupdesc;
	PmbHandle *handle;
	int64 rebuilt_bytes;
	int64 pool_bytes;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE || tupdesc->natts > COLUMNS)
		elog(ERROR, "unexpected result type of pmbtree_bloat");
	pmb_require_readable(rel);
	handle = pmb_handle_open(rel);

	pmb_enter(handle);
	rebuilt_bytes = estimate_rebuilt_bytes(handle);
	pool_bytes = (int64) handle->tree->space.npages * PMB_PAGE_SIZE;
	pmb_leave(handle);

	values[0] = Int64GetDatum(pool_bytes);
	values[1] = Int64GetDatum(rebuilt_bytes);
	values[2] = Float8GetDatum(1 - (double) Min(rebuilt_bytes, pool_bytes) / (double) pool_bytes);
	relation_close(rel, NoLock);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
