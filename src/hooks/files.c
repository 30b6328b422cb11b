/*
 * files.c
 *	  Keeping pools and trees in step with an index's files, which core moves and drops.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/identify.h"
#include "build/clone.h"
#include "cache/handle.h"
#include "hooks/catalog.h"
#include "hooks/hooks.h"

/* An index that this transaction has dropped. */
typedef struct Dropped
{
	PmbFileId id;
	SubTransactionId dropped_in;
} Dropped;

static List *dropped_indexes;

/*
 * Core announces a new file alike when SET TABLESPACE has just made it and when
 * two indexes have exchanged theirs.  Only the first is nobody's and has no pool.
 * The old files stay until the transaction ends, and so does their tree.
 */
void
pmb_files_after_alter(Oid relid)
{
	Relation index = RelationIdGetRelation(relid);
	HeapTuple tuple = pmb_altered_row(RelationRelationId, ClassOidIndexId, relid);
	Form_pg_class row = (Form_pg_class) GETSTRUCT(tuple);
	PmbStorage from = {pmb_file_id(index), index->rd_rel->relpersistence, index};
	PmbStorage to = from;

	pmb_locator_spc(to.id.locator) = OidIsValid(row->reltablespace) ? row->reltablespace : MyDatabaseTableSpace;
	pmb_locator_number(to.id.locator) = row->relfilenode;
	if (RELKIND_HAS_STORAGE(row->relkind) && !pmb_same_file(&from.id, &to.id))
	{
		pmb_require_preload();
		if (pmb_pool_exists(&to.id) || OidIsValid(pmb_owner_of_file(&to.id)))
			pmb_registry_set_owner(&to.id, relid);
		else
		{
			pmb_clone_bundles(&from, &to);
			pmb_clone_pool(&from, &to);
		}
	}
	heap_freetuple(tuple);
	RelationClose(index);
}

/* pg_repack exchanges two indexes' files without a word, and then drops one of them. */
static void
find_new_owners(Oid relid)
{
	List *ids = pmb_registry_files_of(relid);
	ListCell *lc;

	foreach(lc, ids)
	{
		Oid owner = pmb_owner_of_file(lfirst(lc));

		if (OidIsValid(owner) && owner != relid)
			pmb_registry_set_owner(lfirst(lc), owner);
	}
	list_free_deep(ids);
}

/*
 * Discard the trees of the files that the transaction's end will remove.  Its
 * locks are still held, so the worker cannot be writing to them.
 */
static void
discard_doomed(bool at_commit)
{
	RelFileLocator *locators;
	int n = smgrGetPendingDeletes(at_commit, &locators);

	for (int i = 0; i < n; i++)
	{
		PmbFileId id = {locators[i], INVALID_PROC_NUMBER};

		pmb_discard_file(&id);
	}
	if (n > 0)
		pfree(locators);
}

static void
note_dropped(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Dropped *dropped = palloc(sizeof(Dropped));

	*dropped = (Dropped){pmb_file_id(rel), GetCurrentSubTransactionId()};
	dropped_indexes = lappend(dropped_indexes, dropped);
	MemoryContextSwitchTo(caller);
	RelationClose(rel);
}

/* Files whose drop is rolled back may meanwhile have been loaded for another index. */
static void
discard_undropped(SubTransactionId aborted)
{
	while (dropped_indexes != NIL && ((Dropped *) llast(dropped_indexes))->dropped_in >= aborted)
	{
		pmb_discard_file(&((Dropped *) llast(dropped_indexes))->id);
		dropped_indexes = list_delete_last(dropped_indexes);
	}
}

/*
 * Core does not list the doomed files of temporary indexes.  And ALTER TABLE
 * may hand a dropped index's files to a new one, whose OID the tree must have.
 * A concurrent drop does neither, and is announced while others still insert.
 */
void
pmb_files_before_drop(Oid relid, int drop_flags)
{
	if (get_rel_relkind(relid) != RELKIND_INDEX || !pmb_is_index_oid(relid))
		return;
	find_new_owners(relid);
	if ((drop_flags & PERFORM_DELETION_CONCURRENTLY) != 0)
		return;

	/* A cascade has locked only the index so far, and the table's writers may have bundles.  Core is about to wait for them too. */
	if ((drop_flags & PERFORM_DELETION_CONCURRENT_LOCK) == 0)
		LockRelationOid(IndexGetRelation(relid, false), AccessExclusiveLock);
	pmb_let_go_of_trees();
	pmb_discard_relation(relid);
	note_dropped(relid);
}

/* The transaction's bundles are written, and it still holds its locks. */
void
pmb_files_before_commit(void)
{
	discard_doomed(true);
}

/* The transaction or subtransaction has left every tree, and still holds its locks. */
void
pmb_files_at_abort(SubTransactionId aborted)
{
	discard_doomed(false);
	discard_undropped(aborted);
}

void
pmb_files_after_commit(void)
{
	dropped_indexes = NIL;
}
