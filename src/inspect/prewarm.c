/*
 * prewarm.c
 *	  pmbtree_prewarm: bringing an index's nodes, directory and leaves into memory.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"

#include "cache/load.h"
#include "inspect/open.h"
#include "inspect/walk.h"
#include "read/leaf_copy.h"

PG_FUNCTION_INFO_V1(pmbtree_prewarm);

/* Each leaf is verified, since a later reader that found it cached might not do that. */
static int64
read_leaves(PmbHandle *handle)
{
	int64 nleaves = 0;

	for (PmbLeafWalk walk = pmb_leaf_walk(handle); pmb_leaf_walk_next(&walk);)
	{
		for (PmbPlace place = {walk.nodes.node, walk.first}; place.position < place.node->nleaves; place.position++)
			pmb_leaf_check(handle, place);
		nleaves += walk.nodes.node->nleaves - walk.first;
	}
	return nleaves;
}

/* Retiring stores to the directory.  Its pages are only asked for, since they may be changing. */
static void
request_directory(PmbHandle *handle)
{
	PmbMeta meta = pmb_checked_meta(handle);

	for (uint32 group = 0; group < meta.pool_pages; group += PMB_GROUP_PAGES)
	{
		CHECK_FOR_INTERRUPTS();
		for (uint32 n = 0; n < PMB_DIRECTORY_PAGES; n++)
		{
			uint32 page = pmb_directory_page(pmb_meta_layout(&meta), group, n);

			if (page < meta.pool_pages)
				pmb_pool_prefetch(&handle->pool, page, 1);
		}
	}
}

Datum
pmbtree_prewarm(PG_FUNCTION_ARGS)
{
	Relation rel = pmb_open_argument(PG_GETARG_OID(0), AccessShareLock);
	PmbHandle *handle;
	int64 nleaves;

	pmb_require_readable(rel);
	handle = pmb_handle_open(rel);

	pmb_enter(handle);
	request_directory(handle);
	nleaves = read_leaves(handle);
	pmb_leave(handle);

	relation_close(rel, NoLock);
	PG_RETURN_INT64(nleaves);
}
