/*
 * catalog.c
 *	  Reading the catalogs from inside a command that is changing them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "hooks/catalog.h"

/* Every catalog that has an OID has it first, and so has pg_index. */
#define OID_COLUMN 1

/* A palloc'd row as the running command has left it, which the caches do not show yet. */
HeapTuple
pmb_altered_row(Oid catalog, Oid oid_index, Oid object)
{
	Relation rel = table_open(catalog, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, OID_COLUMN, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(rel, oid_index, true, SnapshotSelf, 1, &key);
	tuple = heap_copytuple(systable_getnext(scan));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find object %u in catalog %u", object, catalog);
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return tuple;
}
