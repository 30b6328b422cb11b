/*
 * progress.c
 *	  How far each process has got with its check.
 *
 * Core's progress reports are only for its own commands, so these have an array of their own.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"

#include "base/arena.h"
#include "base/compat.h"
#include "inspect/progress.h"

PG_FUNCTION_INFO_V1(pmbtree_check_progress);

#define COLUMNS 8

static const char *const phase_names[] = {
	[PMB_PHASE_OPENING] = "opening index",
	[PMB_PHASE_STORED] = "checking directory and log",
	[PMB_PHASE_LEAVES] = "checking leaves",
	[PMB_PHASE_ROWS] = "checking rows",
};

/* One for each backend. */
static PmbProgress *slots;

void
pmb_progress_init(void)
{
	slots = pmb_alloc_forever(MaxBackends * sizeof(PmbProgress));
}

/* This process's report. */
volatile PmbProgress *
pmb_progress(void)
{
	Assert(MyProcNumber < MaxBackends);
	return &slots[MyProcNumber];
}

static void
end_report(int code, Datum arg)
{
	pmb_progress()->pid = 0;
}

/* Call an SQL function, and show this process's report for as long as it runs.  It begins as that of one index. */
Datum
pmb_call_with_progress(PGFunction function, FunctionCallInfo fcinfo)
{
	volatile Datum result;

	pmb_require_preload();
	PG_ENSURE_ERROR_CLEANUP(end_report, (Datum) 0);
	{
		*pmb_progress() = (PmbProgress){.pid = MyProcPid, .database = MyDatabaseId, .indexes_total = 1};
		result = function(fcinfo);
	}
	PG_END_ENSURE_ERROR_CLEANUP(end_report, (Datum) 0);
	end_report(0, (Datum) 0);
	return result;
}

void
pmb_progress_next_index(Oid relid)
{
	volatile PmbProgress *progress = pmb_progress();

	progress->phase = PMB_PHASE_OPENING;
	progress->leaves_total = 0;
	progress->leaves_done = 0;
	progress->rows_done = 0;
	progress->relid = relid;
}

static void
add_row(ReturnSetInfo *result, const PmbProgress *progress)
{
	bool nulls[COLUMNS] = {0};
	Datum values[COLUMNS] = {
		Int32GetDatum(progress->pid),
		Int32GetDatum(progress->indexes_total),
		Int32GetDatum(progress->indexes_done),
		ObjectIdGetDatum(progress->relid),
		CStringGetTextDatum(phase_names[progress->phase]),
		Int64GetDatum(progress->leaves_total),
		Int64GetDatum(progress->leaves_done),
		Int64GetDatum(progress->rows_done),
	};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
pmbtree_check_progress(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	pmb_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts > COLUMNS)
		elog(ERROR, "unexpected result type of pmbtree_check_progress");
	for (int i = 0; i < MaxBackends; i++)
	{
		PmbProgress progress = *(volatile PmbProgress *) &slots[i];

		if (progress.pid != 0 && progress.database == MyDatabaseId)
			add_row(result, &progress);
	}
	return (Datum) 0;
}
