/*
 * guard.c
 *	  Keeping redo apart from loads, and its errors from stopping the server.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "redo/redo.h"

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

/*
 * Replay a record so that a load sees all of it or none.  The main fork comes
 * first, and then, with errors caught, the pool or the loaded tree.
 */
void
pmb_redo_exclusively(const RelFileLocator *locator, XLogReaderState *record,
					 void (*on_pages)(XLogReaderState *record), PmbRedoAction on_pool, bool only_if_loaded)
{
	PmbFileId id = {*locator, INVALID_PROC_NUMBER};
	uint32 holdoff = InterruptHoldoffCount;
	PmbHandle *handle = NULL;
	ErrorData *error = NULL;
	PmbTree *tree;
	bool loaded;

	pmb_visit_begin();
	tree = pmb_registry_visit_or_exclude(&id);
	if (tree != NULL)
		pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	loaded = tree != NULL && tree->registration.loaded;

	if (on_pages != NULL)
		on_pages(record);
	if (on_pool != NULL && (loaded || !only_if_loaded))
	{
		pmb_handle_close_all(PMB_REDO_HANDLES);
		handle = pmb_handle_for_file(&id, RELPERSISTENCE_PERMANENT);
		if (loaded)
			pmb_handle_attach(handle, tree);
		error = attempt(on_pool, handle, record, holdoff);
	}
	if (error != NULL && only_if_loaded)
		handle_tree_error(handle, error);
	else if (error != NULL)
		handle_pool_error(handle, error);

	if (tree != NULL)
		pmb_gate_leave(&tree->load_gate);
	else if (error == NULL)
		pmb_registry_end_exclusion();
	pmb_visit_end();

	if (error != NULL)
	{
		FreeErrorData(error);
		pmb_discard_file(&id);
	}
}
