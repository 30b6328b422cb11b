/*
 * worker.c
 *	  The background worker: it retires versions and tends the loaded trees.
 *
 * A long version takes seconds, so it goes to a retirer, which is a process of its own.
 * Nothing depends on either.  Without them, writers retire versions when a log
 * reaches its cap, and searches rebuild the upper levels.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/crashpoint.h"
#include "base/process.h"
#include "cache/reclaim.h"
#include "cache/temperature.h"
#include "cache/upper.h"
#include "maintain/warm.h"
#include "maintain/worker.h"
#include "retire/pace.h"
#include "retire/preread.h"
#include "retire/retire.h"

#define TICK_MS			PMB_SCALED(1000, 50)
#define RESTART_SECONDS 1

/* How long a tree is left alone after an error in it. */
#define RETRY_MS (60 * 1000)

typedef struct Retirer
{
	PmbTree *tree;
	BackgroundWorkerHandle *process; /* NULL if the slot is free */
} Retirer;

static Retirer retirers[PMB_MAX_RETIRE_WORKERS];

void
pmb_register_worker(void)
{
	BackgroundWorker worker = {
		.bgw_name = "pmbtree worker",
		.bgw_type = "pmbtree worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "pmbtree",
		.bgw_function_name = "pmb_worker_main",
	};

	RegisterBackgroundWorker(&worker);
}

/* Keep out whatever drops, truncates, moves or copies the index's files. */
static bool
try_to_lock(const PmbTreeRef *ref)
{
	Oid database = pmb_locator_db(ref->id.locator);
	LOCKTAG tags[2];

	SET_LOCKTAG_OBJECT(tags[0], InvalidOid, DatabaseRelationId, database, 0);
	SET_LOCKTAG_RELATION(tags[1], database, ref->relid);
	for (int i = 0; i < lengthof(tags); i++)
	{
		if (LockAcquire(&tags[i], RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
			return false;
	}
	return true;
}

/* The work that needs the files.  Returns true if it retired a version, so that there may be another. */
static bool
work_if_unlocked(const PmbTreeRef *ref, bool version_due)
{
	MemoryContext caller = CurrentMemoryContext;
	bool retired = false;

	StartTransactionCommand();
	if (try_to_lock(ref))
	{
		PmbHandle *handle = pmb_handle_for_file(&ref->id, ref->persistence);

		/* A tree is discarded before the lock that dooms its files is released. */
		if (pmb_enter_generation(handle, ref->tree, ref->generation))
		{
			pmb_follow_promotion(handle);
			retired = version_due && pmb_retire_oldest(handle);
			if (pmb_pace_is_due(ref->tree))
				pmb_pace(handle);
			if (pmb_preread_is_due(ref->tree))
				pmb_preread(handle);
			pmb_leave(handle);
		}
	}
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return retired;
}

/* Does a retirer have the tree's version, or will one take it soon?  If no process is to be had, the worker must. */
static bool
leave_to_retirer(const PmbTreeRef *ref)
{
	MemoryContext caller;
	Retirer *vacant = NULL;
	pid_t pid;

	for (Retirer *retirer = retirers; retirer < retirers + PMB_MAX_RETIRE_WORKERS; retirer++)
	{
		if (retirer->process != NULL && GetBackgroundWorkerPid(retirer->process, &pid) == BGWH_STOPPED)
		{
			pfree(retirer->process);
			retirer->process = NULL;
		}
		if (retirer->process != NULL && retirer->tree == ref->tree)
			return true;
		if (retirer->process == NULL && retirer < retirers + pmb_retire_workers)
			vacant = retirer;
	}
	if (ref->tree->log.long_pages == 0 || pmb_retire_workers == 0)
		return false;
	if (vacant == NULL)
		return true;

	caller = MemoryContextSwitchTo(TopMemoryContext);
	*vacant = (Retirer){ref->tree, pmb_process_start("pmbtree retirer", "pmb_retirer_main", ref, sizeof(PmbTreeRef), false)};
	MemoryContextSwitchTo(caller);
	return vacant->process != NULL;
}

/* Nothing tells this extension when redo, or an abort, drops such files.  And a tree that no query asked for was added under no lock. */
static bool
may_be_orphan(const PmbTreeRef *ref)
{
	return ref->persistence == RELPERSISTENCE_TEMP || ref->tree->standby || !OidIsValid(ref->relid);
}

static bool
tend(const PmbTreeRef *ref, TimestampTz now, bool ticked)
{
	PmbTree *tree = ref->tree;
	bool orphan = false;
	bool version_due = false;
	bool advice_due = false;
	bool promoted = false;

	pmb_visit_begin();
	if (pmb_visit_tree(tree, ref->generation))
	{
		if (ticked)
			pmb_temperature_tick(tree);
		if (pmb_upper_lags(tree, true))
			pmb_upper_rebuild(tree);
		pmb_upper_free_old(tree);

		/* A tree that no query uses must follow a promotion too, or it could be neither saved nor put away. */
		promoted = pmb_tree_is_standby(tree) && !RecoveryInProgress();
		orphan = (ticked || promoted) && may_be_orphan(ref) && !pmb_pool_exists(&ref->id);
		if (!orphan && ref->persistence != RELPERSISTENCE_TEMP && OidIsValid(ref->relid) && !RecoveryInProgress())
		{
			version_due = pmb_has_version_due(tree, now);
			advice_due = pmb_preread_is_due(tree) || (ticked && pmb_pace_is_due(tree));
		}
	}
	pmb_visit_end();

	if (orphan)
		pmb_discard_file(&ref->id);
	version_due = version_due && !leave_to_retirer(ref);
	return !orphan && (promoted || version_due || advice_due) && work_if_unlocked(ref, version_due);
}

/* One bad index must not keep the worker from the others. */
static bool
tend_safely(const PmbTreeRef *ref, TimestampTz now, bool ticked)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool busy = false;

	if (!TimestampDifferenceExceeds(ref->tree->failed_at, now, RETRY_MS))
		return false;

	PG_TRY();
	{
		busy = tend(ref, now, ticked);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		if (geterrcode() != ERRCODE_QUERY_CANCELED)
			ref->tree->failed_at = now;
		EmitErrorReport();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		LWLockReleaseAll();
		pmb_visit_end_all();
		MemoryContextSwitchTo(context);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	return busy;
}

/* Returns true if there may be more to do at once. */
static bool
make_round(void)
{
	static TimestampTz last_tick;
	TimestampTz now = GetCurrentTimestamp();
	bool ticked = now < last_tick || TimestampDifferenceExceeds(last_tick, now, TICK_MS);
	bool busy = false;
	PmbTreeRef *refs;
	int n = pmb_registry_list(&refs);

	for (int i = 0; i < n; i++)
		busy |= tend_safely(&refs[i], now, ticked);
	pmb_warm_tend(refs, n, ticked);

	if (ticked)
	{
		last_tick = now;
		(*pmb_tick)++;
		pmb_region_use_huge_pages(0);

		/* The limit may have been lowered. */
		pmb_region_make_room(0);
		pmb_reclaim_idle();
	}
	pmb_handle_close_stale();
	return busy;
}

static void
at_worker_exit(int code, Datum arg)
{
	pmb_set_worker_latch(NULL);
	LWLockReleaseAll();
	pmb_visit_end_all();
}

void
pmb_worker_main(Datum arg)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "pmbtree worker", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pmb_process_begin();
	before_shmem_exit(at_worker_exit, 0);
	pmb_set_worker_latch(MyLatch);
	pmb_warm_begin();

	for (;;)
	{
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (!make_round())
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 Min(TICK_MS, pmb_version_age_ms), pmb_wait_event(PMB_WAIT_WORKER_MAIN));
	}
}

/* Retire the oldest version of one tree. */
void
pmb_retirer_main(Datum arg)
{
	PmbTreeRef ref;

	memcpy(&ref, MyBgworkerEntry->bgw_extra, sizeof(ref));
	pmb_process_begin();
	PMB_CRASH_POINT("large-retirer");
	PG_TRY();
	{
		if (work_if_unlocked(&ref, true))
			pmb_wake_worker();
	}
	PG_CATCH();
	{
		ref.tree->failed_at = GetCurrentTimestamp();
		PG_RE_THROW();
	}
	PG_END_TRY();
}
