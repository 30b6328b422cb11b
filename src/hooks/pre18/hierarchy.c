/*
 * hierarchy.c
 *	  Which partitioned tables have a unique pmbtree index on a partition.
 *
 * Finding out takes a look at every partition, which is too much for each
 * upsert, so the answer is kept until a table of the hierarchy changes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "am/identify.h"
#include "hooks/pre18/hierarchy.h"

typedef struct Hierarchy
{
	Oid root;
	List *tables; /* OIDs, or NIL while they are being listed */
	bool stale;
	bool complete; /* false if the search met an error */
	bool has_unique_index;
} Hierarchy;

/* Lives in CacheMemoryContext. */
static List *hierarchies = NIL;

static void
mark_stale(Datum arg, Oid relid)
{
	ListCell *lc;

	foreach(lc, hierarchies)
	{
		Hierarchy *hierarchy = lfirst(lc);

		if (!hierarchy->stale)
			hierarchy->stale = !OidIsValid(relid) || hierarchy->tables == NIL ||
							   list_member_oid(hierarchy->tables, relid);
	}
}

/* Reads the catalog, since the partition is not locked. */
static bool
table_has_unique_index(Relation catalog, Oid relid)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

		found = index->indisunique && pmb_is_index_oid(index->indexrelid);
	}
	systable_endscan(scan);
	return found;
}

static void
search_hierarchy(Hierarchy *hierarchy)
{
	List *tables = find_all_inheritors(hierarchy->root, NoLock, NULL);
	MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);
	Relation catalog;
	ListCell *lc;

	hierarchy->tables = list_copy(tables);
	MemoryContextSwitchTo(caller);

	catalog = table_open(IndexRelationId, AccessShareLock);
	foreach(lc, tables)
	{
		hierarchy->has_unique_index = table_has_unique_index(catalog, lfirst_oid(lc));
		if (hierarchy->has_unique_index)
			break;
	}
	table_close(catalog, AccessShareLock);
	hierarchy->complete = true;
}

/* Also frees the entries that are of no more use. */
static Hierarchy *
find_hierarchy(Oid root)
{
	ListCell *lc;

	foreach(lc, hierarchies)
	{
		Hierarchy *hierarchy = lfirst(lc);

		if (hierarchy->stale || !hierarchy->complete)
		{
			hierarchies = foreach_delete_current(hierarchies, lc);
			list_free(hierarchy->tables);
			pfree(hierarchy);
		}
		else if (hierarchy->root == root)
			return hierarchy;
	}
	return NULL;
}

bool
pmb_partitions_have_unique_index(Oid relid)
{
	Hierarchy *hierarchy;

	/* CREATE INDEX on a partition does not lock its parent. */
	AcceptInvalidationMessages();

	hierarchy = find_hierarchy(relid);
	if (hierarchy == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);

		hierarchy = palloc0(sizeof(Hierarchy));
		hierarchy->root = relid;
		hierarchies = lappend(hierarchies, hierarchy);
		MemoryContextSwitchTo(caller);
		search_hierarchy(hierarchy);
	}
	return hierarchy->has_unique_index;
}

void
pmb_partitions_init(void)
{
	CacheRegisterRelcacheCallback(mark_stale, (Datum) 0);
}
