/*
 * replident.c
 *	  Refuses a pmbtree index as a replica identity before PostgreSQL 18.
 *
 * Core accepts any unique index there, but a subscriber can look rows up only
 * in a btree, and would fail on the first UPDATE that it is sent.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_index.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "am/identify.h"
#include "hooks/hooks.h"

static object_access_hook_type prev_object_access_hook;

/* The caches do not show the running command's change yet. */
static bool
is_now_replica_identity(Oid indexoid)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool result;

	ScanKeyInit(&key, Anum_pg_index_indexrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(indexoid));
	scan = systable_beginscan(catalog, IndexRelidIndexId, true, SnapshotSelf,
							  1, &key);
	tuple = systable_getnext(scan);
	result = HeapTupleIsValid(tuple) &&
			 ((Form_pg_index) GETSTRUCT(tuple))->indisreplident;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return result;
}

static void
refuse_replica_identity(ObjectAccessType access, Oid classid, Oid objectid,
						int subid, void *arg)
{
	if (prev_object_access_hook)
		prev_object_access_hook(access, classid, objectid, subid, arg);

	if (access == OAT_POST_ALTER && classid == IndexRelationId &&
		pmb_is_index_oid(objectid) && is_now_replica_identity(objectid))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot use pmbtree index \"%s\" as replica identity",
						get_rel_name(objectid)),
				 errdetail("Before PostgreSQL 18, a subscriber can apply changes only through a btree index."),
				 errhint("Use a primary key, a unique btree index, or REPLICA IDENTITY FULL.")));
}

void
pmb_replident_hook_init(void)
{
	if (PMB_CORE_TRANSLATES_STRATEGIES)
		return;
	prev_object_access_hook = object_access_hook;
	object_access_hook = refuse_replica_identity;
}
