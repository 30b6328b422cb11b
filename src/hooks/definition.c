/*
 * definition.c
 *	  The check on a new index's definition that core makes only for btree's classes.
 *
 * ambuild would not do, because a partitioned index is never built, and a
 * concurrent build that fails leaves an invalid index behind.
 */
#include "postgres.h"

#include "catalog/pg_index.h"
#include "catalog/pg_opclass.h"
#include "miscadmin.h"

#include "am/identify.h"
#include "hooks/catalog.h"
#include "hooks/hooks.h"
#include "key/collation.h"

static void
check_column(Oid opclass, Oid collation)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass));
	Form_pg_opclass row;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclass);
	row = (Form_pg_opclass) GETSTRUCT(tuple);
	if (pmb_collation_conflicts(row->opcfamily, row->opcintype, collation))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("nondeterministic collations are not supported for operator class \"%s\"",
						NameStr(row->opcname))));
	ReleaseSysCache(tuple);
}

static const oidvector *
key_oids(HeapTuple index_row, AttrNumber column)
{
	bool isnull;

	return (const oidvector *) DatumGetPointer(SysCacheGetAttr(INDEXRELID, index_row, column, &isnull));
}

/* The catalog caches do not show a relation that is being created, but its creator has it open. */
static bool
is_new_pmbtree_index(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	Oid relam = rel->rd_rel->relam;

	RelationClose(rel);
	return OidIsValid(relam) && relam == pmb_am_oid();
}

/* For any relation that the running command has just entered in the catalogs. */
void
pmb_definition_after_create(Oid relid)
{
	HeapTuple row;
	const oidvector *classes;
	const oidvector *collations;

	/* pg_upgrade must carry over whatever the old cluster has. */
	if (IsBinaryUpgrade || !is_new_pmbtree_index(relid))
		return;

	row = pmb_altered_row(IndexRelationId, IndexRelidIndexId, relid);
	classes = key_oids(row, Anum_pg_index_indclass);
	collations = key_oids(row, Anum_pg_index_indcollation);
	for (int i = 0; i < classes->dim1; i++)
		check_column(classes->values[i], collations->values[i]);
	heap_freetuple(row);
}
