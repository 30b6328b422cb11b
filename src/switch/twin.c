/*
 * twin.c
 *	  Defining an index's twin: its equal in another access method, which will replace it.
 *
 * Nothing here evaluates the index's expressions, so it needs no change of user.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/settings.h"
#include "switch/opclass.h"
#include "switch/rows.h"
#include "switch/twin.h"
#include "switch/versions.h"

/* What index_create takes for each column. */
typedef struct Columns
{
	List *names;
	Oid classes[INDEX_MAX_KEYS];
	Datum class_options[INDEX_MAX_KEYS];
	NullableDatum statistics_targets[INDEX_MAX_KEYS];
} Columns;

static List *
stored_parameters(Relation index)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(index)));
	bool is_null;
	Datum stored;
	List *parameters;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", RelationGetRelid(index));
	stored = SysCacheGetAttr(RELOID, row, Anum_pg_class_reloptions, &is_null);
	parameters = is_null ? NIL : untransformRelOptions(stored);
	ReleaseSysCache(row);
	return parameters;
}

static bool
both_methods_have(const char *parameter)
{
	return strcmp(parameter, "fillfactor") == 0 || strcmp(parameter, "deduplicate_items") == 0;
}

/* The index's storage parameters as far as the other method has them, and the one that names a key's method. */
static List *
translate_parameters(Relation index, Oid method)
{
	List *parameters = NIL;
	ListCell *lc;

	foreach(lc, stored_parameters(index))
	{
		DefElem *parameter = lfirst(lc);

		if (both_methods_have(parameter->defname))
			parameters = lappend(parameters, parameter);
		else if (strcmp(parameter->defname, PMB_KEY_PARAMETER) != 0)
			ereport(NOTICE,
					(errmsg("index \"%s\" loses parameter \"%s\", which %s does not have",
							RelationGetRelationName(index), parameter->defname, get_am_name(method))));
	}
	if (method != BTREE_AM_OID && pmb_backs_key(index))
		parameters = lappend(parameters, makeDefElem(PMB_KEY_PARAMETER, NULL, -1));
	return parameters;
}

static Datum
twin_parameters(Relation index, Oid method)
{
	List *parameters = index->rd_rel->relam == method ? stored_parameters(index) : translate_parameters(index, method);

	return transformRelOptions((Datum) 0, parameters, NULL, NULL, false, false);
}

static NullableDatum
statistics_target(Oid index, AttrNumber column)
{
	HeapTuple row = SearchSysCacheAttNum(index, column);
	NullableDatum target;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", column, index);
	target.value = SysCacheGetAttr(ATTNUM, row, Anum_pg_attribute_attstattarget, &target.isnull);
	ReleaseSysCache(row);
	return target;
}

static void
describe_columns(Relation index, Oid method, Columns *columns)
{
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		AttrNumber column = (AttrNumber) (i + 1);

		columns->names = lappend(columns->names, get_attname(RelationGetRelid(index), column, false));
		columns->class_options[i] = get_attoptions(RelationGetRelid(index), column);
		columns->statistics_targets[i] = statistics_target(RelationGetRelid(index), column);
	}
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		columns->classes[i] = pmb_counterpart_class(index, i, method);
		if (!OidIsValid(columns->classes[i]))
			elog(ERROR, "an operator class for index \"%s\" was concurrently dropped", RelationGetRelationName(index));
	}
}

/* An exclusion constraint's operators are left out: they belong to the constraint, which the swap hands over. */
static IndexInfo *
describe_keys(Relation index, const PmbSwitchRequest *request)
{
	Form_pg_index row = index->rd_index;
	List *expressions = (List *) pmb_stored_expression(index, Anum_pg_index_indexprs);
	List *predicate = make_ands_implicit((Expr *) pmb_stored_expression(index, Anum_pg_index_indpred));
	IndexInfo *info = pmb_make_index_info(row->indnatts, row->indnkeyatts, request->method, expressions, predicate,
										  row->indisunique, row->indnullsnotdistinct,
										  !request->concurrently, request->concurrently);

	memcpy(info->ii_IndexAttrNumbers, row->indkey.values, row->indnatts * sizeof(AttrNumber));
	return info;
}

static Oid
enter_in_catalogs(Relation table, Relation index, const PmbSwitchRequest *request, Oid tablespace, uint16 flags)
{
	char *name = ChooseRelationName(RelationGetRelationName(index), NULL, PMB_TWIN_LABEL,
									RelationGetNamespace(index), false);
	IndexInfo *info = describe_keys(index, request);
	Datum parameters = twin_parameters(index, request->method);
	Columns columns = {0};

	describe_columns(index, request->method, &columns);
#if PG_VERSION_NUM >= 170000
	return index_create(table, name, InvalidOid, InvalidOid, InvalidOid, InvalidOid, info, columns.names,
						request->method, tablespace, index->rd_indcollation, columns.classes, columns.class_options,
						index->rd_indoption, columns.statistics_targets, parameters, flags, 0, false, false, NULL);
#else
	/* Here it is index_concurrently_swap that copies the statistics targets. */
	info->ii_OpclassOptions = columns.class_options;
	return index_create(table, name, InvalidOid, InvalidOid, InvalidOid, InvalidOid, info, columns.names,
						request->method, tablespace, index->rd_indcollation, columns.classes,
						index->rd_indoption, parameters, flags, 0, false, false, NULL);
#endif
}

/*
 * Set member->twin to a new index that is not built, has no constraint and is
 * no partition.  For a concurrent switch it is neither ready nor valid, so
 * that pg_dump and pg_upgrade pass it over.  The member must be locked.
 */
void
pmb_create_twin(PmbMember *member, const PmbSwitchRequest *request)
{
	Relation table = table_open(member->table, NoLock);
	Relation index = index_open(member->index, NoLock);
	Oid tablespace = index->rd_rel->reltablespace;
	uint16 flags = INDEX_CREATE_SKIP_BUILD;

	if (request->concurrently)
		flags |= INDEX_CREATE_CONCURRENT;

	/* As in REINDEX, only indexes that have storage move. */
	if (member->partitioned)
		flags |= INDEX_CREATE_PARTITIONED;
	else if (OidIsValid(request->tablespace))
		tablespace = request->tablespace;

	member->twin = enter_in_catalogs(table, index, request, tablespace, flags);

	/* Only recent minor releases can ask index_create for this. */
	if (!index->rd_index->indimmediate)
		pmb_set_index_flag(member->twin, Anum_pg_index_indimmediate, false);
	index_close(index, NoLock);
	table_close(table, NoLock);
}
