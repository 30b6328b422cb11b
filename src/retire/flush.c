/*
 * flush.c
 *	  Writing the cells of a version to their leaves, in several processes if they are many.
 *
 * Any process may flush a node at any time, so a flusher needs no more than its visit to the
 * tree, and nobody waits for one.  The caller goes on until no node is left, whoever took it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"

#include "base/crashpoint.h"
#include "base/process.h"
#include "cache/absent.h"
#include "cache/buffer.h"
#include "retire/flush.h"
#include "retire/pace.h"
#include "retire/preread.h"

/* How many nodes ahead of a flush their pages are asked for. */
#define READ_AHEAD 64

/* Fewer nodes are not worth a process. */
#define MIN_SHARE PMB_SCALED(128, 2)

/* One of the equal shares of a version's nodes. */
typedef struct Task
{
	PmbTree *tree;
	uint64 generation;
	uint64 version;
	bool on_disk;
	int share;
	int nshares;
} Task;

static uint64
leaves_with_cells(const PmbNode *node)
{
	uint64 leaves = 0;

	for (int i = 0; i < node->nleaves; i++)
		leaves |= node->leaves[i].nbuffered > 0 ? pmb_leaf_bit(i) : 0;
	return leaves;
}

/* pmb_lock_waiting, once the pages to be written are cached. */
static PmbNode *
lock_to_flush(PmbHandle *handle, const PmbWaiting *waiting, int i, bool on_disk)
{
	PmbNode *node = pmb_lock_waiting(waiting, i, LW_EXCLUSIVE);

	if (node == NULL || !on_disk || !pmb_note_absent(handle, node, leaves_with_cells(node)))
		return node;
	pmb_unlock(node);
	pmb_await_absent(handle);
	return pmb_lock_waiting(waiting, i, LW_EXCLUSIVE);
}

/* Flush a task's share of the nodes that are waiting.  Returns false if there were none at all. */
static bool
flush_share(PmbHandle *handle, const Task *task, bool force)
{
	PmbWaiting waiting = pmb_list_waiting(task->tree, task->version);
	int from = (int) ((int64) waiting.n * task->share / task->nshares);
	int to = (int) ((int64) waiting.n * (task->share + 1) / task->nshares);

	/* Whoever has discarded the tree is waiting for a flusher to leave. */
	for (int i = from, asked = from; i < to && !(task->share > 0 && task->tree->registration.discarded); i++)
	{
		PmbNode *node;

		CHECK_FOR_INTERRUPTS();
		while (task->on_disk && asked < Min(i + READ_AHEAD, to))
			pmb_preread_node(handle, &waiting, asked++);
		node = lock_to_flush(handle, &waiting, i, task->on_disk);
		if (node == NULL)
			continue;
		if (task->share > 0)
			PMB_CRASH_POINT("large-flusher");
		if (force)
			pmb_buffer_force_out(handle, node);
		else
			pmb_buffer_flush_node(handle, node);
		pmb_unlock(node);
	}
	pfree(waiting.stubs);
	return waiting.n > 0;
}

static void
start_flushers(Task task)
{
	for (task.share = 1; task.share < task.nshares; task.share++)
	{
		BackgroundWorkerHandle *started = pmb_process_start("pmbtree flusher", "pmb_flusher_main", &task, sizeof(task), false);

		if (started != NULL)
			pfree(started);
		PMB_CRASH_POINT("large-flusher-started");
	}
}

/*
 * Flush the nodes that have cells of a version, and no others.  A leaf that cannot be read
 * is an error, or with force is given up.  The caller is inside the tree, and holds no node.
 */
void
pmb_flush_buffers(PmbHandle *handle, uint64 version, bool force)
{
	PmbTree *tree = handle->tree;
	bool on_disk = !tree->is_pmem && !pmb_pool_seems_cached(&handle->pool, tree->space.npages);
	Task task = {tree, handle->generation, version, on_disk, 0, 1};

	handle->pool.explicit_io = pmb_pace_flush(tree, on_disk);
	if (handle->pool.explicit_io && handle->storage.persistence != RELPERSISTENCE_TEMP && (!RecoveryInProgress() || HotStandbyActive()))
		task.nshares = Max(Min(pmb_retire_workers, (int) (tree->chain.lengths[PMB_WAITING] / MIN_SHARE)), 1);
	start_flushers(task);
	while (flush_share(handle, &task, force))
		task.nshares = 1;
	handle->pool.explicit_io = false;
}

void
pmb_flusher_main(Datum arg)
{
	Task task;

	memcpy(&task, MyBgworkerEntry->bgw_extra, sizeof(task));
	pmb_process_begin();

	/* After an error, the abort of this transaction leaves the tree. */
	StartTransactionCommand();
	pmb_visit_begin();
	if (pmb_visit_tree(task.tree, task.generation))
	{
		PmbHandle *handle = pmb_handle_for_file(&task.tree->registration.id, task.tree->registration.persistence);

		pmb_handle_attach(handle, task.tree);
		handle->pool.explicit_io = true;
		flush_share(handle, &task, false);
	}
	pmb_visit_end();
	CommitTransactionCommand();
}
