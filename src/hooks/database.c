/*
 * database.c
 *	  Pools and trees of a database that is created, moved or dropped.
 *
 * These commands run in another database, whose catalogs say nothing of this
 * one's indexes.  So pools are found by the names of their files.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_tablespace.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/syscache.h"

#include "build/clone.h"
#include "cache/handle.h"
#include "hooks/catalog.h"
#include "hooks/hooks.h"
#include "redo/database.h"

typedef struct Database
{
	Oid oid;
	Oid tablespace; /* its default */
} Database;

/* The database that this transaction is dropping, if it has pools. */
static Oid dropping;

static Database
database_of(Oid oid)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(oid));
	Database database = {.oid = oid};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", oid);
	database.tablespace = ((Form_pg_database) GETSTRUCT(tuple))->dattablespace;
	ReleaseSysCache(tuple);
	return database;
}

/* The OIDs of the tablespaces in which a database has a directory. */
static List *
tablespaces_of(Oid database)
{
	Relation catalog = table_open(TableSpaceRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *tablespaces = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Oid oid = ((Form_pg_tablespace) GETSTRUCT(tuple))->oid;

		if (oid != GLOBALTABLESPACE_OID && access(GetDatabasePath(database, oid), F_OK) == 0)
			tablespaces = lappend_oid(tablespaces, oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tablespaces;
}

static List *
add_pools_in(List *pools, Oid database, Oid tablespace)
{
	char *path = GetDatabasePath(database, tablespace);
	DIR *directory = AllocateDir(path);
	struct dirent *entry;

	while ((entry = ReadDir(directory, path)) != NULL)
	{
		char *suffix;
		Oid number = (Oid) strtoul(entry->d_name, &suffix, 10);
		PmbFileId *id;

		if (strcmp(suffix, "_fsm.1") != 0)
			continue;
		id = palloc(sizeof(PmbFileId));
		*id = (PmbFileId){{tablespace, database, number}, INVALID_PROC_NUMBER};
		pools = lappend(pools, id);
	}
	FreeDir(directory);
	pfree(path);
	return pools;
}

/*
 * A PmbFileId for each pool that is not temporary.  The free space map of a
 * table of several terabytes looks the same, and is listed too.
 */
static List *
pools_of(Oid database)
{
	List *tablespaces = tablespaces_of(database);
	List *pools = NIL;
	ListCell *lc;

	foreach(lc, tablespaces)
		pools = add_pools_in(pools, database, lfirst_oid(lc));
	return pools;
}

/*
 * There is nothing to do where core copied no relation, since the source is
 * what a crash left behind, or where it copied the segments as well.
 */
static void
copy_pool_if_missing(const PmbFileId *id, const Database *template, const Database *database)
{
	PmbStorage from = {.id = *id};
	PmbStorage to = from;

	pmb_locator_db(to.id.locator) = database->oid;
	if (pmb_locator_spc(id->locator) == template->tablespace)
		pmb_locator_spc(to.id.locator) = database->tablespace;
	if (!pmb_has_fork(&to.id, MAIN_FORKNUM) || pmb_pool_exists(&to.id))
		return;

	from.persistence = pmb_has_fork(id, INIT_FORKNUM) ? RELPERSISTENCE_UNLOGGED : RELPERSISTENCE_PERMANENT;
	to.persistence = from.persistence;
	pmb_clone_pool(&from, &to);
}

/* Core cleans up after its own part of CREATE DATABASE, but not after ours. */
static void
remove_database_files(int code, Datum arg)
{
	Oid database = DatumGetObjectId(arg);
	List *tablespaces = tablespaces_of(database);
	ListCell *lc;

	foreach(lc, tablespaces)
	{
		PmbWalDatabaseDirectory directory = {database, lfirst_oid(lc)};

		pmb_remove_database_directory(&directory);
		pmb_wal_insert(PMB_WAL_REMOVE_DIRECTORY, &directory, sizeof(directory));
	}
}

static const char *
template_name(const CreatedbStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, lc);

		if (strcmp(option->defname, "template") == 0 && option->arg != NULL)
			return defGetString(option);
	}
	return "template1";
}

/* Core's lock on the template lasts until commit, and keeps everyone out of it. */
static void
copy_template_pools(const CreatedbStmt *statement, Oid oid)
{
	Database template = database_of(get_database_oid(template_name(statement), false));
	Database database = database_of(oid);
	List *pools = pools_of(template.oid);
	ListCell *lc;

	foreach(lc, pools)
		copy_pool_if_missing(lfirst(lc), &template, &database);
}

/* Give a database that core has just copied its template's pools. */
void
pmb_database_after_create(const CreatedbStmt *statement)
{
	Oid oid;

	CommandCounterIncrement();
	oid = get_database_oid(statement->dbname, false);

	PG_ENSURE_ERROR_CLEANUP(remove_database_files, ObjectIdGetDatum(oid));
	{
		copy_template_pools(statement, oid);
	}
	PG_END_ENSURE_ERROR_CLEANUP(remove_database_files, ObjectIdGetDatum(oid));
}

static bool
is_being_moved(Oid database)
{
	HeapTuple tuple = pmb_altered_row(DatabaseRelationId, DatabaseOidIndexId, database);

	return ((Form_pg_database) GETSTRUCT(tuple))->dattablespace != database_of(database).tablespace;
}

/*
 * Core moves whole directories, pools and all.  But a tree that lingered would
 * pass for that of a later copy with the same path, which has its build id too.
 * A database without pools is left alone, so that its WAL never needs pmbtree.
 */
void
pmb_database_after_alter(Oid database)
{
	if (is_being_moved(database) && pools_of(database) != NIL)
		pmb_forget_database(database);
}

/* A drop is announced while sessions can still load trees, so these go at its end. */
void
pmb_database_before_drop(Oid database)
{
	if (pools_of(database) != NIL)
		dropping = database;
}

void
pmb_database_before_commit(void)
{
	Oid database = dropping;

	dropping = InvalidOid;
	if (OidIsValid(database))
		pmb_forget_database(database);
}

/*
 * A drop that fails after its first write may have thrown the log's buffers
 * away, and the worker must not retire from what is left.
 */
void
pmb_database_at_abort(void)
{
	Oid database = dropping;

	dropping = InvalidOid;
	if (OidIsValid(database) && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		pmb_discard_database(database);
}
