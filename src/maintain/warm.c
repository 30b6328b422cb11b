/*
 * warm.c
 *	  Having trees loaded before a query asks for them, by one loader at a time.
 *
 * A server warms the trees that were saved when it stopped.  After a crash, and on a
 * standby, it loads those of all large indexes, which it finds by their files, since it has no catalogs.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "catalog/pg_tablespace_d.h"
#include "common/relpath.h"
#include "common/string.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "cache/load.h"
#include "cache/saved.h"
#include "maintain/warm.h"

static BackgroundWorkerHandle *loader;
static PmbTree *loading;

/* A table of several terabytes has a file of that name too. */
static bool
is_large_pool(const PmbFileId *id)
{
	int fd = OpenTransientFile(pmb_segment_path(id, 0), O_RDONLY | PG_BINARY);
	uint32 magic = 0;
	bool is_large;

	if (fd < 0)
		return false;
	is_large = lseek(fd, 0, SEEK_END) >= (off_t) PMB_SLOW_POOL * PMB_PAGE_SIZE && pread(fd, &magic, sizeof(magic), 0) > 0;
	CloseTransientFile(fd);
	return is_large && magic == PMB_LABEL_MAGIC && !pmb_has_fork(id, INIT_FORKNUM);
}

/* The numbers with which the names in a directory begin, among those that end in a suffix. */
static List *
numbers_in(const char *path, const char *suffix)
{
	DIR *directory = AllocateDir(path);
	const struct dirent *entry;
	List *numbers = NIL;

	while ((entry = ReadDirExtended(directory, path, DEBUG1)) != NULL)
	{
		if (atooid(entry->d_name) != InvalidOid && pg_str_endswith(entry->d_name, suffix))
			numbers = lappend_oid(numbers, atooid(entry->d_name));
	}
	FreeDir(directory);
	return numbers;
}

static void
want_large_pools(Oid tablespace, const char *path)
{
	ListCell *database;
	ListCell *file;

	foreach(database, numbers_in(path, ""))
	{
		foreach(file, numbers_in(GetDatabasePath(lfirst_oid(database), tablespace), "_fsm.1"))
		{
			PmbFileId id = {{tablespace, lfirst_oid(database), lfirst_oid(file)}, INVALID_PROC_NUMBER};

			if (is_large_pool(&id))
				pmb_registry_want(&id, false);
		}
	}
}

/* Have the tree of each large index loaded.  The caller is in recovery, or is the postmaster, so no build is under way. */
void
pmb_warm_all(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pmbtree warming", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *lc;

	want_large_pools(DEFAULTTABLESPACE_OID, "base");
	foreach(lc, numbers_in("pg_tblspc", ""))
		want_large_pools(lfirst_oid(lc), psprintf("pg_tblspc/%u/%s", lfirst_oid(lc), TABLESPACE_VERSION_DIRECTORY));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* For the worker, when it starts. */
void
pmb_warm_begin(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pmbtree warming", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	PmbTreeRef *refs;
	ListCell *lc;

	if (RecoveryInProgress())
		pmb_warm_all();

	/* What a primary has saved is of no use in recovery, and may be of an unlogged index. */
	if (!RecoveryInProgress() || !XLogRecPtrIsInvalid(pmb_standby_saved_at()))
	{
		foreach(lc, pmb_node_files_saved())
			pmb_registry_want(lfirst(lc), true);
	}

	/* Queries or redo may have restored some already. */
	for (int i = pmb_registry_list(&refs); i-- > 0;)
	{
		if (refs[i].tree->file.lists.epoch > 0)
			pmb_registry_want(&refs[i].id, true);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
start_loader(const PmbTreeRef *ref)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	loader = pmb_loader_start(ref->tree, ref->generation, false);
	MemoryContextSwitchTo(caller);
	if (loader == NULL)
		return;
	loading = ref->tree;
	loading->registration.wanted = false;
}

/* For each round of the worker: start the next loader, and remove what failed loads have left. */
void
pmb_warm_tend(const PmbTreeRef *refs, int n, bool ticked)
{
	pid_t pid;

	if (loader != NULL && GetBackgroundWorkerPid(loader, &pid) == BGWH_STOPPED)
	{
		pfree(loader);
		loader = NULL;
		loading = NULL;
	}
	for (const PmbTreeRef *ref = refs; ref < refs + n; ref++)
	{
		const PmbRegistration *registration = &ref->tree->registration;

		/* A primary's first second is left to the queries that have been waiting for it. */
		if (registration->wanted && loader == NULL && (*pmb_tick > 1 || RecoveryInProgress()))
			start_loader(ref);
		else if (ticked && !registration->wanted && (!registration->loaded || registration->discarded) && ref->tree != loading)
			pmb_registry_put_away(ref->tree, pmb_tree_save);
	}
}
