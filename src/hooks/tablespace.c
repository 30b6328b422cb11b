/*
 * tablespace.c
 *	  Copying a pool, and carrying it along in SET TABLESPACE.
 *
 * Core copies a fork block by block, and sees one block in the pool's.  It does
 * copy the metapage and the version log.  Those fit any image of the pool that
 * is taken before the next retirement: until then a flush or a load writes only
 * what the live log repairs.  So a copy needs no loaded tree, only the lock
 * that its command holds already, which keeps the worker from retiring.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "am/identify.h"
#include "build/bulk.h"
#include "format/directory.h"
#include "hooks/tablespace.h"

/* Every catalog that has an OID has it first. */
#define OID_COLUMN 1

static object_access_hook_type prev_object_access_hook;

/* By way of private memory, so that no fault of the source can hit XLogInsert. */
static void
copy_pages(PmbPool *from, PmbPool *to)
{
	uint32 total = pmb_pool_file_pages(from->storage);
	char *group = palloc((Size) PMB_GROUP_PAGES * PMB_PAGE_SIZE);

	pmb_bulk_reset(to);
	for (uint32 first = 0; first < total; first += PMB_GROUP_PAGES)
	{
		uint32 npages = Min(total - first, PMB_GROUP_PAGES);

		CHECK_FOR_INTERRUPTS();
		pmb_pool_prefetch(from, first, npages);
		memcpy(group, pmb_pool_page(from, first), (Size) npages * PMB_PAGE_SIZE);
		pmb_bulk_write(to, first, npages, group);
	}
	pfree(group);
}

/*
 * The copy is logged and synced as a build is.  Nothing is verified: a damaged
 * index can be moved, and its next load reports the damage.
 */
void
pmb_clone_pool(const PmbStorage *from, const PmbStorage *to)
{
	PmbPool *pools = palloc0(2 * sizeof(PmbPool));

	pmb_require_preload();
	pools[0].storage = from;
	pools[1].storage = to;
	PG_TRY();
	{
		copy_pages(&pools[0], &pools[1]);
	}
	PG_FINALLY();
	{
		pmb_pool_unmap(&pools[0]);
		pmb_pool_unmap(&pools[1]);
	}
	PG_END_TRY();
	pfree(pools);
}

/* A row as the running command has left it, which the caches do not show yet. */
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

/* The old files stay until the transaction ends, and so does their tree. */
static void
carry_pool_if_moved(Oid relid)
{
	Relation index = RelationIdGetRelation(relid);
	HeapTuple tuple = pmb_altered_row(RelationRelationId, ClassOidIndexId, relid);
	Form_pg_class row = (Form_pg_class) GETSTRUCT(tuple);
	PmbStorage from = {pmb_file_id(index), index->rd_rel->relpersistence, index};
	PmbStorage to = from;

	pmb_locator_spc(to.id.locator) = OidIsValid(row->reltablespace) ? row->reltablespace : MyDatabaseTableSpace;
	pmb_locator_number(to.id.locator) = row->relfilenode;
	if (RELKIND_HAS_STORAGE(row->relkind) && !pmb_same_file(&from.id, &to.id))
		pmb_clone_pool(&from, &to);
	heap_freetuple(tuple);
	RelationClose(index);
}

static void
at_object_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (prev_object_access_hook)
		prev_object_access_hook(access, classid, objectid, subid, arg);

	if (access == OAT_POST_ALTER && classid == RelationRelationId && subid == 0 && pmb_is_index_oid(objectid))
		carry_pool_if_moved(objectid);
}

/* Also without preloading, so that a move is refused and does not lose the pool. */
void
pmb_copy_hooks_init(void)
{
	prev_object_access_hook = object_access_hook;
	object_access_hook = at_object_access;
	if (process_shared_preload_libraries_in_progress)
		pmb_database_hooks_init();
}
