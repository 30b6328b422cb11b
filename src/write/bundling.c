/*
 * bundling.c
 *	  When a statement's inserts may wait to share WAL records.
 *
 * A WAL record costs more than all the rest of an insert.  So from a statement's
 * second row on, an entry goes into the tree at once, but its record waits in a
 * bundle.  Nothing needs that record while the row is uncommitted, except a later
 * change to the same node and the retiring of its version, and both write the
 * bundle first.  Otherwise it is written at the end of the statement, and in any
 * case before the commit.  After an abort it may be written or lost.
 *
 * Until then the tree must stay loaded, and its files must not be copied.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"

#include "log/bundle.h"
#include "write/bundling.h"

/* Each keeps a tree in memory, and a statement may touch any number of partitions. */
#define MAX_BUNDLING 32

typedef struct Bundling
{
	PmbHandle *handle;
	LockRelId lock;
	SubTransactionId since;
} Bundling;

/* In the order in which they began. */
static Bundling bundlings[MAX_BUNDLING];
static int nbundlings;
static bool committing;

static void
begin(PmbHandle *handle)
{
	Relation rel = handle->storage.rel;
	Bundling *bundling = &bundlings[nbundlings];

	if (nbundlings == MAX_BUNDLING || committing || !pmb_needs_wal(&handle->storage) ||
		PMB_WITHOUT(PMB_SHARED_RECORDS) || !CheckRelationLockedByMe(rel, RowExclusiveLock, false))
		return;

	/* COPY unlocks an index before any hook can run.  Holding the lock again never waits. */
	*bundling = (Bundling){handle, rel->rd_lockInfo.lockRelId, GetCurrentSubTransactionId()};
	LockRelationIdForSession(&bundling->lock, RowExclusiveLock);
	pmb_hold_tree(handle->tree, pmb_bundling_finish);
	handle->bundling = true;
	handle->bundle = 0;
	nbundlings++;
}

static void
end_latest(void)
{
	Bundling *bundling = &bundlings[--nbundlings];
	PmbHandle *handle = bundling->handle;

	handle->bundling = false;
	pmb_release_tree(handle->tree, handle->generation);
	UnlockRelationIdForSession(&bundling->lock, RowExclusiveLock);
}

/* Begin bundling, for an insert that is not its statement's first.  It is inside the tree, and holds no node. */
void
pmb_bundling_consider(PmbHandle *handle)
{
	if (unlikely(!handle->bundling))
		begin(handle);
}

/*
 * Write the bundles that have records of this process, which holds no log
 * partition.
 */
void
pmb_bundling_finish(void)
{
	while (nbundlings > 0)
	{
		PmbHandle *handle = bundlings[nbundlings - 1].handle;
		PmbStorage storage = {handle->storage.id, handle->storage.persistence, NULL}; /* it may be closed */

		/* Our lock keeps out whatever discards a tree, unless its node file fails. */
		pmb_visit_begin();
		if (!pmb_visit_held(handle->tree, handle->generation))
			elog(ERROR, "pmbtree index \"%s\" was unloaded before its inserts were logged", pmb_storage_name(&storage));
		pmb_bundle_write(&handle->tree->log, &storage, handle->bundle);
		pmb_visit_end();
		end_latest();
	}
}

/* Stop relying on bundles whose records of this process have all been rolled back. */
void
pmb_bundling_abandon(SubTransactionId aborted)
{
	while (nbundlings > 0 && bundlings[nbundlings - 1].since >= aborted)
		end_latest();
}

/* Write the bundles and begin no more, since another extension's callback may yet insert. */
void
pmb_bundling_before_commit(void)
{
	committing = true;
	pmb_bundling_finish();
}

void
pmb_bundling_after_transaction(void)
{
	pmb_bundling_abandon(TopSubTransactionId);
	committing = false;
}
