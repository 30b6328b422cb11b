/*
 * guard.c
 *	  Keeping redo apart from loads, and its errors from stopping the server.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "cache/saved.h"
#include "redo/redo.h"

#define MAX_SPOILED_LOADS 3

/* The startup process has no transaction whose abort would do this. */
static ErrorData *
recover_from_error(MemoryContext context, uint32 holdoff)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();

	HOLD_INTERRUPTS();
	LWLockReleaseAll();
	pgstat_report_wait_end();
	pmb_abort_buffer_io();
	ReleaseAuxProcessResources(false);
	AtEOXact_Files(false);
	InterruptHoldoffCount = holdoff;
	return error;
}

/* Returns the error that the action raised, or NULL. */
static ErrorData *
attempt(PmbRedoAction action, PmbHandle *handle, XLogReaderState *record, uint32 holdoff)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		action(handle, record);
	}
	PG_CATCH();
	{
		error = recover_from_error(context, holdoff);
	}
	PG_END_TRY();
	return error;
}

/*
 * Damage gives up on the index.  Anything else, such as a full disk, is the
 * server's trouble: recovery stops, and loses nothing by starting again.
 */
static void
handle_pool_error(PmbHandle *handle, ErrorData *error)
{
	if (error->sqlerrcode != ERRCODE_INDEX_CORRUPTED && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	pmb_damage_note(&handle->storage.id, error);
}

/* A tree is only a cache.  The next load will meet any damage again. */
static void
handle_tree_error(PmbHandle *handle, const ErrorData *error)
{
	ereport(LOG,
			(errmsg("dropping pmbtree index \"%s\" from memory: %s",
					pmb_storage_name(&handle->storage), error->message)));
}

static PmbHandle *
handle_of(const PmbFileId *id)
{
	pmb_handle_close_all(PMB_REDO_HANDLES);
	return pmb_handle_for_file(id, RELPERSISTENCE_PERMANENT);
}

/* Run an action that changes no file of an index.  Returns false if that raised an error, and the tree is then gone. */
bool
pmb_redo_read_tree(const PmbFileId *id, PmbRedoAction action)
{
	PmbHandle *handle = handle_of(id);
	ErrorData *error = attempt(action, handle, NULL, InterruptHoldoffCount);

	if (error == NULL)
		return true;
	pmb_visit_end_all();
	handle_tree_error(handle, error);
	pmb_discard_file(id);
	return false;
}

/* Make a load that is under way start over.  If that keeps happening it would never end, so then wait for it. */
static void
get_past_load(const PmbFileId *id, PmbTree *tree)
{
	PmbHandle *handle = handle_of(id);
	uint64 generation = tree->registration.generation;

	if (++handle->spoiled_loads > MAX_SPOILED_LOADS)
	{
		pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
		pmb_gate_leave(&tree->load_gate);
		handle->spoiled_loads = 0;
	}
	pmb_visit->tree = NULL;
	if (handle->spoiled_loads > 0 || !tree->registration.loaded)
		pmb_discard_generation(tree, generation);
}

/* Enter the redo gate of a file's tree.  If it has none, return NULL and keep any from being added. */
static PmbTree *
enter_tree(const PmbFileId *id, bool changes_pool)
{
	PmbTree *tree;

	while ((tree = pmb_registry_visit_or_exclude(id)) != NULL)
	{
		pmb_gate_enter(&tree->redo_gate, PMB_WAIT_LOAD);
		if (!changes_pool || !tree->backlog.active)
			break;
		pmb_gate_leave(&tree->redo_gate);
		get_past_load(id, tree);
	}
	return tree;
}

/* Replay a record so that a load sees all of it or none.  Errors in the tree and in the pool are caught. */
void
pmb_redo_exclusively(const RelFileLocator *locator, XLogReaderState *record, const PmbRedoSteps *steps)
{
	PmbFileId id = {*locator, INVALID_PROC_NUMBER};
	uint32 holdoff = InterruptHoldoffCount;
	PmbHandle *handle = NULL;
	ErrorData *tree_error = NULL;
	ErrorData *pool_error = NULL;
	PmbTree *tree;
	bool follows;
	PmbRedoSteps only_pages = {.on_pages = steps->on_pages};

	/* See resume.c.  No tree is loaded that early. */
	if (unlikely(record->EndRecPtr <= pmb_standby_saved_at()) && (steps->on_free_pages != NULL || steps->on_pool != NULL) &&
		pmb_saved_has_pool(&id))
		steps = &only_pages;
	pmb_restart_note_replayed(record->EndRecPtr);

	pmb_visit_begin();
	tree = enter_tree(&id, steps->on_pool != NULL);
	follows = tree != NULL && (pmb_tree_is_loaded(tree) || tree->backlog.active);
	if (follows || steps->on_free_pages != NULL || steps->on_pool != NULL)
		handle = handle_of(&id);
	if (follows)
		pmb_handle_attach(handle, tree);

	if (steps->on_pages != NULL)
		steps->on_pages(record);
	if (steps->on_free_pages != NULL && (pool_error = attempt(steps->on_free_pages, handle, record, holdoff)) != NULL)
		handle_pool_error(handle, pool_error);
	else if (follows && steps->on_tree != NULL && (tree_error = attempt(steps->on_tree, handle, record, holdoff)) != NULL)
	{
		handle_tree_error(handle, tree_error);
		pmb_registry_condemn(tree);
	}
	if (steps->on_pool != NULL)
	{
		if (!follows || tree_error != NULL)
			handle->tree = NULL;
		if ((pool_error = attempt(steps->on_pool, handle, record, holdoff)) != NULL)
			handle_pool_error(handle, pool_error);
	}

	if (tree != NULL)
		pmb_gate_leave(&tree->redo_gate);
	else if (pool_error == NULL)
		pmb_registry_end_exclusion();
	pmb_visit_end();
	if (tree_error != NULL || pool_error != NULL)
		pmb_discard_file(&id);
}
