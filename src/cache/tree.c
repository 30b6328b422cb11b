/*
 * tree.c
 *	  Setting up the shared state of a tree.
 */
#include "postgres.h"

#include "cache/tree.h"

/* Set up what outlasts the generations of a zeroed struct. */
void
pmb_tree_init(PmbTree *tree)
{
	pmb_arena_init(&tree->arena);
	pmb_gate_init(&tree->load_gate);
	pmb_gate_init(&tree->retire_gate);
	pmb_gate_init(&tree->grow_gate);
	SpinLockInit(&tree->upper.mutex);
	SpinLockInit(&tree->chain.mutex);
	LWLockInitialize(&tree->leaf_map.lock, pmb_tranche(PMB_LOCK_LEAF_MAP));
	pg_atomic_init_u32(&tree->registration.holders, 0);
	pg_atomic_init_u64(&tree->chain.stamps, 0);
	pg_atomic_init_u64(&tree->chain.resizes, 0);
	pg_atomic_init_u64(&tree->chain.age, 0);
	for (int i = 0; i < PMB_COUNTERS; i++)
		pg_atomic_init_u64(&tree->counters.values[i], 0);
}

/* Free all of a tree that no other process can use, and make it ready for a load. */
void
pmb_tree_reset(PmbTree *tree)
{
	Assert(tree->registration.usable == 0);
	tree->upper.current = tree->upper.replaced = NULL;
	tree->chain.first = tree->chain.spare_nodes = NULL;
	tree->leaf_map.entries = NULL;
	tree->leaf_map.capacity = 0;
	pmb_arena_reset(&tree->arena);

	tree->keeps_cells = false;
	tree->chain.last_merge = 0;
	tree->heat = (PmbHeat){0};
	tree->preread = (PmbPrereadState){0};
	tree->failed_at = 0;
	pg_atomic_write_u64(&tree->chain.stamps, 0);
	pg_atomic_write_u64(&tree->chain.resizes, 0);
	pg_atomic_write_u64(&tree->chain.age, 0);
	pmb_counters_reset(&tree->counters);
	pmb_space_init(&tree->space);
}
