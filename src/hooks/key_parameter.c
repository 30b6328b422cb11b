/*
 * key_parameter.c
 *	  Keeping the storage parameter "pmbtree" and an index's method in agreement.
 *
 * A key, which is a PRIMARY KEY or UNIQUE constraint, is dumped with its storage
 * parameters and without its method.  Were a pmbtree key to lose the parameter,
 * pg_upgrade would put its files under a btree.  The opposite cannot happen,
 * since btree knows no such parameter.
 *
 * Any other pmbtree index may have the parameter too, to no effect: pg_repack,
 * for one, copies a key's index as pg_get_indexdef() prints it.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/dependency.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "base/settings.h"
#include "hooks/catalog.h"
#include "hooks/key_parameter.h"

static DefElem *
find_parameter(List *options)
{
	DefElem *found = NULL;
	ListCell *lc;

	foreach(lc, options)
	{
		DefElem *option = lfirst_node(DefElem, lc);

		if (option->defnamespace != NULL || strcmp(option->defname, PMB_KEY_PARAMETER) != 0)
			continue;
		if (found != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("parameter \"%s\" is given twice", PMB_KEY_PARAMETER)));
		found = option;
	}
	return found;
}

/* A storage parameter takes more spellings than defGetBoolean() does. */
static bool
is_true(DefElem *parameter)
{
	bool value = true;

	if (parameter->arg != NULL && !parse_bool(defGetString(parameter), &value))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("parameter \"%s\" requires a Boolean value", PMB_KEY_PARAMETER)));
	return value;
}

static void
refuse_false(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("parameter \"%s\" cannot be false for a pmbtree index", PMB_KEY_PARAMETER),
			 errhint("To change the method of an existing index, use REINDEX (METHOD btree).")));
}

/* Edits a statement's options so that the catalog always spells the parameter "pmbtree=true". */
void
pmb_key_parameter_normalize(List *options)
{
	DefElem *parameter = find_parameter(options);

	if (parameter != NULL && is_true(parameter))
		parameter->arg = NULL;
}

/* Edits a key that is about to be created.  The grammar leaves its method unset, and core honours one that is set. */
void
pmb_key_parameter_choose_method(Constraint *key)
{
	DefElem *parameter = find_parameter(key->options);

	if (parameter == NULL)
		return;
	if (is_true(parameter))
	{
		parameter->arg = NULL;
		key->access_method = "pmbtree";
	}
	else
		key->options = list_delete_ptr(key->options, parameter);
}

/* For a new index whose method is named.  The other methods refuse the parameter themselves. */
void
pmb_key_parameter_check(const char *method, List *options)
{
	DefElem *parameter = find_parameter(options);

	if (parameter != NULL && strcmp(method, "pmbtree") == 0 && !is_true(parameter))
		refuse_false();
	pmb_key_parameter_normalize(options);
}

/* Gives the parameter to a pmbtree index that a statement is about to make a key. */
void
pmb_key_parameter_record(Oid index, AlterTableStmt *cause)
{
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = AT_SetRelOptions;
	command->def = (Node *) list_make1(makeDefElem(PMB_KEY_PARAMETER, NULL, -1));
	EventTriggerAlterTableStart((Node *) cause);
	AlterTableInternal(index, list_make1(command), false);
	EventTriggerAlterTableEnd();
}

static List *
altered_options(Oid index)
{
	HeapTuple row = pmb_altered_row(RelationRelationId, ClassOidIndexId, index);
	bool isnull;
	Datum options = SysCacheGetAttr(RELOID, row, Anum_pg_class_reloptions, &isnull);
	List *list = isnull ? NIL : untransformRelOptions(options);

	heap_freetuple(row);
	return list;
}

/* The key that an index enforces, or InvalidOid. */
Oid
pmb_key_of_index(Oid index)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	bool unique;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for index %u", index);
	unique = ((Form_pg_index) GETSTRUCT(tuple))->indisunique;
	ReleaseSysCache(tuple);
	return unique ? get_index_constraint(index) : InvalidOid;
}

/* For a pmbtree index whose row in pg_class the running command has changed. */
void
pmb_key_parameter_after_alter(Oid index)
{
	DefElem *parameter = find_parameter(altered_options(index));

	if (parameter != NULL && !is_true(parameter))
		refuse_false();
	if (parameter == NULL && OidIsValid(pmb_key_of_index(index)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot reset parameter \"%s\" of index \"%s\"", PMB_KEY_PARAMETER, get_rel_name(index)),
				 errdetail("A dump has no other way to name the method of a primary key or unique constraint."),
				 errhint("To change the method of an existing index, use REINDEX (METHOD btree).")));
}
