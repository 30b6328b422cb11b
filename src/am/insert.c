/*
 * insert.c
 *	  aminsert, and what a duplicate means for a unique index.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "write/insert.h"

typedef struct UniqueCheck
{
	IndexUniqueCheck mode;
	Relation heap;
	ItemPointer own_tid;
	bool found_own;
	bool maybe_duplicate;

	/* The transaction whose end will decide, if one must. */
	TransactionId wait_for;
	uint32 speculative_token;
} UniqueCheck;

static PmbVerdict
judge_duplicate(void *arg, ItemPointer tid)
{
	UniqueCheck *check = arg;
	ItemPointerData own = *check->own_tid; /* a fetch moves it along a HOT chain */
	SnapshotData dirty;
	bool all_dead = false;

	if (check->mode == UNIQUE_CHECK_EXISTING && ItemPointerEquals(tid, &own))
	{
		check->found_own = true;
		return PMB_DUPLICATE_HARMLESS;
	}

	InitDirtySnapshot(dirty);
	if (!table_index_fetch_tuple_check(check->heap, tid, &dirty, &all_dead))
		return all_dead ? PMB_DUPLICATE_DEAD : PMB_DUPLICATE_HARMLESS;

	if (check->mode == UNIQUE_CHECK_PARTIAL)
	{
		check->maybe_duplicate = true;
		return PMB_DUPLICATE_ACCEPT;
	}

	check->wait_for = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
	check->speculative_token = dirty.speculativeToken;
	if (TransactionIdIsValid(check->wait_for))
		return PMB_DUPLICATE_REFUSE;

	/* A concurrent build may be inserting a row that has been deleted since. */
	if (!table_index_fetch_tuple_check(check->heap, &own, SnapshotSelf, NULL))
	{
		check->found_own = true;
		return PMB_DUPLICATE_ACCEPT;
	}
	return PMB_DUPLICATE_REFUSE;
}

static void
report_duplicate(Relation rel, Relation heap, Datum *values, bool *isnull)
{
	char *key = BuildIndexValueDescription(rel, values, isnull);

	ereport(ERROR,
			(errcode(ERRCODE_UNIQUE_VIOLATION),
			 errmsg("duplicate key value violates unique constraint \"%s\"", RelationGetRelationName(rel)),
			 key != NULL ? errdetail("Key %s already exists.", key) : 0,
			 errtableconstraint(heap, RelationGetRelationName(rel))));
}

/* Returns false if a deferred check may yet find a duplicate. */
static bool
insert_unique(PmbHandle *handle, PmbInsertion *insertion, UniqueCheck *check, Datum *values, bool *isnull)
{
	Relation rel = handle->storage.rel;

	insertion->judge = judge_duplicate;
	insertion->arg = check;
	while (!pmb_insert_entry(handle, insertion))
	{
		if (!TransactionIdIsValid(check->wait_for))
		{
			/* If the duplicate is a serialization failure, say that instead. */
			CheckForSerializableConflictIn(rel, NULL, insertion->refused_in);
			report_duplicate(rel, check->heap, values, isnull);
		}
		if (check->speculative_token != 0)
			SpeculativeInsertionWait(check->wait_for, check->speculative_token);
		else
			XactLockTableWait(check->wait_for, rel, check->own_tid, XLTW_InsertIndex);
	}

	if (insertion->check_only && !check->found_own)
		pmb_corrupt(&handle->storage, "The entry of row (%u,%u) is missing, perhaps because an expression is not immutable.",
					ItemPointerGetBlockNumber(check->own_tid), ItemPointerGetOffsetNumber(check->own_tid));
	return !check->maybe_duplicate;
}

bool
pmb_insert(Relation rel, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
		   IndexUniqueCheck mode, bool unchanged, IndexInfo *info)
{
	PmbHandle *handle = pmb_handle_open(rel);
	PmbInsertion insertion;

	insertion.heap = heap;
	insertion.tid = pmb_tid_from_pointer(tid);
	insertion.churning = unchanged;
	insertion.check_only = mode == UNIQUE_CHECK_EXISTING;
	insertion.judge = NULL;
	pmb_key_form(handle->desc, rel, heap, values, isnull, tid, &insertion.key);

	if (mode != UNIQUE_CHECK_NO && pmb_must_be_unique(rel, isnull))
	{
		UniqueCheck check = {.mode = mode, .heap = heap, .own_tid = tid};

		return insert_unique(handle, &insertion, &check, values, isnull);
	}
	if (!insertion.check_only)
		pmb_insert_entry(handle, &insertion);
	return mode != UNIQUE_CHECK_NO;
}
