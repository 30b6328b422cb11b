/*
 * keys.c
 *	  PRIMARY KEY and UNIQUE constraints on pmbtree: the statements that make or change one.
 *
 * Each statement is prepared and then left to core.  LIKE, partitions and REINDEX
 * need no help, since core copies an index's method with its parameters.  The
 * parts of CREATE SCHEMA and CREATE TABLE come here one by one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "base/compat.h"
#include "base/settings.h"
#include "hooks/key_parameter.h"
#include "hooks/keys.h"
#include "hooks/retype.h"
#include "hooks/using_index.h"

/* Those of the innermost statement.  See retype.c. */
static List *loose_keys;

static List *
add_constraints(List *constraints, Node *element)
{
	if (IsA(element, Constraint))
		return lappend(constraints, element);
	if (IsA(element, ColumnDef))
		return list_concat(constraints, ((ColumnDef *) element)->constraints);
	return constraints;
}

/* The column and table constraints that a statement adds. */
List *
pmb_added_constraints(Node *statement)
{
	List *constraints = NIL;
	ListCell *lc;

	if (IsA(statement, CreateStmt))
	{
		foreach(lc, ((CreateStmt *) statement)->tableElts)
			constraints = add_constraints(constraints, lfirst(lc));
	}
	else if (IsA(statement, AlterTableStmt))
	{
		foreach(lc, ((AlterTableStmt *) statement)->cmds)
		{
			AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);

			if (command->subtype == AT_AddColumn || command->subtype == AT_AddConstraint)
				constraints = add_constraints(constraints, command->def);
		}
	}
	return constraints;
}

static void
read_parameters(Node *statement, List *constraints)
{
	ListCell *lc;

	foreach(lc, constraints)
	{
		Constraint *constraint = lfirst_node(Constraint, lc);

		if (constraint->contype == CONSTR_PRIMARY || constraint->contype == CONSTR_UNIQUE)
			pmb_key_parameter_choose_method(constraint);
		else if (constraint->contype == CONSTR_EXCLUSION)
			pmb_key_parameter_check(constraint->access_method, constraint->options);
	}
	if (IsA(statement, IndexStmt))
		pmb_key_parameter_check(((IndexStmt *) statement)->accessMethod, ((IndexStmt *) statement)->options);
	if (!IsA(statement, AlterTableStmt))
		return;
	foreach(lc, ((AlterTableStmt *) statement)->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);

		if (command->subtype == AT_SetRelOptions)
			pmb_key_parameter_normalize((List *) command->def);
	}
}

/* The index of a locked relation's primary key, deferrable or not, or InvalidOid. */
static Oid
primary_key_of(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	Oid found = InvalidOid;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		if (index->rd_index->indisprimary)
			found = lfirst_oid(lc);
		index_close(index, AccessShareLock);
	}
	relation_close(rel, NoLock);
	return found;
}

/* Core would try to give the partition a second primary key, and complain of that. */
static void
check_attached_key(Oid parent, const PartitionCmd *attach)
{
	Oid parent_key = get_rel_relkind(parent) == RELKIND_PARTITIONED_TABLE ? primary_key_of(parent) : InvalidOid;
	Oid partition;
	Oid key;

	if (!OidIsValid(parent_key))
		return;
	partition = RangeVarGetRelidExtended(attach->name, AccessExclusiveLock, 0, RangeVarCallbackOwnsRelation, NULL);
	key = primary_key_of(partition);
	if (OidIsValid(key) && pmb_is_index_oid(key) != pmb_is_index_oid(parent_key))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("primary keys of \"%s\" and \"%s\" have different index methods",
						get_rel_name(partition), get_rel_name(parent)),
				 errhint("Run REINDEX (METHOD %s) on index \"%s\" first.",
						 pmb_is_index_oid(parent_key) ? "pmbtree" : "btree", get_rel_name(key))));
}

/* Whether a statement's preparation depends on its table. */
static bool
needs_table(const AlterTableStmt *statement, List *constraints)
{
	ListCell *lc;

	foreach(lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, lc);

		if (pmb_rebuilds_indexes(command) || command->subtype == AT_AttachPartition)
			return true;
	}
	foreach(lc, constraints)
	{
		Constraint *constraint = lfirst_node(Constraint, lc);

		if (constraint->indexname != NULL || (PMB_PRE18 && constraint->contype == CONSTR_FOREIGN))
			return true;
	}
	return false;
}

/*
 * The table of an ALTER TABLE that needs preparing, or InvalidOid.  It is looked
 * up as core is about to, with the same lock and the same test of ownership.
 */
Oid
pmb_keys_lock_table(Node *statement)
{
	AlterTableStmt *alter = (AlterTableStmt *) statement;

	if (!IsA(statement, AlterTableStmt) || !needs_table(alter, pmb_added_constraints(statement)))
		return InvalidOid;

	/* Where nothing may be written, core is about to say so. */
	if (XactReadOnly || IsInParallelMode() || !OidIsValid(pmb_am_oid()))
		return InvalidOid;
	return AlterTableLookupRelation(alter, AlterTableGetLockLevel(alter->cmds));
}

/* Edits the statement, and returns the keys that it has loosened. */
static List *
prepare(Node *statement)
{
	AlterTableStmt *alter = (AlterTableStmt *) statement;
	AlterTableCmd *first;
	Oid table;

	read_parameters(statement, pmb_added_constraints(statement));
	table = pmb_keys_lock_table(statement);
	if (!OidIsValid(table))
		return NIL;
	first = linitial_node(AlterTableCmd, alter->cmds);
	if (first->subtype == AT_AttachPartition)
		check_attached_key(table, castNode(PartitionCmd, first->def));
	pmb_using_index_prepare(alter, table);
	return pmb_retype_loosen_keys(pmb_retyped_columns(alter, table));
}

/* Says what to do when a relation that is no pmbtree refuses our parameter. */
static bool
explain_parameter(ErrorData *error)
{
	if (strcmp(error->message_id, "unrecognized parameter \"%s\"") != 0 || strstr(error->message, PMB_KEY_PARAMETER) == NULL)
		return false;
	error->detail = "Parameter \"pmbtree\" chooses the method of a PRIMARY KEY or UNIQUE constraint that would otherwise be a btree.";
	error->hint = "Create any other index with USING pmbtree, and change an existing one with REINDEX (METHOD pmbtree).";
	return true;
}

/*
 * Ends a PG_CATCH block.  "explain" knows an error of core's by its untranslated
 * message_id, and returns whether it has added to it.
 */
void
pmb_rethrow_explained(MemoryContext caller, bool (*explain)(ErrorData *error))
{
	ErrorData *error;

	MemoryContextSwitchTo(caller);
	error = CopyErrorData();
	if (error->message_id == NULL || !explain(error))
		PG_RE_THROW();
	FlushErrorState();
	ReThrowError(error);
}

/* Prepares a statement and has the next hook run it. */
void
pmb_keys_process_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text, bool read_only_tree,
						 ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
						 DestReceiver *receiver, QueryCompletion *completion)
{
	MemoryContext caller = CurrentMemoryContext;
	PlannedStmt *editable = read_only_tree ? copyObject(planned) : planned;
	List *outer = loose_keys;
	List *own = prepare(editable->utilityStmt);

	loose_keys = own;
	PG_TRY();
	{
		next(editable, text, false, context, params, environment, receiver, completion);
	}
	PG_CATCH();
	{
		loose_keys = outer;
		pmb_rethrow_explained(caller, explain_parameter);
	}
	PG_END_TRY();
	loose_keys = outer;
	pmb_retype_check_done(own);
	if (IsA(editable->utilityStmt, AlterTableStmt))
		pmb_using_index_check_done((AlterTableStmt *) editable->utilityStmt);
}

/* For a relation that core has just created on its own account. */
void
pmb_keys_after_internal_create(Oid relid)
{
	if (loose_keys != NIL)
		pmb_retype_after_create(loose_keys, relid);
}
