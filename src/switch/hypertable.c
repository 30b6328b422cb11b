/*
 * hypertable.c
 *	  Recognizing TimescaleDB's hypertables.
 *
 * A hypertable is an empty table from which its chunks inherit.  Core's catalogs
 * do not tie a chunk's index to the hypertable's, as they do a partition's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "switch/hypertable.h"

static Oid
named_table(Relation catalog, HeapTuple row)
{
	TupleDesc desc = RelationGetDescr(catalog);
	char *schema = SPI_getvalue(row, desc, SPI_fnumber(desc, "schema_name"));
	char *name = SPI_getvalue(row, desc, SPI_fnumber(desc, "table_name"));

	if (schema == NULL || name == NULL)
		return InvalidOid;
	return get_relname_relid(name, get_namespace_oid(schema, true));
}

/* A table of that name that an ordinary user owns must not decide what others may do. */
static Oid
find_catalog(void)
{
	Oid relid = get_relname_relid("hypertable", get_namespace_oid("_timescaledb_catalog", true));
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class row;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	row = (Form_pg_class) GETSTRUCT(tuple);
	if (row->relkind != RELKIND_RELATION || !superuser_arg(row->relowner))
		relid = InvalidOid;
	ReleaseSysCache(tuple);
	return relid;
}

/* The OIDs of the database's hypertables. */
List *
pmb_hypertables(void)
{
	Oid relid = find_catalog();
	List *tables = NIL;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple row;

	if (!OidIsValid(relid))
		return NIL;
	catalog = table_open(relid, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(row = systable_getnext(scan)))
		tables = lappend_oid(tables, named_table(catalog, row));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}
