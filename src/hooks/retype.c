/*
 * retype.c
 *	  Carrying a pmbtree key through ALTER COLUMN TYPE and SET EXPRESSION.
 *
 * Core rebuilds what depends on such a column by printing its definition and
 * parsing that again, out of any hook's sight.  A key would come back as a btree,
 * which refuses our parameter.  But a plain index is printed with its method.
 *
 * So before the statement we loosen the key: its index is made to depend on the
 * columns, as a plain index does, and index and constraint to go when the other
 * goes.  Core then drops both and creates the index again.  As soon as that is
 * in the catalogs, we give it its constraint.  Everything else is core's work as
 * for a btree: reuse of the files, partitions, foreign keys, clustering and
 * replica identity.  No loose key outlasts the statement.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "hooks/key_parameter.h"
#include "hooks/retype.h"

typedef struct LooseKey
{
	FormData_pg_constraint old;
	char *comment;
} LooseKey;

/* Whether a subcommand has core rebuild the indexes on the column that it names. */
bool
pmb_rebuilds_indexes(const AlterTableCmd *command)
{
#if PG_VERSION_NUM >= 170000
	if (command->subtype == AT_SetExpression)
		return true;
#endif
	return command->subtype == AT_AlterColumnType;
}

/* Whether a column of the table is a key or INCLUDE column of an index without expressions. */
bool
pmb_index_has_column(Relation index, AttrNumber column)
{
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		if (index->rd_index->indkey.values[i] == column)
			return true;
	}
	return false;
}

/* The tables made with CREATE TABLE ... OF a composite type, and their descendants, all locked. */
static List *
typed_tables(Oid type)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	List *tables = NIL;

	ScanKeyInit(&key, Anum_pg_class_reloftype, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(type));
	scan = systable_beginscan(classes, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Oid table = ((Form_pg_class) GETSTRUCT(tuple))->oid;

		LockRelationOid(table, AccessExclusiveLock);
		tables = list_concat(tables, find_all_inheritors(table, AccessExclusiveLock, NULL));
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return tables;
}

static List *
tables_reached(const AlterTableStmt *statement, const AlterTableCmd *command, Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		return command->behavior == DROP_CASCADE ? typed_tables(get_rel_type_id(relid)) : NIL;
	if (statement->relation->inh)
		return find_all_inheritors(relid, AccessExclusiveLock, NULL);
	return list_make1_oid(relid);
}

/*
 * The ObjectAddresses of the columns whose indexes a statement will rebuild, in
 * every table that it reaches from the locked relation.  Locks those as core will.
 */
List *
pmb_retyped_columns(const AlterTableStmt *statement, Oid relid)
{
	List *columns = NIL;
	ListCell *lc;
	ListCell *table;

	foreach(lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);
		List *tables = pmb_rebuilds_indexes(command) ? tables_reached(statement, command, relid) : NIL;

		foreach(table, tables)
		{
			ObjectAddress *column = palloc(sizeof(ObjectAddress));

			ObjectAddressSubSet(*column, RelationRelationId, lfirst_oid(table), get_attnum(lfirst_oid(table), command->name));
			if (column->objectSubId > 0)
				columns = lappend(columns, column);
		}
	}
	return columns;
}

static LooseKey *
describe_key(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	LooseKey *key = palloc(sizeof(LooseKey));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	key->old = *(Form_pg_constraint) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	key->comment = GetComment(constraint, ConstraintRelationId, 0);
	return key;
}

static void
loosen(Relation index, Oid constraint_oid)
{
	ObjectAddress self;
	ObjectAddress constraint;
	ObjectAddress column;

	ObjectAddressSet(self, RelationRelationId, RelationGetRelid(index));
	ObjectAddressSet(constraint, ConstraintRelationId, constraint_oid);
	deleteDependencyRecordsForClass(ConstraintRelationId, constraint_oid, RelationRelationId, DEPENDENCY_AUTO);
	deleteDependencyRecordsForClass(RelationRelationId, self.objectId, ConstraintRelationId, DEPENDENCY_INTERNAL);
	recordDependencyOn(&constraint, &self, DEPENDENCY_AUTO);
	recordDependencyOn(&self, &constraint, DEPENDENCY_AUTO);
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		ObjectAddressSubSet(column, RelationRelationId, index->rd_index->indrelid, index->rd_index->indkey.values[i]);
		recordDependencyOn(&self, &column, DEPENDENCY_AUTO);
	}

	/* pmb_key_of_index() no longer finds it, should another of its columns change too. */
	CommandCounterIncrement();
}

/* A key that belongs to a parent's goes and comes back with that. */
static List *
loosen_keys_on(const ObjectAddress *column)
{
	Relation table = relation_open(column->objectId, NoLock);
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		Oid constraint = pmb_is_index_oid(lfirst_oid(lc)) ? pmb_key_of_index(lfirst_oid(lc)) : InvalidOid;
		Relation index;

		if (!OidIsValid(constraint))
			continue;
		index = index_open(lfirst_oid(lc), AccessShareLock);
		if (!index->rd_rel->relispartition && pmb_index_has_column(index, column->objectSubId))
		{
			keys = lappend(keys, describe_key(constraint));
			loosen(index, constraint);
		}
		index_close(index, NoLock);
	}
	relation_close(table, NoLock);
	return keys;
}

/* Loosens the pmbtree keys on the pmb_retyped_columns(), and returns them for the two functions below. */
List *
pmb_retype_loosen_keys(List *columns)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, columns)
		keys = list_concat(keys, loosen_keys_on(lfirst(lc)));
	return keys;
}

static void
restore_key(const LooseKey *key, Relation index)
{
	Relation table = table_open(key->old.conrelid, NoLock);
	uint16 flags = INDEX_CONSTR_CREATE_UPDATE_INDEX | INDEX_CONSTR_CREATE_REMOVE_OLD_DEPS;
	ObjectAddress constraint;

	if (key->old.contype == CONSTRAINT_PRIMARY)
		flags |= INDEX_CONSTR_CREATE_MARK_AS_PRIMARY;
	if (key->old.condeferrable)
		flags |= INDEX_CONSTR_CREATE_DEFERRABLE;
	if (key->old.condeferred)
		flags |= INDEX_CONSTR_CREATE_INIT_DEFERRED;
	constraint = index_constraint_create(table, RelationGetRelid(index), InvalidOid, BuildIndexInfo(index),
										 NameStr(key->old.conname), key->old.contype, flags, allowSystemTableMods, true);
	if (key->comment != NULL)
		CreateComments(constraint.objectId, ConstraintRelationId, 0, key->comment);
	table_close(table, NoLock);
}

/* Core copies a restored key to each partition, but believes that the parent is a plain index. */
static void
attach_to_parent_key(Relation index)
{
	Oid constraint = pmb_key_of_index(RelationGetRelid(index));
	Oid parent = pmb_key_of_index(get_partition_parent(RelationGetRelid(index), false));

	if (OidIsValid(constraint) && OidIsValid(parent) && !OidIsValid(describe_key(constraint)->old.conparentid))
		ConstraintSetParentConstraint(constraint, parent, index->rd_index->indrelid);
}

/* For a relation that core, not the user, has just entered in the catalogs.  An index is not built yet. */
void
pmb_retype_after_create(List *keys, Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	ListCell *lc;

	if (rel->rd_rel->relam == pmb_am_oid())
	{
		CommandCounterIncrement();
		if (rel->rd_rel->relispartition)
			attach_to_parent_key(rel);
		foreach(lc, keys)
		{
			const LooseKey *key = lfirst(lc);

			if (key->old.conrelid == rel->rd_index->indrelid &&
				strcmp(NameStr(key->old.conname), RelationGetRelationName(rel)) == 0)
				restore_key(key, rel);
		}
	}
	RelationClose(rel);
}

/* Fails the statement, should core have left a loose key standing. */
void
pmb_retype_check_done(List *keys)
{
	ListCell *lc;

	foreach(lc, keys)
	{
		const LooseKey *key = lfirst(lc);

		if (SearchSysCacheExists1(CONSTROID, ObjectIdGetDatum(key->old.oid)))
			elog(ERROR, "constraint \"%s\" was not rebuilt", NameStr(key->old.conname));
	}
}
