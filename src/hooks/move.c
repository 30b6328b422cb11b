/*
 * move.c
 *	  Bringing an index's log to rest before SET TABLESPACE copies it.
 *
 * Core flushes the buffers and then reads the file, trusting its lock to keep the pages
 * still.  But a commit writes its bundles without that lock.  If that page then went to
 * the file as core read it, the move would fail on its checksum.  No hook runs between
 * core's lock and its copy, so the lock is taken here, on the same conditions.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "commands/user.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"

#include "am/identify.h"
#include "build/clone.h"
#include "hooks/hooks.h"

/* The relation is locked, but may have been dropped before that. */
static void
settle(Oid relid)
{
	Relation index;

	if (!pmb_is_index_oid(relid))
		return;
	index = index_open(relid, NoLock);
	if (RELKIND_HAS_STORAGE(index->rd_rel->relkind))
		pmb_clone_settle(&(PmbStorage){pmb_file_id(index), index->rd_rel->relpersistence, index});
	index_close(index, NoLock);
}

static bool
sets_tablespace(const AlterTableStmt *alter)
{
	ListCell *lc;

	foreach(lc, alter->cmds)
	{
		if (lfirst_node(AlterTableCmd, lc)->subtype == AT_SetTableSpace)
			return true;
	}
	return false;
}

static void
before_move(AlterTableStmt *alter)
{
	if (sets_tablespace(alter) && pmb_is_index_oid(RangeVarGetRelid(alter->relation, NoLock, true)))
		settle(AlterTableLookupRelation(alter, AlterTableGetLockLevel(alter->cmds)));
}

/* The pmbtree indexes of a tablespace that belong to some roles, or to any if the list is empty. */
static List *
indexes_in(Oid tablespace, List *roles)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, NULL, 0, NULL);
	Oid method = pmb_am_oid();
	List *indexes = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class row = (Form_pg_class) GETSTRUCT(tuple);

		if (row->relkind == RELKIND_INDEX && row->relam == method && row->relpersistence == RELPERSISTENCE_PERMANENT &&
			(OidIsValid(row->reltablespace) ? row->reltablespace : MyDatabaseTableSpace) == tablespace &&
			(roles == NIL || list_member_oid(roles, row->relowner)))
			indexes = lappend_oid(indexes, row->oid);
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return indexes;
}

/* Where this gives up, core is about to raise an error. */
static void
before_move_of_all(const AlterTableMoveAllStmt *move)
{
	Oid from = get_tablespace_oid(move->orig_tablespacename, true);
	Oid to = get_tablespace_oid(move->new_tablespacename, true);
	List *indexes;
	ListCell *lc;

	if (move->objtype != OBJECT_INDEX || !OidIsValid(to) || from == to)
		return;
	indexes = indexes_in(from, roleSpecsToIds(move->roles));
	foreach(lc, indexes)
	{
		Oid relid = lfirst_oid(lc);

		if (!pmb_owns_relation(relid))
			return;
		if (!move->nowait)
			LockRelationOid(relid, AccessExclusiveLock);
		else if (!ConditionalLockRelationOid(relid, AccessExclusiveLock))
			return;
		settle(relid);
	}
}

/* Lock the indexes that a statement will move, if any, and write their bundles. */
void
pmb_move_before_statement(Node *statement)
{
	/* Where nothing may be written, core is about to say so. */
	if (XactReadOnly || IsInParallelMode())
		return;
	if (IsA(statement, AlterTableStmt))
		before_move((AlterTableStmt *) statement);
	else if (IsA(statement, AlterTableMoveAllStmt))
		before_move_of_all((AlterTableMoveAllStmt *) statement);
}
