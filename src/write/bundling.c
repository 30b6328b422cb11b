/*
 * bundling.c
 *	  When a transaction's inserts may wait to share WAL records.
 *
 * A WAL record costs more than all the rest of an insert.  So in a transaction
 * with several, an entry goes into the tree at once, but its record waits in a
 * bundle.  Nothing needs that record while the row is uncommitted, except a later
 * change to the same node, the retiring of its version and a move of the index,
 * and all three write the bundle first.  Otherwise it is written before the commit.
 * After an abort it may be written or lost.
 *
 * Until then the tree is held in memory.  The index is not locked between
 * statements, as a btree is not, but the table's lock keeps it from being dropped
 * or rebuilt.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"

#include "log/bundle.h"
#include "write/bundling.h"

/* Each keeps a tree in memory, and a statement may touch any number of partitions. */
#define MAX_BUNDLING PMB_MAX_HOLDS

StaticAssertDecl(PMB_MAX_NESTING + PMB_BUNDLES_AT_ONCE <= PMB_MAX_VISITS, "any use can visit a record's trees");

typedef struct Bundling
{
	PmbHandle *handle;
	PmbTree *tree;
	uint64 generation;
	uint64 losses; /* the registry's count when it began */
	SubTransactionId since;
} Bundling;

/* In the order in which they began. */
static Bundling bundlings[MAX_BUNDLING];
static int nbundlings;
static bool committing;

/* This transaction's inserts into permanent indexes, counted up to 2. */
static int ninserts;

/* Whether the last transaction that had any had several. */
static bool expects_several;

static void
begin(PmbHandle *handle)
{
	/* A parallel worker commits nothing, and so would never write its bundles. */
	if (nbundlings == MAX_BUNDLING || committing || IsParallelWorker() || PMB_WITHOUT(PMB_SHARED_RECORDS))
		return;
	bundlings[nbundlings++] = (Bundling){handle, handle->tree, handle->generation, pmb_registry_losses(),
										 GetCurrentSubTransactionId()};
	pmb_hold_tree(handle->tree, pmb_bundling_finish);
	handle->bundling = true;
	handle->bundle = 0;
}

static void
end_latest(void)
{
	Bundling *bundling = &bundlings[--nbundlings];

	bundling->handle->bundling = false;
	pmb_release_tree(bundling->generation);
}

/*
 * Begin bundling if that is likely to pay.  The caller is about to insert, is
 * inside the tree, and holds no node.  A bundle of one insert is only extra work,
 * so a transaction's first waits only if the previous transaction had several.
 */
void
pmb_bundling_consider(PmbHandle *handle)
{
	if (!pmb_needs_wal(&handle->storage))
		return;
	if (ninserts < 2)
		ninserts++;
	if (!handle->bundling && (ninserts > 1 || expects_several))
		begin(handle);
}

/* Write the bundles of the last n bundlings as one WAL record, and end those. */
static void
finish_latest(int n)
{
	PmbStorage storages[PMB_BUNDLES_AT_ONCE];
	PmbBundle bundles[PMB_BUNDLES_AT_ONCE];
	int nbundles = 0;

	for (int i = 0; i < n; i++)
	{
		const Bundling *bundling = &bundlings[nbundlings - n + i];
		const PmbHandle *handle = bundling->handle;

		storages[i] = (PmbStorage){handle->storage.id, handle->storage.persistence, NULL}; /* it may be closed */

		/* A tree goes without loss when its index is moved, but not when its node file fails. */
		pmb_visit_begin();
		if (pmb_visit_to_finish(bundling->tree, bundling->generation))
			bundles[nbundles++] = (PmbBundle){&bundling->tree->log, &storages[i], handle->bundle};
		else if (pmb_registry_losses() != bundling->losses)
			elog(ERROR, "pmbtree index \"%s\" was unloaded before its inserts were logged", pmb_storage_name(&storages[i]));
	}
	pmb_bundles_write(bundles, nbundles);
	for (int i = 0; i < n; i++)
		pmb_visit_end();
	for (int i = 0; i < n; i++)
		end_latest();
}

/* Write the bundles that have records of this process, which holds no log partition. */
void
pmb_bundling_finish(void)
{
	while (nbundlings > 0)
		finish_latest(Min(nbundlings, PMB_BUNDLES_AT_ONCE));
}

/* Leave room for the indexes of the next statement. */
void
pmb_bundling_after_statement(void)
{
	if (nbundlings > MAX_BUNDLING / 2)
		pmb_bundling_finish();
}

/*
 * Write the bundles before a build discards an index's trees.  If it reuses the
 * files, as TRUNCATE may in logical replication, their log is gone already.
 */
void
pmb_bundling_before_build(PmbHandle *handle)
{
	for (int i = 0; i < nbundlings; i++)
	{
		if (bundlings[i].handle == handle)
		{
			Bundling emptied = bundlings[i];

			memmove(&bundlings[i], &bundlings[i + 1], (nbundlings - i - 1) * sizeof(Bundling));
			bundlings[nbundlings - 1] = emptied;
			end_latest();
		}
	}
	pmb_bundling_finish();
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
	if (ninserts > 0)
		expects_several = ninserts > 1;
	ninserts = 0;
}
