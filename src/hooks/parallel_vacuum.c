/*
 * parallel_vacuum.c
 *	  Letting VACUUM give its workers the large pmbtrees.
 *
 * Core gives a worker only an index whose main fork reaches
 * min_parallel_index_scan_size, and a pmbtree's holds just the log.  There is no
 * hook for one table or index, so the threshold is lifted for a whole statement.
 * That admits its small indexes too, and is done only if those that it admits
 * reach the threshold on average.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"

#include "am/identify.h"
#include "cache/handle.h"
#include "hooks/hooks.h"

/* The indexes that lifting the threshold may admit. */
typedef struct Admitted
{
	Oid am; /* pmbtree's */
	int64 count;
	int64 blocks;
} Admitted;

/* Never waits, since VACUUM may have been told not to, and has yet to check privileges. */
static int64
pool_blocks(Oid relid)
{
	Relation index;
	int64 blocks = 0;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return 0;
	index = try_relation_open(relid, NoLock);
	if (index != NULL)
	{
		blocks = (int64) (pmb_index_pool_bytes(index) / BLCKSZ);
		relation_close(index, NoLock);
	}
	UnlockRelationOid(relid, AccessShareLock);
	return blocks;
}

static void
count_index(Admitted *admitted, Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class row;

	if (!HeapTupleIsValid(tuple))
		return;
	row = (Form_pg_class) GETSTRUCT(tuple);
	if (row->relkind == RELKIND_INDEX && row->relpersistence != RELPERSISTENCE_TEMP &&
		(row->relam == admitted->am || row->relpages < min_parallel_index_scan_size))
	{
		admitted->count++;
		admitted->blocks += row->relam == admitted->am ? pool_blocks(relid) : row->relpages;
	}
	ReleaseSysCache(tuple);
}

/* Count the indexes of a table, or with InvalidOid those of the database. */
static void
count_indexes(Admitted *admitted, Oid table)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, OidIsValid(table), NULL, OidIsValid(table) ? 1 : 0, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		count_index(admitted, ((Form_pg_index) GETSTRUCT(tuple))->indexrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Count those of a table and its descendants.  None is locked, and find_all_inheritors would fail if one were dropped meanwhile. */
static void
count_hierarchy(Admitted *admitted, Oid table)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	count_indexes(admitted, table);
	ScanKeyInit(&key, Anum_pg_inherits_inhparent, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, InheritsParentIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_inherits row = (Form_pg_inherits) GETSTRUCT(tuple);

		/* A child of several parents counts under its first. */
		if (row->inhseqno == 1)
			count_hierarchy(admitted, row->inhrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static bool
should_lift_threshold(const VacuumStmt *statement)
{
	Admitted admitted = {.am = pmb_am_oid()};
	ListCell *lc;

	if (!statement->is_vacuumcmd || !OidIsValid(admitted.am))
		return false;
	if (statement->rels == NIL)
		count_indexes(&admitted, InvalidOid);
	foreach(lc, statement->rels)
	{
		const RangeVar *name = lfirst_node(VacuumRelation, lc)->relation;
		Oid table = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

		if (OidIsValid(table))
			count_hierarchy(&admitted, table);
	}
	return admitted.count > 0 && admitted.blocks >= admitted.count * min_parallel_index_scan_size;
}

/* Run a VacuumStmt.  It commits as it goes, so the setting is changed behind the back of guc.c. */
void
pmb_vacuum_process_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text, bool read_only_tree,
						   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
						   DestReceiver *receiver, QueryCompletion *completion)
{
	int threshold = min_parallel_index_scan_size;

	PG_TRY();
	{
		if (should_lift_threshold(castNode(VacuumStmt, planned->utilityStmt)))
			min_parallel_index_scan_size = 0;
		next(planned, text, read_only_tree, context, params, environment, receiver, completion);
	}
	PG_FINALLY();
	{
		min_parallel_index_scan_size = threshold;
	}
	PG_END_TRY();
}
