/*
 * registry.h
 *	  The loaded trees, and which process is inside which.
 *
 * A process announces the tree that it works in, in a cache line of its own.
 * So entering writes nothing that another process reads in the common case,
 * and whoever wants to free a tree looks through all the announcements.
 */
#ifndef PMB_CACHE_REGISTRY_H
#define PMB_CACHE_REGISTRY_H

#include "storage/latch.h"

#include "cache/tree.h"

/* A comparison function may itself use an index, this deep. */
#define PMB_MAX_NESTING 4

/* The innermost use may visit the trees that it lets go of.  Two cache lines hold these. */
#define PMB_MAX_VISITS 8

/* A process can keep so many trees in memory between its visits. */
#define PMB_MAX_HOLDS 32

typedef struct PmbVisit
{
	PmbTree *volatile tree;
	PmbUpper *volatile upper;
} PmbVisit;

/* A tree as the registry knew it at one moment. */
typedef struct PmbTreeRef
{
	PmbTree *tree;
	uint64 generation;
	PmbFileId id;
	Oid relid;
	char persistence;
} PmbTreeRef;

/* Saves a tree that no process can reach, if that is worth it. */
typedef void (*PmbSaver)(PmbTree *tree);

/* This process's innermost visit, and the coarse clock for last_used. */
extern PmbVisit *pmb_visit;
extern volatile uint32 *pmb_tick;

extern void pmb_registry_init(void);
extern bool pmb_registry_put_away(PmbTree *tree, PmbSaver save);
extern PmbTree *pmb_registry_least_used(void);
extern void pmb_registry_note_saved(void);
extern void pmb_registry_condemn(PmbTree *tree);
extern void pmb_registry_want(const PmbFileId *id, bool warm);
extern uint64 pmb_registry_removals(void);
extern uint64 pmb_registry_losses(void);
extern int pmb_registry_list(PmbTreeRef **refs);

extern void pmb_visit_begin(void);
extern void pmb_visit_begin_use(void);
extern bool pmb_visit_is_nested(void);
extern void pmb_visit_end(void);
extern void pmb_visit_end_all(void);
extern void pmb_visit_abort_subtransaction(void);
extern bool pmb_visit_to_finish(PmbTree *tree, uint64 generation);
extern bool pmb_visit_unloaded(PmbTree *tree, uint64 generation);
extern bool pmb_upper_in_use(const PmbUpper *upper);

extern PmbTree *pmb_registry_visit(const PmbStorage *storage);
extern PmbTree *pmb_registry_visit_or_exclude(const PmbFileId *id);
extern void pmb_registry_end_exclusion(void);
extern void pmb_registry_mark_loaded(PmbTree *tree);

extern List *pmb_registry_files_of(Oid relid);
extern void pmb_registry_set_owner(const PmbFileId *id, Oid relid);
extern void pmb_discard_generation(PmbTree *tree, uint64 generation);
extern void pmb_discard_file(const PmbFileId *id);
extern void pmb_discard_relation(Oid relid);
extern void pmb_discard_database(Oid database);
extern void pmb_forget_database(Oid database);

typedef void (*PmbLetGo)(void);

extern void pmb_hold_tree(PmbTree *tree, PmbLetGo let_go);
extern void pmb_release_tree(uint64 generation);
extern bool pmb_tree_is_held(const PmbTree *tree);
extern void pmb_let_go_of_trees(void);

extern void pmb_set_worker_latch(Latch *latch);
extern void pmb_wake_worker(void);

/* Does this process's innermost visit announce the tree? */
static inline bool
pmb_is_inside(const PmbTree *tree)
{
	return pmb_visit != NULL && pmb_visit->tree == tree;
}

/* Has that generation of a tree been neither removed nor discarded? */
static inline bool
pmb_tree_remains(const PmbTree *tree, uint64 generation)
{
	/* Read in the other order, the flag could be that of the struct's next tree. */
	bool discarded = tree->registration.discarded;

	pg_read_barrier();
	return !discarded && tree->registration.generation == generation;
}

/* If this is true, all that the load has stored can be read, without the registry's lock. */
static inline bool
pmb_tree_is_loaded(const PmbTree *tree)
{
	return __atomic_load_n(&tree->registration.loaded, __ATOMIC_ACQUIRE);
}

/* If this is false, all that a promotion has stored can be read, without the load gate. */
static inline bool
pmb_tree_is_standby(const PmbTree *tree)
{
	return __atomic_load_n(&tree->standby, __ATOMIC_ACQUIRE);
}

/* Put a tree last in line for eviction.  Its cache line is written at most once a tick. */
static inline void
pmb_note_use(PmbTree *tree)
{
	if (unlikely(tree->registration.last_used != *pmb_tick))
		tree->registration.last_used = *pmb_tick;
}

/*
 * Announce a tree in the current visit.  Returns false, announcing nothing, if
 * that generation of it is not usable.
 */
static inline bool
pmb_visit_tree(PmbTree *tree, uint64 generation)
{
	PmbUpper *upper;

	do
	{
		upper = tree->upper.current;
		pmb_visit->tree = tree;
		pmb_visit->upper = upper;
		pg_memory_barrier();
		if (unlikely(tree->registration.usable != generation))
		{
			pmb_visit->tree = NULL;
			pmb_visit->upper = NULL;
			return false;
		}
		pg_read_barrier();
	} while (unlikely(tree->upper.current != upper));

	/* The levels may have been freed, and newer ones made at their address, since the first look. */
	pg_read_barrier();
	return true;
}

#endif /* PMB_CACHE_REGISTRY_H */
