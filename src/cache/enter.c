/*
 * enter.c
 *	  Beginning a visit to an index's tree, which may have to be loaded first.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "cache/load.h"

/*
 * Find the index's tree, loading it if need be.  One of another build is
 * discarded: files can be replaced without a word to this extension.
 */
static void
find_or_load(PmbHandle *handle)
{
	PmbTree *tree;
	bool loaded_here;

	/* The load may need the memory of the trees that this process holds. */
	pmb_let_go_of_trees();

	tree = pmb_registry_visit(&handle->storage);
	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	loaded_here = !tree->registration.loaded;
	if (loaded_here)
	{
		pmb_handle_attach(handle, tree);
		pmb_load(handle);
		pmb_registry_mark_loaded(tree);
	}
	pmb_gate_leave(&tree->load_gate);

	if (!loaded_here && pmb_checked_meta(handle).build_id != tree->log.build_id)
	{
		uint64 generation = tree->registration.generation;

		pmb_visit->tree = NULL;
		pmb_discard_generation(tree, generation);
		return;
	}
	pmb_handle_attach(handle, tree);
}

/* A standby's tree knows neither its free space nor its log's pages. */
static inline bool
outlived_recovery(const PmbTree *tree)
{
	return unlikely(tree->standby) && !RecoveryInProgress();
}

/* Begin a visit to the index's tree.  The caller holds no lock within it. */
void
pmb_enter(PmbHandle *handle)
{
	pmb_visit_begin();
	for (;;)
	{
		PmbTree *tree = handle->tree;

		if (unlikely(tree == NULL || !pmb_visit_tree(tree, handle->generation)))
			find_or_load(handle);
		else if (outlived_recovery(tree))
		{
			pmb_visit->tree = NULL;
			pmb_discard_generation(tree, handle->generation);
		}
		else
			break;
	}
	pmb_note_use(handle->tree);

	/* Indexes can exchange their files without a word, and roll that back. */
	if (unlikely(handle->tree->registration.relid != handle->relid))
		pmb_registry_set_owner(&handle->storage.id, handle->relid);
}

/* Begin a visit only if that tree is still there.  Does not count as a use. */
bool
pmb_enter_generation(PmbHandle *handle, PmbTree *tree, uint64 generation)
{
	pmb_visit_begin();
	if (!pmb_visit_tree(tree, generation))
	{
		pmb_visit_end();
		return false;
	}
	pmb_handle_attach(handle, tree);
	return true;
}
