/*
 * backlog.c
 *	  Loading a standby's tree while redo goes on.
 *
 * Redo notes where it appends to the log.  The load makes the tree as of one
 * moment, and then applies what has come since.  The two meet in the redo gate,
 * which the load holds only for a few blocks at a time.  A record that changes the
 * pool cannot be left for later, so for that redo discards the tree.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"

#include "cache/standby.h"

/* With no more left than this, the load finishes in the gate. */
#define SHORT_BACKLOG 16

/* Reset a tree for a load.  If the server is in recovery, redo keeps a backlog for it from now on. */
void
pmb_backlog_begin(PmbTree *tree)
{
	pmb_gate_enter(&tree->redo_gate, PMB_WAIT_LOAD);
	pmb_tree_reset(tree);
	tree->standby = tree->backlog.active = RecoveryInProgress();
	pmb_gate_leave(&tree->redo_gate);
}

/* For redo. */
void
pmb_backlog_add(PmbTree *tree, PmbAppended appended)
{
	PmbBacklog *backlog = &tree->backlog;
	PmbAppended *last = backlog->n > 0 ? &backlog->items[backlog->n - 1] : NULL;

	Assert(pmb_gate_is_mine(&tree->redo_gate) && backlog->active);
	if (last != NULL && last->block == appended.block && last->offset + last->len == appended.offset)
	{
		last->len += appended.len;
		return;
	}
	if (backlog->items == NULL || backlog->n == backlog->capacity)
	{
		uint32 capacity = 2 * backlog->capacity + SHORT_BACKLOG;
		PmbAppended *items = pmb_alloc_raw(&tree->arena, capacity * sizeof(PmbAppended));

		if (backlog->items != NULL)
		{
			memcpy(items, backlog->items, backlog->n * sizeof(PmbAppended));
			pmb_free(&tree->arena, backlog->items);
		}
		backlog->items = items;
		backlog->capacity = capacity;
	}
	backlog->items[backlog->n++] = appended;
}

/* Empty the backlog into a palloc'd array.  The caller stays in the gate if it was short. */
static uint32
take_backlog(PmbTree *tree, PmbAppended **items)
{
	uint32 n;

	pmb_gate_enter(&tree->redo_gate, PMB_WAIT_LOAD);
	n = tree->registration.discarded ? 0 : tree->backlog.n;
	*items = palloc(n * sizeof(PmbAppended));
	if (n > 0)
		memcpy(*items, tree->backlog.items, n * sizeof(PmbAppended));
	tree->backlog.n = 0;
	if (n > SHORT_BACKLOG)
		pmb_gate_leave(&tree->redo_gate);
	return n;
}

/* Read again the blocks that have changed, until a survey is of one moment.  Returns the size of the log then. */
uint32
pmb_backlog_settle(PmbHandle *handle, uint64 build_id, PmbLogSurvey *survey)
{
	uint32 nblocks;
	uint32 n;

	do
	{
		PmbAppended *items;

		n = take_backlog(handle->tree, &items);
		for (uint32 i = 0; i < n; i++)
			pmb_log_survey_block(survey, &handle->storage, build_id, items[i].block);
		pfree(items);
	} while (n > SHORT_BACKLOG);
	nblocks = pmb_meta_read(&handle->storage).nblocks;
	pmb_gate_leave(&handle->tree->redo_gate);
	return nblocks;
}

static void
catch_up(PmbHandle *handle, const PmbAppended *items, uint32 n)
{
	for (const PmbAppended *item = items; item < items + n && !handle->tree->registration.discarded; item++)
	{
		PGAlignedBlock copy;

		CHECK_FOR_INTERRUPTS();
		pmb_log_page_copy(&handle->storage, item->block, handle->tree->log.build_id, &copy);
		pmb_tree_follow(handle, *item, pmb_log_page_header(copy.data), copy.data + item->offset);
	}
}

/* Bring a tree that has just been made up to date, and mark it as loaded. */
void
pmb_backlog_end(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	uint32 n;

	do
	{
		PmbAppended *items;

		n = take_backlog(tree, &items);
		catch_up(handle, items, n);
		pfree(items);
	} while (n > SHORT_BACKLOG);

	if (tree->backlog.items != NULL)
		pmb_free(&tree->arena, tree->backlog.items);
	tree->backlog = (PmbBacklog){0};
	if (!tree->registration.discarded)
		pmb_registry_mark_loaded(tree);
	pmb_gate_leave(&tree->redo_gate);
}
