/*
 * open.c
 *	  Opening the index that an SQL function was given.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "commands/defrem.h"
#include "storage/lmgr.h"

#include "inspect/open.h"

/* Open an index, or return NULL if it is gone.  Locks the table too, and first, as DDL does. */
Relation
pmb_try_open(Oid relid, LOCKMODE mode)
{
	Oid heapid = IndexGetRelation(relid, true);

	if (OidIsValid(heapid))
		LockRelationOid(heapid, AccessShareLock);
	return try_relation_open(relid, mode);
}

/* Open a valid pmbtree index.  Its lock and its table's last to the transaction's end. */
Relation
pmb_open_argument(Oid relid, LOCKMODE mode)
{
	Relation rel = pmb_try_open(relid, mode);

	if (rel == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("relation with OID %u does not exist", relid)));

	if (rel->rd_rel->relkind != RELKIND_INDEX || rel->rd_rel->relam != get_am_oid("pmbtree", true))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a pmbtree index", RelationGetRelationName(rel)),
				 rel->rd_rel->relkind == RELKIND_PARTITIONED_INDEX ? errhint("Name the index of each partition.") : 0));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot access temporary indexes of other sessions")));
	if (!rel->rd_index->indisvalid)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("index \"%s\" is not valid", RelationGetRelationName(rel))));
	return rel;
}

/* A standby has no files for an unlogged index. */
bool
pmb_is_readable(Relation rel)
{
	return RelationIsPermanent(rel) || !RecoveryInProgress();
}

void
pmb_require_readable(Relation rel)
{
	if (!pmb_is_readable(rel))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot access temporary or unlogged relations during recovery")));
}
