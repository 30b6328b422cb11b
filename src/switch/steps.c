/*
 * steps.c
 *	  The transactions of a switch, and the locks and waits between them.
 *
 * Relations are given as lists of OIDs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "switch/steps.h"

/* How long pmb_exclude_writers keeps writers queued.  The most is below the default deadlock_timeout. */
#define FIRST_PATIENCE_MS 10
#define MOST_PATIENCE_MS  640

/*
 * Commit, and begin a transaction that has no snapshot, in the same memory
 * context.  Other concurrent builds need not wait for one that can_be_ignored,
 * which must read no table but its own.
 */
void
pmb_next_step(bool can_be_ignored)
{
	MemoryContext caller = CurrentMemoryContext;

	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();

	if (can_be_ignored)
	{
		Assert(!TransactionIdIsValid(MyProc->xid) && !TransactionIdIsValid(MyProc->xmin));
		LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
		ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags |= PROC_IN_SAFE_IC;
		LWLockRelease(ProcArrayLock);
	}
}

/* Give the step a snapshot.  Call this after its waits, lest another concurrent build wait for it in turn. */
void
pmb_take_snapshot(void)
{
	if (!ActiveSnapshotSet())
		PushActiveSnapshot(GetTransactionSnapshot());
}

/* Keep ShareUpdateExclusiveLock, which the step has, on relations until they are released or there is an error. */
void
pmb_hold_relations(List *relations)
{
	ListCell *lc;

	foreach(lc, relations)
		LockRelationIdForSession(&(LockRelId){.relId = lfirst_oid(lc), .dbId = MyDatabaseId}, ShareUpdateExclusiveLock);
}

void
pmb_release_relations(List *relations)
{
	ListCell *lc;

	foreach(lc, relations)
		UnlockRelationIdForSession(&(LockRelId){.relId = lfirst_oid(lc), .dbId = MyDatabaseId}, ShareUpdateExclusiveLock);
}

/* Show the command in pg_stat_progress_create_index. */
void
pmb_start_progress(Oid table, Oid index, const PmbSwitchRequest *request)
{
	const int columns[] = {PROGRESS_CREATEIDX_COMMAND, PROGRESS_CREATEIDX_INDEX_OID, PROGRESS_CREATEIDX_ACCESS_METHOD_OID};
	const int64 values[] = {
		request->concurrently ? PROGRESS_CREATEIDX_COMMAND_REINDEX_CONCURRENTLY : PROGRESS_CREATEIDX_COMMAND_REINDEX,
		index, request->method};

	pgstat_progress_start_command(PROGRESS_COMMAND_CREATE_INDEX, table);
	pgstat_progress_update_multi_param(lengthof(columns), columns, values);
}

/* Wait out the transactions whose locks on the tables conflict with the mode, and report that as the phase. */
void
pmb_wait_for_lockers(List *tables, LOCKMODE mode, int phase)
{
	List *tags = NIL;
	ListCell *lc;

	foreach(lc, tables)
	{
		LOCKTAG *tag = palloc(sizeof(LOCKTAG));

		SET_LOCKTAG_RELATION(*tag, MyDatabaseId, lfirst_oid(lc));
		tags = lappend(tags, tag);
	}
	pgstat_progress_update_param(PROGRESS_CREATEIDX_PHASE, phase);
	WaitForLockersMultiple(tags, mode, true);
	list_free_deep(tags);
}

static void
share_lock_within(List *tables, int milliseconds)
{
	int nest_level = NewGUCNestLevel();
	ListCell *lc;

	set_config_option("lock_timeout", psprintf("%d", milliseconds), PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	foreach(lc, tables)
		LockRelationOid(lfirst_oid(lc), ShareLock);
	AtEOXact_GUC(true, nest_level);

	/* The time may have run out just as a lock was granted. */
	CHECK_FOR_INTERRUPTS();
}

static bool
try_share_lock(List *tables, int milliseconds)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool locked = false;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		share_lock_within(tables, milliseconds);
		ReleaseCurrentSubTransaction();
		locked = true;
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
			ReThrowError(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	return locked;
}

/* Take ShareLock on the tables, but never keep writers queued behind a long transaction. */
void
pmb_exclude_writers(List *tables)
{
	for (int patience = FIRST_PATIENCE_MS;; patience = Min(2 * patience, MOST_PATIENCE_MS))
	{
		InvalidateCatalogSnapshot();
		pmb_wait_for_lockers(tables, ShareLock, PROGRESS_CREATEIDX_PHASE_WAIT_3);
		if (try_share_lock(tables, patience))
			return;
	}
}
