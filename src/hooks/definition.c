/*
 * definition.c
 *	  The checks on a new index's operator classes that core makes, or needs, for no method but btree.
 *
 * ambuild would not do, because a partitioned index is never built, and a
 * concurrent build that fails leaves an invalid index behind.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "catalog/pg_opclass.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "hooks/catalog.h"
#include "hooks/hooks.h"
#include "key/collation.h"

static void
check_collation(Oid opclass, Oid collation)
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

/*
 * For a column of a unique index.  Until a type's own class is mirrored, core
 * defaults to that of any type to which it is binary coercible.  A citext column
 * would then be unique only as text is, and a restored key might not be.
 */
void
pmb_definition_check_equality(Oid type, Oid opclass)
{
	Oid own = GetDefaultOpClass(type, BTREE_AM_OID);

	if (OidIsValid(own) && get_opclass_input_type(own) != get_opclass_input_type(opclass) &&
		opclass == GetDefaultOpClass(type, pmb_am_oid()))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("pmbtree lacks the default operator class of data type %s", format_type_be(type)),
				 errdetail("The index would judge uniqueness as for type %s.",
						   format_type_be(get_opclass_input_type(opclass))),
				 errhint("Have a superuser call pmbtree_mirror_opclasses(), and then create the index.")));
}

static const oidvector *
key_oids(HeapTuple index_row, AttrNumber column)
{
	bool isnull;

	return (const oidvector *) DatumGetPointer(SysCacheGetAttr(INDEXRELID, index_row, column, &isnull));
}

static void
check_columns(Relation index)
{
	HeapTuple row = pmb_altered_row(IndexRelationId, IndexRelidIndexId, RelationGetRelid(index));
	const oidvector *classes = key_oids(row, Anum_pg_index_indclass);
	const oidvector *collations = key_oids(row, Anum_pg_index_indcollation);

	for (int i = 0; i < classes->dim1; i++)
	{
		check_collation(classes->values[i], collations->values[i]);
		if (((Form_pg_index) GETSTRUCT(row))->indisunique)
			pmb_definition_check_equality(TupleDescAttr(RelationGetDescr(index), i)->atttypid, classes->values[i]);
	}
	heap_freetuple(row);
}

/* For any relation that the running command has just entered in the catalogs. */
void
pmb_definition_after_create(Oid relid)
{
	/* The catalog caches do not show it yet, but its creator has it open. */
	Relation rel = RelationIdGetRelation(relid);

	/* pg_upgrade must carry over whatever the old cluster has. */
	if (!IsBinaryUpgrade && OidIsValid(rel->rd_rel->relam) && rel->rd_rel->relam == pmb_am_oid())
		check_columns(rel);
	RelationClose(rel);
}
