/*
 * replident.c
 *	  Refuses a pmbtree index as a replica identity.
 *
 * Core accepts any unique index there, but a subscriber can look rows up only
 * in a btree, and would fail on the first UPDATE that it is sent.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_index.h"
#include "utils/lsyscache.h"

#include "hooks/catalog.h"
#include "hooks/pre18/pre18.h"

/* For a pmbtree index whose row in pg_index the running command has changed. */
void
pmb_refuse_replica_identity(Oid index)
{
	HeapTuple tuple = pmb_altered_row(IndexRelationId, IndexRelidIndexId, index);

	if (((Form_pg_index) GETSTRUCT(tuple))->indisreplident)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot use pmbtree index \"%s\" as replica identity", get_rel_name(index)),
				 errdetail("Before PostgreSQL 18, a subscriber can apply changes only through a btree index."),
				 errhint("Use a primary key, a unique btree index, or REPLICA IDENTITY FULL.")));
	heap_freetuple(tuple);
}
