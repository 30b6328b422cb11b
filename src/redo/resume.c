/*
 * resume.c
 *	  Taking up the trees that a standby saved when it stopped.
 *
 * It replays again from its last restartpoint, and lets no query in before the point
 * where it stopped.  Up to there, the pool of a saved tree has every record already,
 * and was synced.  Storing them again would wipe entries that the tree has flushed since,
 * so pmb_redo_exclusively leaves such a pool alone.  Before the first record beyond that
 * point, redo restores the trees that no query has, so that they all follow it.
 */
#include "postgres.h"

#include "access/xlog_internal.h"

#include "cache/saved.h"
#include "redo/redo.h"

static bool has_saved_trees;

/* When redo starts.  Only an archive recovery is sure to get as far as the last one did. */
void
pmb_resume_begin(void)
{
	has_saved_trees = InArchiveRecovery && !XLogRecPtrIsInvalid(pmb_standby_saved_at());
	if (!has_saved_trees)
		pmb_node_files_remove_saved(InvalidOid);
}

static void
restore_tree(PmbHandle *handle, XLogReaderState *unused)
{
	PmbTree *tree;

	pmb_visit_begin();
	tree = pmb_registry_visit(&handle->storage);
	pmb_handle_attach(handle, tree);
	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	if (!tree->registration.loaded)
		pmb_tree_restore(handle);
	pmb_gate_leave(&tree->load_gate);
	pmb_visit_end();
}

/* Call before each record. */
void
pmb_resume_before(const XLogReaderState *record)
{
	ListCell *lc;

	if (likely(!has_saved_trees) || record->EndRecPtr <= pmb_standby_saved_at())
		return;
	has_saved_trees = false;
	foreach(lc, pmb_node_files_saved())
		pmb_redo_read_tree(lfirst(lc), restore_tree);
	pmb_node_files_remove_saved(InvalidOid);
}
