/*
 * check.c
 *	  pmbtree_check, and its comparison of the index with the table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "inspect/check.h"
#include "inspect/open.h"
#include "inspect/progress.h"
#include "read/cursor.h"

PG_FUNCTION_INFO_V1(pmbtree_check);

/* The bits of a Datum beyond a narrow value's own are not defined. */
static bool
same_image(const PmbColumn *column, Datum a, Datum b)
{
	if (column->by_value)
		return (a ^ b) << (64 - 8 * column->len) == 0;
	return datum_image_eq(a, b, false, column->len);
}

/* Every value must be what an index-only scan should return. */
static bool
holds_values(const PmbKeyDesc *desc, const PmbKey *key, const Datum *values, const bool *isnull)
{
	PmbDatums row;

	pmb_key_decode_row(desc, key, &row);
	for (int i = 0; i < desc->natts; i++)
	{
		if (row.isnull[i] != isnull[i] || (!isnull[i] && !same_image(&desc->columns[i], row.values[i], values[i])))
			return false;
	}
	return true;
}

/* An IndexBuildCallback.  It finds the row's entry as a lookup would. */
static void
check_row(Relation rel, ItemPointer pointer, Datum *values, bool *isnull, bool alive, void *arg)
{
	PmbCursor *cursor = arg;
	PmbHandle *handle = cursor->handle;
	PmbLeafCopy *copy = &cursor->copy;
	PmbTid tid = pmb_tid_from_pointer(pointer);
	PmbKeyBuffer key;
	PmbProbeSpace space;
	PmbProbe probe;
	PmbBounds bounds;

	pmb_progress()->rows_done++;
	pmb_key_form(handle->desc, rel, rel, values, isnull, pointer, &key);
	pmb_probe_from_key(handle->desc, &key.key, PMB_AT_TID, tid, &space, &probe);
	bounds = (PmbBounds){{probe, probe}, key.match_len > 0 ? &key : NULL};
	bounds.ends[PMB_LOW].side = PMB_BEFORE;
	bounds.ends[PMB_HIGH].side = PMB_AFTER;

	pmb_enter(handle);
	pmb_cursor_seek(cursor, &bounds, &probe);
	pmb_leave(handle);

	for (const PmbRef *ref = copy->refs; ref < copy->refs + copy->nrefs; ref++)
	{
		PmbKey found;

		if (pmb_ref_tid(copy, ref) != tid)
			continue;
		found = pmb_ref_key(handle->desc, copy, ref);
		if (holds_values(handle->desc, &found, values, isnull))
			return;
	}
	pmb_corrupt(&handle->storage, "Row (%u,%u) of the table has no matching entry.",
				ItemPointerGetBlockNumber(pointer), ItemPointerGetOffsetNumber(pointer));
}

/* Every row that a snapshot sees must have an entry, and not one hinted dead. */
static void
check_heap(PmbHandle *handle, Relation heap)
{
	Relation rel = handle->storage.rel;
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	IndexInfo *info = BuildIndexInfo(rel);
	PmbCursor *cursor = palloc0(sizeof(PmbCursor));

	if (IsolationUsesXactSnapshot() && rel->rd_index->indcheckxmin &&
		!TransactionIdPrecedes(HeapTupleHeaderGetXmin(rel->rd_indextuple->t_data), snapshot->xmin))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("index \"%s\" is too new to be checked with this transaction's snapshot",
						RelationGetRelationName(rel))));

	/* As in a concurrent build, the scan then trusts its snapshot and waits for nobody. */
	info->ii_Concurrent = true;
	info->ii_Unique = false;
	info->ii_ExclusionOps = NULL;
	cursor->handle = handle;
	cursor->skip_hinted = true;
	table_index_build_scan(heap, rel, info, true, false, check_row, cursor,
						   table_beginscan_strat(heap, snapshot, 0, NULL, true, true));

	pfree(cursor);
	UnregisterSnapshot(snapshot);
}

static void
check_parts(Relation rel, Relation heap, bool heap_all_indexed)
{
	PmbHandle *handle = pmb_handle_open(rel);

	pmb_enter(handle);
	pmb_progress()->phase = PMB_PHASE_STORED;
	pmb_check_stored(handle);
	pmb_progress()->phase = PMB_PHASE_LEAVES;
	pmb_check_structure(handle);
	pmb_leave(handle);
	if (!heap_all_indexed)
		return;
	pmb_progress()->phase = PMB_PHASE_ROWS;
	check_heap(handle, heap);
}

/* Check a readable index that is locked, as is its table.  Its functions run as the table's owner, as they do in a build. */
void
pmb_check_index(Relation rel, bool heap_all_indexed)
{
	Relation heap = table_open(rel->rd_index->indrelid, AccessShareLock);
	int guc_level = NewGUCNestLevel();
	int security;
	Oid user;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(heap->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	RestrictSearchPath();

	check_parts(rel, heap, heap_all_indexed);

	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(user, security);
	table_close(heap, NoLock);
}

static Datum
check_argument(PG_FUNCTION_ARGS)
{
	Relation rel;

	pmb_progress_next_index(PG_GETARG_OID(0));
	rel = pmb_open_argument(PG_GETARG_OID(0), AccessShareLock);
	if (pmb_is_readable(rel))
		pmb_check_index(rel, PG_GETARG_BOOL(1));
	else
		ereport(NOTICE,
				(errmsg("skipping unlogged index \"%s\" during recovery", RelationGetRelationName(rel))));
	relation_close(rel, NoLock);
	PG_RETURN_VOID();
}

Datum
pmbtree_check(PG_FUNCTION_ARGS)
{
	return pmb_call_with_progress(check_argument, fcinfo);
}
