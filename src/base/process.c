/*
 * process.c
 *	  Background processes that are started for one task.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/tcopprot.h"

#include "base/process.h"

/* The function finds the task in its bgw_extra.  Returns a palloc'd handle, or NULL if no process is to be had. */
BackgroundWorkerHandle *
pmb_process_start(const char *name, const char *function, const void *task, Size len, bool notify)
{
	BackgroundWorkerHandle *started;
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pmbtree",
		.bgw_notify_pid = notify ? MyProcPid : 0,
	};

	Assert(len <= BGW_EXTRALEN);
	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	strlcpy(worker.bgw_type, name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	memcpy(worker.bgw_extra, task, len);
	return RegisterDynamicBackgroundWorker(&worker, &started) ? started : NULL;
}

/* The first step of each of pmbtree's processes.  They need transactions, but no database. */
void
pmb_process_begin(void)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
}
