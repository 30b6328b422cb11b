/*
 * handle.c
 *	  One process's handle on an index, and the life cycle of its tree.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "cache/bundling.h"
#include "cache/load.h"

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
static PmbHandle *first_with_counts;
static uint64 closings;
static uint64 removals_seen;

/* The handle has no relation until pmb_handle_open gives it one. */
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

static void
describe(PmbHandle *handle, Relation rel)
{
	MemoryContext caller;

	handle->relid = InvalidOid;
	if (handle->context == NULL)
		handle->context = AllocSetContextCreate(TopMemoryContext, "pmbtree index", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(handle->context);

	caller = MemoryContextSwitchTo(handle->context);
	handle->desc = pmb_key_describe(rel, &handle->storage);
	MemoryContextSwitchTo(caller);
	handle->relid = RelationGetRelid(rel);
}

/* Loads nothing.  The handle may be used while the relation is open. */
PmbHandle *
pmb_handle_open(Relation rel)
{
	CachedHandle *cached = rel->rd_amcache;
	PmbFileId id = pmb_file_id(rel);
	PmbHandle *handle;

	if (likely(cached != NULL && cached->closings == closings && pmb_same_file(&cached->handle->storage.id, &id)))
	{
		cached->handle->storage.rel = rel;
		return cached->handle;
	}

	pmb_require_preload();
	handle = pmb_handle_for_file(&id, rel->rd_rel->relpersistence);
	handle->storage.rel = rel;
	if (handle->relid != RelationGetRelid(rel))
		describe(handle, rel);
	if (rel->rd_amcache == NULL)
		rel->rd_amcache = MemoryContextAlloc(rel->rd_indexcxt, sizeof(CachedHandle));
	*(CachedHandle *) rel->rd_amcache = (CachedHandle){.handle = handle, .closings = closings};
	return handle;
}

void
pmb_list_counts(PmbHandle *handle)
{
	handle->has_counts = true;
	handle->next_with_counts = first_with_counts;
	first_with_counts = handle;
}

/* It need not enter the trees: at worst a count goes to one that has just replaced another. */
void
pmb_report_counts(void)
{
	for (; first_with_counts != NULL; first_with_counts = first_with_counts->next_with_counts)
	{
		PmbHandle *handle = first_with_counts;

		for (int i = 0; i < lengthof(handle->counts); i++)
		{
			if (handle->counts[i] > 0 && handle->tree->usable == handle->generation)
				pmb_count(handle->tree, PMB_COUNT_LEAF_READS + i, handle->counts[i]);
			handle->counts[i] = 0;
		}
		handle->has_counts = false;
	}
}

static void
close_handles(bool all)
{
	HASH_SEQ_STATUS status;
	PmbHandle *handle;

	hash_seq_init(&status, handles);
	while ((handle = hash_seq_search(&status)) != NULL)
	{
		if (!all && handle->tree != NULL && handle->tree->generation == handle->generation)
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
	close_handles(false);
}

/* For redo, whose handles have no trees to outlive. */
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

/* For the planner, so it loads nothing. */
uint64
pmb_index_pool_bytes(Relation rel)
{
	PmbHandle *handle;
	uint32 npages;

	if (!RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
		return 0;
	handle = pmb_handle_open(rel);
	if (handle->tree != NULL && handle->tree->usable == handle->generation)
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
	if (handle->tree == tree && handle->generation == tree->generation)
		return;
	pmb_pool_unmap_if_replaced(&handle->pool);
	handle->tree = tree;
	handle->generation = tree->generation;
	handle->last_node = NULL;
	handle->detours = 0;
}

/*
 * Find the index's tree, loading it if need be.  One of another build is
 * discarded: files can be replaced without a word to this extension.
 */
static void
find_or_load(PmbHandle *handle)
{
	PmbTree *tree;
	bool loaded_here;

	/* The load may need the memory of the trees that bundles keep. */
	pmb_bundling_finish();

	tree = pmb_registry_visit(&handle->storage);
	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	loaded_here = !tree->loaded;
	if (loaded_here)
	{
		pmb_handle_attach(handle, tree);
		pmb_load(handle);
		pmb_registry_mark_loaded(tree);
	}
	pmb_gate_leave(&tree->load_gate);

	if (!loaded_here && pmb_checked_meta(handle).build_id != tree->log.build_id)
	{
		uint64 generation = tree->generation;

		pmb_visit->tree = NULL;
		pmb_discard_generation(tree, generation);
		return;
	}
	pmb_handle_attach(handle, tree);
}

/* A standby's tree knows neither its free space nor its log's pages. */
static inline bool
outlived_recovery(const PmbTree *tree)
{
	return unlikely(tree->standby) && !RecoveryInProgress();
}

/* Begin a visit to the index's tree.  The caller holds no lock within it. */
void
pmb_enter(PmbHandle *handle)
{
	pmb_visit_begin();
	for (;;)
	{
		PmbTree *tree = handle->tree;

		if (unlikely(tree == NULL || !pmb_visit_tree(tree, handle->generation)))
			find_or_load(handle);
		else if (outlived_recovery(tree))
		{
			pmb_visit->tree = NULL;
			pmb_discard_generation(tree, handle->generation);
		}
		else
			break;
	}
	if (unlikely(handle->tree->last_used != *pmb_tick))
		handle->tree->last_used = *pmb_tick;
}

/* Begin a visit only if that tree is still there.  Does not count as a use. */
bool
pmb_enter_generation(PmbHandle *handle, PmbTree *tree, uint64 generation)
{
	pmb_visit_begin();
	if (!pmb_visit_tree(tree, generation))
	{
		pmb_visit_end();
		return false;
	}
	pmb_handle_attach(handle, tree);
	return true;
}

/* Discard the trees of all the index's files, once this process has logged what it put there. */
void
pmb_discard_index(Oid relid)
{
	pmb_bundling_finish();
	pmb_discard_relation(relid);
}
