/*
 * tree.c
 *	  Setting up the shared state of a tree.
 */
#include "postgres.h"

#include "cache/stub.h"

/* Set up what outlasts the generations of a zeroed struct. */
void
pmb_tree_init(PmbTree *tree)
{
	pmb_arena_init(&tree->arena);
	pmb_gate_init(&tree->load_gate);
	pmb_gate_init(&tree->redo_gate);
	pmb_gate_init(&tree->retire_gate);
	pmb_gate_init(&tree->grow_gate);
	SpinLockInit(&tree->upper.mutex);
	LWLockInitialize(&tree->chain.lock, pmb_tranche(PMB_LOCK_NODE_LISTS));
	LWLockInitialize(&tree->leaf_map.lock, pmb_tranche(PMB_LOCK_LEAF_MAP));
	pmb_node_file_init(&tree->file);
	pg_atomic_init_u64(&tree->chain.stamps, 0);
	pg_atomic_init_u64(&tree->chain.resizes, 0);
	pg_atomic_init_u64(&tree->chain.age, 0);
	pg_atomic_init_u32(&tree->chain.nstubs, 0);
	pg_atomic_init_u32(&tree->chain.nresident, 0);
	for (int i = 0; i < PMB_NODE_LISTS; i++)
		dlist_init(&tree->chain.lists[i]);
	for (int i = 0; i < PMB_COUNTERS; i++)
		pg_atomic_init_u64(&tree->counters.values[i], 0);
}

/* Free all of a tree that no other process can use, and make it ready for a load.  Redo has no backlog for it. */
void
pmb_tree_reset(PmbTree *tree)
{
	Assert(tree->registration.usable == 0);

	/* First, since that waits for whoever is evicting a node. */
	pmb_stubs_free_all(tree);
	tree->upper.current = tree->upper.replaced = NULL;
	tree->upper.indexed_nodes = tree->upper.indexed_resizes = 0;
	memset(&tree->leaf_map.nids, 0, sizeof(PmbLeafMap) - offsetof(PmbLeafMap, nids));
	tree->backlog = (PmbBacklog){0};
	pmb_arena_reset(&tree->arena);
	pmb_node_file_reset(&tree->file, &tree->registration.id);

	tree->standby = false;
	tree->keeps_cells = false;
	tree->keys = (PmbKeyFacts){0};
	tree->chain.last_merge = 0;
	tree->heat = (PmbHeat){0};
	tree->pace = (PmbPace){0};
	tree->failed_at = 0;
	pg_atomic_write_u64(&tree->chain.stamps, 0);
	pg_atomic_write_u64(&tree->chain.resizes, 0);
	pg_atomic_write_u64(&tree->chain.age, 0);
	pmb_counters_reset(&tree->counters);
	pmb_space_init(&tree->space);
}
