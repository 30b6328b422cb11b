/*
 * build.c
 *	  ambuild: scan the table, sort, and write a fresh pool.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "build/build.h"
#include "build/bulk.h"
#include "build/workers.h"
#include "write/bundling.h"

#define ROWS_PER_PROGRESS_REPORT 1024

char *
pmb_build_phase_name(int64 phase)
{
	switch (phase)
	{
		case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
			return "initializing";
		case PMB_PHASE_SCAN:
			return "scanning table";
		case PMB_PHASE_SORT:
			return "sorting live tuples";
		case PMB_PHASE_LOAD:
			return "loading tuples in tree";
		default:
			return NULL;
	}
}

static void
report_if_forbidden(const PmbSpool *spool, const PmbKey *duplicate)
{
	Relation rel = spool->rel;
	PmbDatums datums;
	char *key;

	pmb_key_decode_row(spool->desc, duplicate, &datums);
	if (!pmb_must_be_unique(rel, datums.isnull))
		return;
	key = BuildIndexValueDescription(rel, datums.values, datums.isnull);
	ereport(ERROR,
			(errcode(ERRCODE_UNIQUE_VIOLATION),
			 errmsg("could not create unique index \"%s\"", RelationGetRelationName(rel)),
			 key != NULL ? errdetail("Key %s is duplicated.", key) : errdetail("Duplicate keys exist."),
			 errtableconstraint(spool->heap, RelationGetRelationName(rel))));
}

/* Compare a live row with the last one, and remember it. */
static void
check_unique(const PmbSpool *spool, const PmbEntry *entry, PmbKeyBuffer *last)
{
	if (last->key.data != NULL && last->fingerprint == entry->fingerprint &&
		pmb_compare_keys(spool->desc, &last->key, &entry->key) == 0)
		report_if_forbidden(spool, &last->key);

	last->key = entry->key;
	last->key.data = memcpy(last->data, entry->key.data, entry->key.len);
	last->fingerprint = entry->fingerprint;
}

static void
load(PmbBulk *bulk, PmbSpool *spool, PmbBuildTeam *parallel, bool unique)
{
	PmbKeyBuffer last = {0};
	PmbEntry entry;
	bool alive;
	int64 done = 0;

	while (parallel != NULL ? pmb_team_next(parallel, &entry, &alive) : pmb_spool_next(spool, &entry, &alive))
	{
		if (unique && alive)
			check_unique(spool, &entry, &last);
		pmb_bulk_add(bulk, &entry);
		if (++done % ROWS_PER_PROGRESS_REPORT == 0)
			pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, done);
	}
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, done);
}

static void
scan_and_load(PmbHandle *handle, Relation heap, IndexInfo *info, IndexBuildResult *result)
{
	PmbBuildTeam *parallel = pmb_team_begin(handle, heap, info);
	PmbSpool *spool;
	PmbBulk *bulk;

	if (parallel != NULL)
		spool = pmb_team_scan(parallel, info, result);
	else
	{
		spool = pmb_spool_begin(handle, heap, maintenance_work_mem);
		result->heap_tuples = pmb_spool_table(spool, info, NULL);
		result->index_tuples = spool->nrows;
	}

	pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_TOTAL, 0);
	pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_DONE, 0);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, (int64) result->index_tuples);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PMB_PHASE_LOAD);
	bulk = pmb_bulk_begin(handle);
	load(bulk, spool, parallel, info->ii_Unique);

	pmb_spool_end(spool);
	if (parallel != NULL)
		pmb_team_end(parallel);
	pmb_bulk_finish(bulk);
}

IndexBuildResult *
pmb_build(Relation heap, Relation rel, IndexInfo *info)
{
	IndexBuildResult *result = palloc0(sizeof(IndexBuildResult));
	PmbHandle *handle = pmb_handle_open_to_build(rel);
	MemoryContext context;
	MemoryContext caller;

	/* The trees of the index's earlier files, and of these if TRUNCATE kept them. */
	pmb_bundling_before_build(handle);
	pmb_discard_relation(RelationGetRelid(rel));
	pmb_discard_file(&handle->storage.id);

	/* pg_upgrade is about to bring the old files, and must find no pool in the way. */
	if (IsBinaryUpgrade)
	{
		PmbMeta meta = pmb_meta_new(handle->desc, PMB_NOT_BUILT);

		pmb_fork_create(&handle->storage, &meta);
		return result;
	}

	context = AllocSetContextCreate(CurrentMemoryContext, "pmbtree build", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	scan_and_load(handle, heap, info, result);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	pmb_load_if_large(handle);
	return result;
}

void
pmb_build_empty(Relation rel)
{
	pmb_fork_create_init(rel, pmb_handle_open_to_build(rel)->desc);
}
