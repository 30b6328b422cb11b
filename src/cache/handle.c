/*
 * handle.c
 *	  The handles that one process has on indexes.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "cache/handle.h"

/* How long the planner may go by a size that it has taken from the files. */
#define REMEASURE_MS 1000

/* What rd_amcache holds.  It spares each use a hash lookup. */
typedef struct CachedHandle
{
	PmbHandle *handle;
	uint64 closings;
	uint32 file_pages; /* for the planner, while the tree is not at hand */
	TimestampTz measured_at;
} CachedHandle;

static HTAB *handles;
static uint64 closings;
static uint64 removals_seen;

/* The handle for a file, for redo and the worker.  It has no relation until pmb_handle_open gives it one. */
PmbHandle *
pmb_handle_for_file(const PmbFileId *id, char persistence)
{
	PmbHandle *handle;
	bool found;

	if (handles == NULL)
	{
		HASHCTL control = {.keysize = sizeof(PmbFileId), .entrysize = sizeof(PmbHandle)};

		handles = hash_create("pmbtree handles", 16, &control, HASH_ELEM | HASH_BLOBS);
	}
	handle = hash_search(handles, id, HASH_ENTER, &found);
	if (!found)
		*handle = (PmbHandle){.storage.id = *id, .pool.storage = &handle->storage};
	handle->storage.persistence = persistence;
	return handle;
}

/* The catalogs decide the format of a new build's keys, and the metapage that of an old one's. */
static pg_noinline void
describe(PmbHandle *handle, Relation rel, bool is_built)
{
	MemoryContext caller;
	PmbKeyDesc *desc;

	handle->relid = InvalidOid;
	if (handle->context == NULL)
		handle->context = AllocSetContextCreate(TopMemoryContext, "pmbtree index", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(handle->context);

	caller = MemoryContextSwitchTo(handle->context);
	desc = pmb_key_describe(rel, &handle->storage);
	MemoryContextSwitchTo(caller);
	if (is_built)
	{
		PmbMeta meta = pmb_meta_read(&handle->storage);
		PmbKeyFormat format = pmb_meta_keys(&meta, desc);

		pmb_key_adopt(desc, &format);
	}
	handle->desc = desc;
	handle->relid = RelationGetRelid(rel);
}

/* An index's handle, which may not describe its keys yet. */
static inline PmbHandle *
handle_of(Relation rel)
{
	CachedHandle *cached = rel->rd_amcache;
	PmbFileId id = pmb_file_id(rel);

	if (unlikely(cached == NULL || cached->closings != closings || !pmb_same_file(&cached->handle->storage.id, &id)))
	{
		PmbHandle *handle;

		pmb_require_preload();
		handle = pmb_handle_for_file(&id, rel->rd_rel->relpersistence);
		if (cached == NULL)
			cached = rel->rd_amcache = MemoryContextAlloc(rel->rd_indexcxt, sizeof(CachedHandle));
		*cached = (CachedHandle){.handle = handle, .closings = closings};
	}
	cached->handle->storage.rel = rel;
	return cached->handle;
}

/* The handle for an index, to be used while the relation is open.  No tree is loaded. */
PmbHandle *
pmb_handle_open(Relation rel)
{
	PmbHandle *handle = handle_of(rel);

	if (unlikely(handle->relid != RelationGetRelid(rel)))
		describe(handle, rel, true);
	return handle;
}

/* pmb_handle_open, for an index whose files may be empty. */
PmbHandle *
pmb_handle_open_to_build(Relation rel)
{
	PmbHandle *handle = handle_of(rel);

	if (handle->relid != RelationGetRelid(rel))
		describe(handle, rel, false);
	return handle;
}

static void
close_handles(bool all)
{
	HASH_SEQ_STATUS status;
	PmbHandle *handle;

	hash_seq_init(&status, handles);
	while ((handle = hash_seq_search(&status)) != NULL)
	{
		if (!all && handle->tree != NULL && handle->tree->registration.generation == handle->generation)
			continue;
		closings++;
		pmb_pool_unmap(&handle->pool);
		if (handle->context != NULL)
			MemoryContextDelete(handle->context);
		hash_search(handles, &handle->storage.id, HASH_REMOVE, NULL);
	}
}

/* Close the handles whose trees are gone.  None may be in use. */
void
pmb_handle_close_stale(void)
{
	uint64 removals;

	pmb_report_counts();
	if (handles == NULL || (removals = pmb_registry_removals()) == removals_seen)
		return;
	removals_seen = removals;
	pmb_node_file_close_stale();
	close_handles(false);
}

/* Close all handles if there are more than so many.  For redo, whose handles have no trees to outlive. */
void
pmb_handle_close_all(int keep_up_to)
{
	if (handles != NULL && hash_get_num_entries(handles) > keep_up_to)
		close_handles(true);
}

/* Every plan asks about all of a table's indexes, and a stat costs more than a lookup. */
static uint32
recent_file_pages(Relation rel, const PmbHandle *handle)
{
	CachedHandle *cached = rel->rd_amcache;
	TimestampTz now = GetCurrentTimestamp();

	if (now < cached->measured_at || TimestampDifferenceExceeds(cached->measured_at, now, REMEASURE_MS))
	{
		cached->file_pages = pmb_pool_file_pages(&handle->storage);
		cached->measured_at = now;
	}
	return cached->file_pages;
}

/* The size of an index's pool, for the planner.  No tree is loaded. */
uint64
pmb_index_pool_bytes(Relation rel)
{
	PmbHandle *handle;
	uint32 npages;

	if (!RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
		return 0;
	handle = handle_of(rel);
	if (handle->tree != NULL && handle->tree->registration.usable == handle->generation)
		npages = handle->tree->space.npages;
	else
		npages = recent_file_pages(rel, handle);

	/* The least pool is mostly empty, and must not make a small index look dear. */
	return npages <= 2 * PMB_DIRECTORY_PAGES ? 2 * BLCKSZ : (uint64) npages * PMB_PAGE_SIZE;
}

/* Make the handle follow a tree that this process has announced. */
void
pmb_handle_attach(PmbHandle *handle, PmbTree *tree)
{
	if (handle->tree == tree && handle->generation == tree->registration.generation)
		return;
	pmb_report_counts();
	pmb_pool_unmap_if_replaced(&handle->pool);
	handle->tree = tree;
	handle->generation = tree->registration.generation;
	handle->is_checked = false;
	handle->last_node = NULL;
	handle->detours = 0;
}
