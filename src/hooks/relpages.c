/*
 * relpages.c
 *	  Keeping the pool in pg_class.relpages.
 *
 * A build and ANALYZE set relpages to the size of the main fork, and no callback of
 * the index follows in every case.  But the update invalidates the index's relcache
 * entry.  So utility statements and autovacuum note what is invalidated, and correct
 * the pmbtrees among that while they still have the tables locked.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "am/identify.h"
#include "hooks/relpages.h"
#include "pool/pool.h"

static bool in_statement;
static List *invalidated;

static bool
is_watching(void)
{
	return (in_statement || MyBackendType == B_AUTOVAC_WORKER) && IsTransactionState() && !IsBinaryUpgrade;
}

static void
note_invalidation(Datum arg, Oid relid)
{
	MemoryContext caller;

	if (!OidIsValid(relid) || !is_watching())
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	invalidated = lappend_oid(invalidated, relid);
	MemoryContextSwitchTo(caller);
}

void
pmb_relpages_init(void)
{
	CacheRegisterRelcacheCallback(note_invalidation, 0);
}

/* Say whether a statement is running that may build or analyze an index.  Returns what was said before. */
bool
pmb_relpages_watch(bool on)
{
	bool before = in_statement;

	in_statement = on;
	return before;
}

/* May a statement of this kind analyze an index, or build one that has entries? */
bool
pmb_may_set_relpages(NodeTag kind)
{
	return kind == T_VacuumStmt || kind == T_IndexStmt || kind == T_ReindexStmt || kind == T_RepackStmt ||
		   kind == T_AlterTableStmt || kind == T_RefreshMatViewStmt;
}

/* Does this process hold a lock that keeps others from setting the statistics of a table's indexes? */
static bool
excludes_analyze(Oid table)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	for (LOCKMODE mode = ShareUpdateExclusiveLock; mode <= AccessExclusiveLock; mode++)
	{
		if (pmb_holds_lock(&tag, mode))
			return true;
	}
	return false;
}

/* A relpages of 0 stays, since it says that there are no statistics yet.  A pool of one block is not worth an update. */
static void
correct_index(Relation index)
{
	PmbStorage storage = {pmb_file_id(index), index->rd_rel->relpersistence, index};
	BlockNumber log_blocks;
	uint64 pool_blocks;

	if (index->rd_rel->relkind != RELKIND_INDEX || index->rd_rel->relpages == 0 || RELATION_IS_OTHER_TEMP(index))
		return;
	pool_blocks = (uint64) pmb_pool_file_pages(&storage) * PMB_PAGE_SIZE / BLCKSZ;
	if (pool_blocks <= 1)
		return;
	log_blocks = RelationGetNumberOfBlocks(index);
	if ((BlockNumber) index->rd_rel->relpages <= log_blocks)
		pmb_set_index_statistics(index, log_blocks + (BlockNumber) pool_blocks, index->rd_rel->reltuples);
}

static void
correct_if_ours(Oid relid)
{
	Relation index;

	if (!pmb_is_index_oid(relid) || !excludes_analyze(IndexGetRelation(relid, true)) ||
		!ConditionalLockRelationOid(relid, AccessShareLock))
		return;
	index = try_relation_open(relid, NoLock);
	if (index != NULL)
	{
		correct_index(index);
		relation_close(index, NoLock);
	}
	UnlockRelationOid(relid, AccessShareLock);
}

/* An update in place reaches this process's caches with its next command, or through the shared queue. */
static void
see_own_updates(void)
{
	(void) GetCurrentCommandId(true);
	CommandCounterIncrement();
	AcceptInvalidationMessages();
}

/* For the end of a watched statement, and before each commit. */
void
pmb_relpages_correct(void)
{
	List *relids;
	ListCell *lc;

	if (!is_watching() || !OidIsValid(MyDatabaseId) || IsInParallelMode() || RecoveryInProgress())
		return;
	see_own_updates();
	relids = list_copy(invalidated);
	list_free(invalidated);
	invalidated = NIL;

	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	foreach(lc, relids)
		correct_if_ours(lfirst_oid(lc));
	list_free(relids);
	see_own_updates();
}
