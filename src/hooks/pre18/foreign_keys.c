/*
 * foreign_keys.c
 *	  Lets a foreign key find its btree beside a unique pmbtree on the same columns.
 *
 * Core takes the first unique index that matches in the referenced table's list
 * of indexes, which is in order of OID, and fails if that is not a btree.  A
 * restore, pg_upgrade and ALTER COLUMN TYPE all create indexes in an order of
 * their own.  So while a statement may add a foreign key, we keep pmbtrees last
 * in this process's cached list.  The order is otherwise only that in which
 * indexes are locked, and we hold a lock on the table that excludes all other DDL
 * and all writes.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "storage/lmgr.h"
#include "utils/inval.h"

#include "am/identify.h"
#include "hooks/keys.h"
#include "hooks/pre18/foreign_keys.h"
#include "hooks/retype.h"

/* The tables whose lists are kept so. */
static List *watched_tables;

static List *
pmbtrees_of(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	ListCell *lc;

	foreach(lc, indexes)
	{
		if (!pmb_is_index_oid(lfirst_oid(lc)))
			indexes = foreach_delete_current(indexes, lc);
	}
	return indexes;
}

/* Reads no catalog, so that no invalidation can free the list meanwhile. */
static void
move_to_end(List *indexes, Oid last)
{
	for (int i = 0; i < list_length(indexes) - 1; i++)
	{
		if (list_nth_oid(indexes, i) != last)
			continue;
		lfirst_oid(list_nth_cell(indexes, i)) = list_nth_oid(indexes, i + 1);
		lfirst_oid(list_nth_cell(indexes, i + 1)) = last;
	}
}

static void
put_pmbtrees_last(Oid relid)
{
	Relation table = RelationIdGetRelation(relid);
	List *pmbtrees;
	ListCell *lc;

	if (table == NULL)
		return;
	pmbtrees = pmbtrees_of(table);
	foreach(lc, pmbtrees)
		move_to_end(table->rd_indexlist, lfirst_oid(lc));
	list_free(pmbtrees);
	RelationClose(table);
}

/*
 * No hook comes between an invalidation and core's search, so the list is made
 * again at once.  The relcache reads the catalogs here too, for an open relation.
 */
static void
after_invalidation(Datum arg, Oid relid)
{
	ListCell *lc;

	foreach(lc, watched_tables)
	{
		if ((!OidIsValid(relid) || relid == lfirst_oid(lc)) && IsTransactionState())
			put_pmbtrees_last(lfirst_oid(lc));
	}
}

static List *
add_if_indexed(List *tables, Oid relid)
{
	Relation table = relation_open(relid, NoLock);

	if (pmbtrees_of(table) != NIL)
		tables = list_append_unique_oid(tables, relid);
	relation_close(table, NoLock);
	return tables;
}

/* The foreign keys both to and from a column are made again when its type changes. */
static List *
add_tables_of_column(List *tables, const ObjectAddress *column)
{
	Relation table = relation_open(column->objectId, NoLock);
	List *foreign_keys = copyObject(RelationGetFKeyList(table));
	ListCell *lc;

	relation_close(table, NoLock);
	foreach(lc, foreign_keys)
	{
		ForeignKeyCacheInfo *key = lfirst_node(ForeignKeyCacheInfo, lc);

		for (int i = 0; i < key->nkeys; i++)
		{
			if (key->conkey[i] != column->objectSubId)
				continue;
			LockRelationOid(key->confrelid, AccessExclusiveLock);
			tables = add_if_indexed(tables, key->confrelid);
		}
	}
	return add_if_indexed(tables, column->objectId);
}

/* The tables with pmbtrees to which a statement may add foreign keys.  Locks them as core will. */
static List *
referenced_tables(Node *statement)
{
	Oid altered = pmb_keys_lock_table(statement);
	List *tables = NIL;
	ListCell *lc;

	if (!OidIsValid(altered))
		return NIL;
	foreach(lc, pmb_added_constraints(statement))
	{
		Constraint *constraint = lfirst_node(Constraint, lc);
		Oid table = InvalidOid;

		if (constraint->contype == CONSTR_FOREIGN)
			table = RangeVarGetRelid(constraint->pktable, ShareRowExclusiveLock, true);

		/* The statement may itself give its table the first pmbtree. */
		if (table == altered)
			tables = list_append_unique_oid(tables, table);
		else if (OidIsValid(table))
			tables = add_if_indexed(tables, table);
	}
	foreach(lc, pmb_retyped_columns((AlterTableStmt *) statement, altered))
		tables = add_tables_of_column(tables, lfirst(lc));
	return tables;
}

/* The tables that are being watched, for pmb_foreign_keys_end(). */
List *
pmb_foreign_keys_watched(void)
{
	return watched_tables;
}

/*
 * Reorders the lists that a statement needs, and keeps those of an outer one, which
 * may have run it from an event trigger.  The invalidation is repeated at the end
 * of the transaction, and then brings the usual order back.
 */
void
pmb_foreign_keys_begin(Node *statement)
{
	ListCell *lc;

	watched_tables = list_concat(referenced_tables(statement), watched_tables);
	if (watched_tables == NIL)
		return;
	foreach(lc, watched_tables)
		CacheInvalidateRelcacheByRelid(lfirst_oid(lc));
	(void) GetCurrentCommandId(true);
	CommandCounterIncrement();
}

/* Goes back to the tables of the outer statement.  Cannot fail. */
void
pmb_foreign_keys_end(List *outer)
{
	watched_tables = outer;
}

void
pmb_foreign_keys_init(void)
{
	CacheRegisterRelcacheCallback(after_invalidation, (Datum) 0);
}
