/*
 * command.c
 *	  REINDEX (METHOD ...): its options, its privileges and the indexes that it names.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_tablespace.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "parser/parse_node.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/identify.h"
#include "switch/blocking.h"
#include "switch/command.h"
#include "switch/concurrent.h"
#include "switch/members.h"
#include "switch/refusal.h"
#include "switch/versions.h"

/* The table that the lookup of an index's name has locked. */
typedef struct Lookup
{
	LOCKMODE mode;
	Oid table;
} Lookup;

bool
pmb_is_switch(const Node *statement)
{
	ListCell *lc;

	if (!IsA(statement, ReindexStmt))
		return false;
	foreach(lc, ((const ReindexStmt *) statement)->params)
	{
		if (strcmp(lfirst_node(DefElem, lc)->defname, "method") == 0)
			return true;
	}
	return false;
}

static Oid
parse_method(DefElem *option, ParseState *state)
{
	const char *name = defGetString(option);

	if (strcmp(name, "btree") != 0 && strcmp(name, "pmbtree") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("REINDEX option \"method\" must be btree or pmbtree"),
				 parser_errposition(state, option->location)));
	return get_index_am_oid(name, false);
}

static Oid
parse_tablespace(const char *name)
{
	Oid tablespace = get_tablespace_oid(name, false);

	if (tablespace != MyDatabaseTableSpace && !pmb_may_create_in_tablespace(tablespace))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLESPACE, name);
	if (tablespace == GLOBALTABLESPACE_OID)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot move non-shared relation to tablespace \"%s\"", name)));
	return tablespace;
}

/* As in REINDEX, the last mention of an option counts. */
static PmbSwitchRequest
parse_request(const ReindexStmt *statement, const char *text, PmbObstacleFinder find_obstacle)
{
	PmbSwitchRequest request = {.statement = statement, .find_obstacle = find_obstacle};
	ParseState *state = make_parsestate(NULL);
	const char *tablespace = NULL;
	ListCell *lc;

	state->p_sourcetext = text;
	foreach(lc, statement->params)
	{
		DefElem *option = lfirst_node(DefElem, lc);

		if (strcmp(option->defname, "method") == 0)
			request.method = parse_method(option, state);
		else if (strcmp(option->defname, "concurrently") == 0)
			request.concurrently = defGetBoolean(option);
		else if (strcmp(option->defname, "verbose") == 0)
			request.verbose = defGetBoolean(option);
		else if (strcmp(option->defname, "tablespace") == 0)
			tablespace = defGetString(option);
		else
			ereport(ERROR,
					(errcode(ERRCODE_SYNTAX_ERROR),
					 errmsg("unrecognized REINDEX option \"%s\"", option->defname),
					 parser_errposition(state, option->location)));
	}
	if (tablespace != NULL)
		request.tablespace = parse_tablespace(tablespace);
	free_parsestate(state);
	return request;
}

/* For the tables and their indexes.  blocking.c has the reasons. */
static LOCKMODE
lock_mode(const PmbSwitchRequest *request)
{
	if (request->concurrently)
		return ShareUpdateExclusiveLock;
	return request->may_commit ? ShareRowExclusiveLock : AccessExclusiveLock;
}

/* Called by RangeVarGetRelidExtended before it locks an index, and again if the name then means another. */
static void
check_and_lock_table(const RangeVar *name, Oid index, Oid previous, void *arg)
{
	Lookup *lookup = arg;
	char kind = get_rel_relkind(index);
	Oid table;

	if (index != previous && OidIsValid(lookup->table))
	{
		UnlockRelationOid(lookup->table, lookup->mode);
		lookup->table = InvalidOid;
	}
	if (kind != '\0' && kind != RELKIND_INDEX && kind != RELKIND_PARTITIONED_INDEX)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not an index", name->relname)));
	table = IndexGetRelation(index, true);
	if (!OidIsValid(table))
		return;
	if (!pmb_may_reindex(table))
		aclcheck_error(PMB_MAY_NOT_REINDEX, OBJECT_INDEX, name->relname);
	pmb_check_not_catalog(table);
	pmb_check_not_being_switched(index);
	if (index != previous)
	{
		LockRelationOid(table, lookup->mode);
		lookup->table = table;
	}
}

/* Switch an index, unless it is gone.  A refusal is reported at the given level. */
static void
switch_index(Oid index, PmbSwitchRequest request, int level)
{
	List *members;

	/* Nobody else can use a temporary table, and a commit may empty it. */
	if (request.may_commit && OidIsValid(pmb_lock_index(index, lock_mode(&request))) &&
		get_rel_persistence(index) == RELPERSISTENCE_TEMP && !isOtherTempNamespace(get_rel_namespace(index)))
	{
		request.concurrently = false;
		request.may_commit = false;
	}

	members = pmb_lock_members(index, lock_mode(&request));
	if (members == NIL || !pmb_check_switch(members, &request, level))
		return;
	if (request.concurrently)
		pmb_switch_concurrently(index, &request);
	else
		pmb_switch_blocking(members, &request);
}

static void
switch_named_index(const PmbSwitchRequest *request)
{
	Lookup lookup = {.mode = lock_mode(request)};
	Oid index = RangeVarGetRelidExtended(request->statement->relation, lookup.mode, 0, check_and_lock_table, &lookup);

	switch_index(index, *request, ERROR);
}

/* The OIDs of a locked table's indexes that are btrees or pmbtrees.  An invalid one may well be a leftover. */
static List *
switchable_indexes(Oid relid, LOCKMODE mode)
{
	Relation table = table_open(relid, NoLock);
	List *indexes = RelationGetIndexList(table);
	ListCell *lc;

	foreach(lc, indexes)
	{
		Relation index = index_open(lfirst_oid(lc), mode);
		bool is_ours = index->rd_rel->relam == BTREE_AM_OID || index->rd_rel->relam == pmb_am_oid();
		bool is_usable = index->rd_rel->relkind == RELKIND_INDEX ? index->rd_index->indisvalid : index->rd_index->indisready;

		if (!is_ours || !is_usable)
			indexes = foreach_delete_current(indexes, lc);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return indexes;
}

/* Called by RangeVarGetRelidExtended before it locks a table. */
static void
check_table(const RangeVar *name, Oid table, Oid previous, void *arg)
{
	RangeVarCallbackMaintainsTable(name, table, previous, arg);
	pmb_check_not_catalog(table);
}

static void
switch_named_table(const PmbSwitchRequest *request)
{
	const RangeVar *name = request->statement->relation;
	Oid table = RangeVarGetRelidExtended(name, lock_mode(request), 0, check_table, NULL);
	List *indexes = switchable_indexes(table, lock_mode(request));
	ListCell *lc;

	if (indexes == NIL)
		ereport(NOTICE, (errmsg("table \"%s\" has no indexes to switch", name->relname)));
	foreach(lc, indexes)
		switch_index(lfirst_oid(lc), *request, WARNING);
}

static void
run_request(const ReindexStmt *statement, const char *text, bool is_top_level, PmbObstacleFinder find_obstacle)
{
	PmbSwitchRequest request = parse_request(statement, text, find_obstacle);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context;

	if (statement->kind != REINDEX_OBJECT_INDEX && statement->kind != REINDEX_OBJECT_TABLE)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("REINDEX option \"method\" applies only to an index or a table")));
	if (request.concurrently)
		PreventInTransactionBlock(is_top_level, "REINDEX CONCURRENTLY");
	request.may_commit = !IsInTransactionBlock(is_top_level);

	context = AllocSetContextCreate(request.may_commit ? PortalContext : caller, "pmbtree switch",
									ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	if (statement->kind == REINDEX_OBJECT_INDEX)
		switch_named_index(&request);
	else
		switch_named_table(&request);
	MemoryContextSwitchTo(request.may_commit ? CurTransactionContext : caller);
	MemoryContextDelete(context);
}

/*
 * Do what standard_ProcessUtility would, had it a case for this statement,
 * which is only read.  Unlike a plain REINDEX it changes the schema, so a
 * read-only transaction may not run it.
 */
void
pmb_run_switch(const ReindexStmt *statement, const char *text, bool is_top_level, PmbObstacleFinder find_obstacle)
{
	/* REINDEX fires event triggers from PostgreSQL 17. */
	bool has_events = command_tag_event_trigger_ok(CMDTAG_REINDEX);
	bool needs_cleanup;

	PreventCommandDuringRecovery("REINDEX");
	PreventCommandIfReadOnly("REINDEX (METHOD)");
	PreventCommandIfParallelMode("REINDEX");

	needs_cleanup = has_events && EventTriggerBeginCompleteQuery();
	PG_TRY();
	{
		if (has_events)
			EventTriggerDDLCommandStart((Node *) statement);
		run_request(statement, text, is_top_level, find_obstacle);
		if (has_events)
			EventTriggerDDLCommandEnd((Node *) statement);
	}
	PG_FINALLY();
	{
		if (needs_cleanup)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
	CommandCounterIncrement();
}
