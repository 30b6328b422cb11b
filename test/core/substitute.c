/*
 * substitute.c
 *	  A test module that makes CREATE INDEX build a pmbtree in place of a btree.
 *
 * The statement's text stays as it is, and so does the suites' echo of it.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static ProcessUtility_hook_type next_process_utility;

/* Names of tests, each between spaces.  The file "differences" explains the two lists. */
static char *keep_unique_in;
static char *mirror_in;

/* A test's sessions are called "pg_regress/NAME" or "isolation/NAME/SESSION". */
static bool
test_is_among(const char *names)
{
	const char *slash = strchr(application_name, '/');

	return slash != NULL && strstr(names, psprintf(" %.*s ", (int) strcspn(slash + 1, "/"), slash + 1)) != NULL;
}

/* Before 18, a partitioned table's unique index must be a btree. */
static bool
unique_stays_btree(const RangeVar *table)
{
	return test_is_among(keep_unique_in) ||
		   (PG_VERSION_NUM < 180000 && get_rel_relkind(RangeVarGetRelid(table, NoLock, true)) == RELKIND_PARTITIONED_TABLE);
}

/* Core makes an IndexStmt for a constraint and for LIKE too, which must keep their method. */
static bool
should_substitute(const IndexStmt *statement)
{
	return !statement->isconstraint && !statement->transformed &&
		   strcmp(statement->accessMethod, DEFAULT_INDEX_TYPE) == 0 &&
		   !(statement->unique && unique_stays_btree(statement->relation)) &&
		   OidIsValid(get_am_oid("pmbtree", true));
}

static bool
extends_btree(const Node *statement)
{
	if (IsA(statement, CreateOpClassStmt))
		return strcmp(((const CreateOpClassStmt *) statement)->amname, DEFAULT_INDEX_TYPE) == 0;
	return IsA(statement, AlterOpFamilyStmt) &&
		   strcmp(((const AlterOpFamilyStmt *) statement)->amname, DEFAULT_INDEX_TYPE) == 0;
}

static void
mirror_classes(void)
{
	if (SPI_connect() != SPI_OK_CONNECT ||
		SPI_execute("SELECT pmbtree.pmbtree_mirror_opclasses()", false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not mirror the operator classes");
	SPI_finish();
}

static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *environment, DestReceiver *receiver,
				QueryCompletion *completion)
{
	bool mirror = extends_btree(planned->utilityStmt) && test_is_among(mirror_in);

	if (IsA(planned->utilityStmt, IndexStmt) && should_substitute((IndexStmt *) planned->utilityStmt))
	{
		planned = copyObject(planned);
		((IndexStmt *) planned->utilityStmt)->accessMethod = pstrdup("pmbtree");
		elog(LOG_SERVER_ONLY, "substituted pmbtree for btree");
	}
	next_process_utility(planned, text, read_only_tree, context, params, environment, receiver, completion);
	if (mirror)
		mirror_classes();
}

void
_PG_init(void)
{
	DefineCustomStringVariable("substitute.keep_unique_in", "Tests whose unique indexes stay btrees.", NULL,
							   &keep_unique_in, "", PGC_POSTMASTER, GUC_NO_SHOW_ALL, NULL, NULL, NULL);
	DefineCustomStringVariable("substitute.mirror_in", "Tests whose operator classes are mirrored.", NULL,
							   &mirror_in, "", PGC_POSTMASTER, GUC_NO_SHOW_ALL, NULL, NULL, NULL);
	next_process_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
