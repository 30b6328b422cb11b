/*
 * rows.c
 *	  An index's catalog rows, where core has no function to read or set them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "switch/rows.h"

/*
 * pg_index's indexprs or indpred as it was written, or NULL.  The relation
 * cache would simplify it, and in doing so run its functions as the caller.
 */
Node *
pmb_stored_expression(Relation index, AttrNumber column)
{
	bool is_null;
	Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &is_null);

	return is_null ? NULL : stringToNode(TextDatumGetCString(stored));
}

/* Whether the index has neither expressions nor a predicate. */
bool
pmb_has_only_columns(Relation index)
{
	return heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) &&
		   heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);
}

/* Whether the index is that of a PRIMARY KEY or UNIQUE constraint. */
bool
pmb_backs_key(Relation index)
{
	return index->rd_index->indisunique && OidIsValid(get_index_constraint(RelationGetRelid(index)));
}

static List *
append_row_version(List *stamp, HeapTuple row)
{
	if (!HeapTupleIsValid(row))
		return stamp;
	stamp = lappend_oid(stamp, HeapTupleHeaderGetRawXmin(row->t_data));
	ReleaseSysCache(row);
	return stamp;
}

/* A list that is no longer equal() once the index has been altered or dropped. */
List *
pmb_definition_stamp(Oid index)
{
	Datum key = ObjectIdGetDatum(index);
	List *stamp = list_make1_oid(get_index_constraint(index));

	stamp = append_row_version(stamp, SearchSysCache1(RELOID, key));
	stamp = append_row_version(stamp, SearchSysCache1(INDEXRELID, key));
	for (AttrNumber column = 1; SearchSysCacheExists2(ATTNUM, key, Int16GetDatum(column)); column++)
		stamp = append_row_version(stamp, SearchSysCache2(ATTNUM, key, Int16GetDatum(column)));
	return stamp;
}

/* Set one of pg_index's booleans.  The caller sees to it that the table's cache entry is invalidated. */
void
pmb_set_index_flag(Oid index, AttrNumber column, bool value)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
	int number = column;
	Datum datum = BoolGetDatum(value);
	bool is_null = false;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for index %u", index);
	row = heap_modify_tuple_by_cols(row, RelationGetDescr(catalog), 1, &number, &datum, &is_null);
	CatalogTupleUpdate(catalog, &row->t_self, row);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}
