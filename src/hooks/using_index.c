/*
 * using_index.c
 *	  ALTER TABLE ... ADD PRIMARY KEY or UNIQUE USING INDEX, for a pmbtree.
 *
 * Core's parse analysis refuses any index but a btree, because a dump could not
 * bring its method back.  Ours can, so we analyze the subcommand ourselves and
 * hand core the result, which it executes for any method.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_constraint.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "base/compat.h"
#include "hooks/hooks.h"
#include "hooks/key_parameter.h"
#include "hooks/retype.h"
#include "hooks/using_index.h"
#include "switch/rows.h"

static void
refuse(Relation index, int code, const char *detail)
{
	ereport(ERROR,
			(errcode(code),
			 errmsg("cannot make index \"%s\" a primary key or unique constraint", RelationGetRelationName(index)),
			 errdetail("%s", detail)));
}

/* A key's syntax, which gives only a column's name, must make the same index column. */
static void
check_column(Relation index, int column)
{
	bool isnull;
	Datum classes = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, Anum_pg_index_indclass, &isnull);
	Oid opclass = ((oidvector *) DatumGetPointer(classes))->values[column];
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(index->rd_index->indrelid, index->rd_index->indkey.values[column], &type, &typmod, &collation);
	if (opclass != GetDefaultOpClass(type, index->rd_rel->relam) || index->rd_indcollation[column] != collation ||
		index->rd_indoption[column] != 0 || get_attoptions(RelationGetRelid(index), column + 1) != (Datum) 0)
		refuse(index, ERRCODE_WRONG_OBJECT_TYPE,
			   psprintf("Its column %d does not have the default operator class, collation and order.", column + 1));
	pmb_definition_check_equality(type, opclass);
}

/* The rules and SQLSTATEs are those for a btree. */
static void
check_index(Relation index)
{
	if (OidIsValid(get_index_constraint(RelationGetRelid(index))))
		refuse(index, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "It already enforces a constraint.");
	if (!index->rd_index->indisvalid)
		refuse(index, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "It is invalid.");
	if (!index->rd_index->indisunique)
		refuse(index, ERRCODE_WRONG_OBJECT_TYPE, "It is not unique.");
	if (pmb_stored_expression(index, Anum_pg_index_indexprs) != NULL)
		refuse(index, ERRCODE_WRONG_OBJECT_TYPE, "It has expressions.");
	if (pmb_stored_expression(index, Anum_pg_index_indpred) != NULL)
		refuse(index, ERRCODE_WRONG_OBJECT_TYPE, "It has a WHERE clause.");
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		check_column(index, i);
	if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX)
		refuse(index, ERRCODE_FEATURE_NOT_SUPPORTED, "It is partitioned.");
}

/* The analyzed subcommand holds the index's OID, which would not outlive these. */
static void
check_index_stays(Relation index, const AlterTableStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);

		if ((command->subtype == AT_DropColumn || pmb_rebuilds_indexes(command)) &&
			pmb_index_has_column(index, get_attnum(index->rd_index->indrelid, command->name)))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot change column \"%s\" in the statement that makes pmbtree index \"%s\" a constraint",
							command->name, RelationGetRelationName(index)),
					 errhint("Use two ALTER TABLE statements.")));
	}
}

static AlterTableCmd *
make_not_null(char *column)
{
	AlterTableCmd *command = makeNode(AlterTableCmd);

#if PMB_PRE18
	command->subtype = AT_SetNotNull;
	command->name = column;
#else
	command->subtype = AT_AddConstraint;
	command->def = (Node *) makeNotNullConstraint(makeString(column));
#endif
	return command;
}

static IndexElem *
make_index_column(char *name)
{
	IndexElem *column = makeNode(IndexElem);

	column->name = name;
	return column;
}

static IndexStmt *
analyze_key(const Constraint *key, Relation index, RangeVar *table)
{
	IndexStmt *analyzed = makeNode(IndexStmt);

	analyzed->idxname = key->conname;
	analyzed->relation = copyObject(table);
	analyzed->accessMethod = "pmbtree";
	analyzed->indexOid = RelationGetRelid(index);
	analyzed->unique = true;
	analyzed->primary = key->contype == CONSTR_PRIMARY;
	analyzed->isconstraint = true;
	analyzed->deferrable = key->deferrable;
	analyzed->initdeferred = key->initdeferred;
	analyzed->transformed = true;
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		List **columns = i < IndexRelationGetNumberOfKeyAttributes(index) ? &analyzed->indexParams : &analyzed->indexIncludingParams;

		*columns = lappend(*columns,
						   make_index_column(get_attname(index->rd_index->indrelid, index->rd_index->indkey.values[i], false)));
	}
	return analyzed;
}

/* Replaces one subcommand, and returns those that must be added for it. */
static List *
adopt_index(AlterTableStmt *statement, AlterTableCmd *command, Oid index_oid)
{
	Relation index = index_open(index_oid, AccessExclusiveLock);
	IndexStmt *analyzed;
	List *added = NIL;
	ListCell *lc;

	check_index(index);
	check_index_stays(index, statement);
	analyzed = analyze_key(castNode(Constraint, command->def), index, statement->relation);
	index_close(index, NoLock);

	command->subtype = AT_AddIndexConstraint;
	command->def = (Node *) analyzed;
	foreach(lc, analyzed->primary ? analyzed->indexParams : NIL)
		added = lappend(added, make_not_null(lfirst_node(IndexElem, lc)->name));
	pmb_key_parameter_record(index_oid, statement);
	return added;
}

/* Edits a statement whose table is locked.  Any index but a pmbtree of that table is left to core. */
void
pmb_using_index_prepare(AlterTableStmt *statement, Oid table)
{
	List *added = NIL;
	ListCell *lc;

	foreach(lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);
		Oid index;

		if (command->subtype != AT_AddConstraint || castNode(Constraint, command->def)->indexname == NULL)
			continue;
		index = get_relname_relid(castNode(Constraint, command->def)->indexname, get_rel_namespace(table));
		if (pmb_is_index_oid(index) && IndexGetRelation(index, false) == table)
			added = list_concat(added, adopt_index(statement, command, index));
	}
	statement->cmds = list_concat(statement->cmds, added);
}

/*
 * Core looks the table's name up again, and executes an analyzed subcommand on
 * whichever table that finds.  Fails the statement if it was not the index's.
 */
void
pmb_using_index_check_done(const AlterTableStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);
		Oid index;
		Oid constraint;

		if (command->subtype != AT_AddIndexConstraint)
			continue;
		index = castNode(IndexStmt, command->def)->indexOid;
		constraint = get_index_constraint(index);
		if (OidIsValid(constraint) && constraint != get_relation_idx_constraint_oid(IndexGetRelation(index, false), index))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("index \"%s\" does not belong to table \"%s\"", get_rel_name(index), statement->relation->relname),
					 errdetail("Another table took that name while the statement was running.")));
	}
}
