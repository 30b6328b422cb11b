/*
 * exchange.c
 *	  Exchanging two indexes' files, as pg_repack does silently and pg_squeeze
 *	  with a call of the post-alter hook.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "fmgr.h"
#include "storage/lmgr.h"
#include "utils/syscache.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(exchange);

static HeapTuple
locked_row(Oid index)
{
	LockRelationOid(index, AccessExclusiveLock);
	return SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(index));
}

Datum
exchange(PG_FUNCTION_ARGS)
{
	Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple left = locked_row(PG_GETARG_OID(0));
	HeapTuple right = locked_row(PG_GETARG_OID(1));
	Oid *left_file = &((Form_pg_class) GETSTRUCT(left))->relfilenode;
	Oid *right_file = &((Form_pg_class) GETSTRUCT(right))->relfilenode;
	Oid held = *left_file;

	*left_file = *right_file;
	*right_file = held;
	CatalogTupleUpdate(pg_class, &left->t_self, left);
	CatalogTupleUpdate(pg_class, &right->t_self, right);
	for (int i = 0; i < 2 && PG_GETARG_BOOL(2); i++)
		InvokeObjectPostAlterHook(RelationRelationId, PG_GETARG_OID(i), 0);
	table_close(pg_class, RowExclusiveLock);
	PG_RETURN_VOID();
}
