/*
 * enter.c
 *	  Beginning a visit to an index's tree, which may have to be loaded first.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "cache/load.h"
#include "cache/saved.h"
#include "cache/standby.h"
#include "pool/usage.h"

/* Would a load take long enough to be cancelled? */
static bool
is_slow_to_load(PmbHandle *handle)
{
	return handle->storage.persistence != RELPERSISTENCE_TEMP && pmb_checked_meta(handle).pool_pages >= PMB_SLOW_POOL;
}

static void
wait_for_loader(PmbTree *tree)
{
	BackgroundWorkerHandle *loader = pmb_loader_start(tree, tree->registration.generation, true);

	if (loader == NULL)
		return;
	WaitForBackgroundWorkerShutdown(loader);
	pfree(loader);
}

/* See that the handle's tree is loaded, unless it is discarded meanwhile. */
static void
fill_tree(PmbHandle *handle, bool may_delegate)
{
	PmbTree *tree = handle->tree;
	PmbRegistration *registration = &tree->registration;
	bool delegates = false;

	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);

	/* If the worker has added the tree, it could only guess. */
	registration->persistence = handle->storage.persistence;
	if (!registration->loaded && !registration->discarded && !pmb_tree_restore(handle))
	{
		delegates = may_delegate && is_slow_to_load(handle);
		if (!delegates)
			pmb_load(handle);
	}
	pmb_gate_leave(&tree->load_gate);
	if (!delegates)
		return;
	wait_for_loader(tree);
	fill_tree(handle, false);
}

/*
 * Find the index's tree, loading it if need be.  One of another build is
 * discarded: files can be replaced without a word to this extension.
 */
static void
find_or_load(PmbHandle *handle, bool may_delegate)
{
	PmbTree *tree;
	uint64 generation;

	/* What is discarded here may be a tree that this process holds. */
	pmb_visit->tree = NULL;
	pmb_let_go_of_trees();

	tree = pmb_registry_visit(&handle->storage);
	generation = tree->registration.generation;
	pmb_handle_attach(handle, tree);

	/* Until the checks below have passed, the next use must come here again. */
	handle->is_checked = false;
	if (!tree->registration.loaded)
		fill_tree(handle, may_delegate);
	if (!pmb_tree_is_loaded(tree))
		return;
	if (pmb_checked_meta(handle).build_id != tree->log.build_id)
	{
		pmb_visit->tree = NULL;
		pmb_discard_generation(tree, generation);
		return;
	}
	pmb_check_key_facts(handle);
	if (tree->pace.is_on_disk)
		pmb_pool_beware(&handle->pool);
	handle->is_checked = true;
}

/* If recovery has ended, let the tree that the caller is inside take writes. */
void
pmb_follow_promotion(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;

	if (!pmb_tree_is_standby(tree) || RecoveryInProgress())
		return;
	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	if (tree->standby)
	{
		PmbMeta meta = pmb_checked_meta(handle);

		pmb_tree_promote(handle, &meta);
	}
	pmb_gate_leave(&tree->load_gate);
}

static inline void
enter(PmbHandle *handle, bool may_delegate)
{
	pmb_visit_begin_use();
	while (unlikely(!handle->is_checked || !pmb_visit_tree(handle->tree, handle->generation)))
		find_or_load(handle, may_delegate);
	if (unlikely(pmb_tree_is_standby(handle->tree)))
		pmb_follow_promotion(handle);
	pmb_note_use(handle->tree);

	/* Indexes can exchange their files without a word, and roll that back. */
	if (unlikely(handle->tree->registration.relid != handle->relid))
		pmb_registry_set_owner(&handle->storage.id, handle->relid);
}

/* Begin a visit to the index's tree.  The caller holds no lock within it. */
void
pmb_enter(PmbHandle *handle)
{
	enter(handle, true);
}

/* For a build: load a large index's tree now, so that no query has to, not even after a restart. */
void
pmb_load_if_large(PmbHandle *handle)
{
	if (handle->storage.persistence == RELPERSISTENCE_TEMP || pmb_checked_meta(handle).pool_pages < PMB_LARGE_POOL)
		return;
	enter(handle, false);
	pmb_leave(handle);
}

/* Begin a visit only if that tree is still there.  Does not count as a use. */
bool
pmb_enter_generation(PmbHandle *handle, PmbTree *tree, uint64 generation)
{
	pmb_visit_begin_use();
	if (!pmb_visit_tree(tree, generation))
	{
		pmb_visit_end();
		return false;
	}
	pmb_handle_attach(handle, tree);
	return true;
}
