/*
 * module.c
 *	  Loading the library.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "base/findings.h"
#include "base/numa.h"
#include "cache/reclaim.h"
#include "cache/saved.h"
#include "cache/stub.h"
#include "hooks/hooks.h"
#include "inspect/progress.h"
#include "maintain/warm.h"
#include "maintain/worker.h"
#include "read/interlock.h"
#include "redo/redo.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); /* NOLINT: the name is core's */

static shmem_startup_hook_type next_startup;

static void
start_shared_memory(void)
{
	if (next_startup != NULL)
		next_startup();
	pmb_locks_init();
	pmb_region_init(pmb_reclaim);
	pmb_registry_init();
	pmb_stubs_init();
	pmb_interlock_init();
	pmb_findings_init();
	pmb_progress_init();
	if (!pmb_restart_init())
		pmb_warm_all();
}

/* Without preloading, indexes can still be dropped.  Any use of one is an error. */
void
_PG_init(void) /* NOLINT: the name is core's */
{
	pmb_hooks_init();
	if (!process_shared_preload_libraries_in_progress)
		return;

	pmb_settings_init();
	pmb_numa_init();
	pmb_vector_init();
	pmb_leaf_format_init();
	pmb_register_rmgr();
	pmb_register_worker();

	next_startup = shmem_startup_hook;
	shmem_startup_hook = start_shared_memory;
}
