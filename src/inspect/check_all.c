/*
 * check_all.c
 *	  pmbtree_check_all: a verdict on each pmbtree index of the database.
 *
 * Each is checked in a subtransaction, which is rolled back even after a success.
 * That releases its locks, so DDL waits only for the index that is being checked,
 * and thousands of partitions do not fill the lock table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "inspect/check.h"
#include "inspect/open.h"
#include "inspect/progress.h"

PG_FUNCTION_INFO_V1(pmbtree_check_all);

#define COLUMNS 5

typedef struct Verdict
{
	const char *status;
	const char *message; /* these two may be NULL */
	const char *detail;
} Verdict;

/* The OIDs of the pmbtree indexes that have files, in order.  Other sessions' temporary ones cannot be read. */
static List *
list_indexes(void)
{
	Oid method = get_am_oid("pmbtree", false);
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, NULL, 0, NULL);
	List *indexes = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (form->relam == method && form->relkind == RELKIND_INDEX && !isOtherTempNamespace(form->relnamespace))
			indexes = lappend_oid(indexes, form->oid);
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	list_sort(indexes, list_oid_cmp);
	return indexes;
}

/* Raises an error for an index that fails. */
static Verdict
check_or_skip(Oid relid, bool heap_all_indexed)
{
	Relation rel = pmb_try_open(relid, AccessShareLock);
	Verdict verdict = {"ok"};

	if (rel == NULL)
		return (Verdict){"skipped", "index was dropped during the check"};

	ereport(NOTICE,
			(errmsg("checking index \"%s\" (%d of %d)", RelationGetRelationName(rel),
					pmb_progress()->indexes_done + 1, pmb_progress()->indexes_total)));
	if (!rel->rd_index->indisvalid)
		verdict = (Verdict){"skipped", "index is not valid"};
	else if (!pmb_is_readable(rel))
		verdict = (Verdict){"skipped", "unlogged index cannot be read during recovery"};
	else
		pmb_check_index(rel, heap_all_indexed);
	relation_close(rel, NoLock);
	return verdict;
}

static Verdict
verdict_of(const ErrorData *error)
{
	bool is_damage = error->sqlerrcode == ERRCODE_INDEX_CORRUPTED;

	return (Verdict){is_damage ? "corrupted" : "failed", error->message, error->detail};
}

/* Only a cancel is passed on.  The verdict is in the current memory context. */
static Verdict
judge(Oid relid, bool heap_all_indexed)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;
	volatile Verdict verdict = {0};

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		verdict = check_or_skip(relid, heap_all_indexed);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return verdict;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return verdict_of(error);
}

static void
add_row(ReturnSetInfo *result, Oid relid, Verdict verdict, TimestampTz start)
{
	Interval duration = {.time = GetCurrentTimestamp() - start};
	bool nulls[COLUMNS] = {false, false, verdict.message == NULL, verdict.detail == NULL, false};
	Datum values[COLUMNS] = {
		ObjectIdGetDatum(relid),
		CStringGetTextDatum(verdict.status),
		verdict.message != NULL ? CStringGetTextDatum(verdict.message) : (Datum) 0,
		verdict.detail != NULL ? CStringGetTextDatum(verdict.detail) : (Datum) 0,
		IntervalPGetDatum(&duration),
	};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static Datum
check_database(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *indexes = list_indexes();
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pmbtree check", ALLOCSET_DEFAULT_SIZES);
	ListCell *lc;

	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts > COLUMNS)
		elog(ERROR, "unexpected result type of pmbtree_check_all");

	pmb_progress()->indexes_total = list_length(indexes);
	foreach(lc, indexes)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		TimestampTz start = GetCurrentTimestamp();

		CHECK_FOR_INTERRUPTS();
		pmb_progress_next_index(lfirst_oid(lc));
		add_row(result, lfirst_oid(lc), judge(lfirst_oid(lc), PG_GETARG_BOOL(0)), start);
		pmb_progress()->indexes_done++;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	return (Datum) 0;
}

Datum
pmbtree_check_all(PG_FUNCTION_ARGS)
{
	return pmb_call_with_progress(check_database, fcinfo);
}
