/*
 * registry.c
 *	  The loaded trees, and which process is inside which.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "lib/dshash.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "cache/registry.h"
#include "log/bundle.h"

/* Each build and drop looks for the trees of one index, and there may be thousands. */
#define OWNER_BUCKETS 256

typedef struct TableEntry
{
	PmbFileId id;
	PmbTree *tree;
} TableEntry;

typedef struct Registry /* NOLINT(*.Padding): every commit reads the last line */
{
	LWLock lock;
	uint64 generations;
	int ntrees;
	bool any_saved; /* may a tree that is not here have a saved file? */
	dlist_head trees;
	dlist_head unused;
	dlist_head by_owner[OWNER_BUCKETS];
	Latch *volatile worker;
	pg_atomic_uint64 removals pg_attribute_aligned(64);
	pg_atomic_uint64 losses;
	uint32 tick;
} Registry;

typedef PmbVisit VisitStack[PMB_MAX_VISITS];

/* The trees that a process holds.  Only it writes them, and a hold never moves. */
typedef struct Holds
{
	volatile int end;							/* no later place is in use */
	volatile uint64 generations[PMB_MAX_HOLDS]; /* or 0 */
} pg_attribute_aligned(64) Holds;

PmbVisit *pmb_visit;
volatile uint32 *pmb_tick;

static Registry *registry;
static dshash_table *table; /* used only under the registry's lock */
static PmbLetGo let_go_of_held;
static VisitStack *stacks;
static Holds *holds;
static int nstacks;
static int depth;
static int nest_levels[PMB_MAX_VISITS]; /* of the transaction that began each visit */

/* Runs in the postmaster, at startup and again after a crash. */
void
pmb_registry_init(void)
{
	registry = pmb_alloc_forever(sizeof(Registry));
	LWLockInitialize(&registry->lock, pmb_tranche(PMB_LOCK_REGISTRY));
	pg_atomic_init_u64(&registry->removals, 0);
	pg_atomic_init_u64(&registry->losses, 0);
	dlist_init(&registry->unused);
	dlist_init(&registry->trees);
	for (int i = 0; i < OWNER_BUCKETS; i++)
		dlist_init(&registry->by_owner[i]);
	table = pmb_region_hash_table(sizeof(PmbFileId), sizeof(TableEntry));
	pmb_tick = &registry->tick;
	pmb_counters_init();

	nstacks = MaxBackends + NUM_AUXILIARY_PROCS;
	stacks = pmb_alloc_forever(nstacks * sizeof(VisitStack));
	holds = pmb_alloc_forever(nstacks * sizeof(Holds));
}

/* Begin a visit that announces no tree yet. */
void
pmb_visit_begin(void)
{
	Assert(depth < PMB_MAX_VISITS);
	nest_levels[depth] = GetCurrentTransactionNestLevel();
	pmb_visit = &stacks[MyProcNumber][depth++];
}

/* pmb_visit_begin, for a visit that may run the user's code. */
void
pmb_visit_begin_use(void)
{
	if (unlikely(depth >= PMB_MAX_NESTING))
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("uses of pmbtree indexes are nested too deeply")));
	pmb_visit_begin();
}

/* May this process hold nodes for a visit outside the current one? */
bool
pmb_visit_is_nested(void)
{
	return depth > 1;
}

void
pmb_visit_end(void)
{
	/* What was read in the tree must not be read after it may be freed. */
	__atomic_store_n(&pmb_visit->upper, NULL, __ATOMIC_RELEASE);
	__atomic_store_n(&pmb_visit->tree, NULL, __ATOMIC_RELEASE);
	pmb_visit = --depth > 0 ? pmb_visit - 1 : NULL;
}

/* Leave every gate and tree, after an error. */
void
pmb_visit_end_all(void)
{
	pmb_gate_leave_all();
	while (depth > 0)
		pmb_visit_end();
}

/* End the visits of an aborted subtransaction.  Those outside it go on: a comparison function may catch an error of its own. */
void
pmb_visit_abort_subtransaction(void)
{
	pmb_gate_leave_all();
	while (depth > 0 && nest_levels[depth - 1] >= GetCurrentTransactionNestLevel())
		pmb_visit_end();
}

/* Announce a tree that this process holds.  Returns false, announcing nothing, if it has been discarded. */
static bool
visit_held(PmbTree *tree, uint64 generation)
{
	pmb_visit->tree = tree;
	pg_memory_barrier();
	if (!pmb_tree_remains(tree, generation))
		pmb_visit->tree = NULL;
	return pmb_visit->tree != NULL;
}

/* Announce a tree, loaded or not.  Returns false, announcing nothing, if that generation of it is gone. */
bool
pmb_visit_unloaded(PmbTree *tree, uint64 generation)
{
	LWLockAcquire(&registry->lock, LW_SHARED);
	pmb_visit->tree = pmb_tree_remains(tree, generation) ? tree : NULL;
	LWLockRelease(&registry->lock);
	return pmb_visit->tree != NULL;
}

/* Announce a tree that this process holds, even if it is discarded.  Returns false, announcing nothing, if it is gone. */
bool
pmb_visit_to_finish(PmbTree *tree, uint64 generation)
{
	if (likely(visit_held(tree, generation)))
		return true;
	LWLockAcquire(&registry->lock, LW_SHARED);
	pmb_visit->tree = tree->registration.generation == generation ? tree : NULL;
	LWLockRelease(&registry->lock);
	return pmb_visit->tree != NULL;
}

/* Does any visit announce this tree or these upper levels? */
static bool
is_announced(const void *pointer)
{
	pg_memory_barrier();
	for (int i = 0; i < nstacks; i++)
	{
		for (const PmbVisit *visit = stacks[i]; visit < stacks[i] + PMB_MAX_VISITS; visit++)
		{
			if (visit->tree == pointer || visit->upper == pointer)
				return true;
		}
	}
	pg_memory_barrier();
	return false;
}

bool
pmb_upper_in_use(const PmbUpper *upper)
{
	return is_announced(upper);
}

/* Does any process hold a tree?  The caller keeps it from being removed. */
bool
pmb_tree_is_held(const PmbTree *tree)
{
	for (const Holds *process = holds; process < holds + nstacks; process++)
	{
		for (int i = process->end - 1; i >= 0; i--)
		{
			if (process->generations[i] == tree->registration.generation)
				return true;
		}
	}
	pg_read_barrier();
	return false;
}

static PmbTree *
find_tree(const PmbFileId *id)
{
	TableEntry *entry;
	PmbTree *tree;

	Assert(LWLockHeldByMe(&registry->lock));
	entry = registry->ntrees > 0 ? dshash_find(table, id, false) : NULL;
	if (entry == NULL)
		return NULL;
	tree = entry->tree;
	dshash_release_lock(table, entry);
	return tree;
}

static inline dlist_head *
owner_bucket(Oid relid)
{
	return &registry->by_owner[murmurhash32(relid) % OWNER_BUCKETS];
}

static void
link_owner(PmbTree *tree, Oid relid)
{
	tree->registration.relid = relid;
	dlist_push_head(owner_bucket(relid), &tree->registration.owner_link);
}

static PmbTree *
add_tree(const PmbStorage *storage)
{
	TableEntry *entry;
	PmbTree *tree;
	bool found;

	Assert(LWLockHeldByMeInMode(&registry->lock, LW_EXCLUSIVE));
	if (dlist_is_empty(&registry->unused))
	{
		tree = pmb_alloc_forever(sizeof(PmbTree));
		pmb_tree_init(tree);
		dlist_push_head(&registry->unused, &tree->registration.link);
	}
	entry = dshash_find_or_insert(table, &storage->id, &found);
	entry->tree = tree = dlist_container(PmbTree, registration.link, dlist_pop_head_node(&registry->unused));
	dshash_release_lock(table, entry);

	tree->registration.generation = ++registry->generations;
	tree->counters.serial = registry->generations;
	tree->registration.id = storage->id;
	link_owner(tree, storage->rel != NULL ? RelationGetRelid(storage->rel) : InvalidOid);
	tree->registration.persistence = storage->persistence;
	tree->registration.loaded = false;
	tree->registration.discarded = false;
	tree->registration.wanted = false;
	tree->registration.may_load = !IsUnderPostmaster || RecoveryInProgress();
	tree->registration.last_used = *pmb_tick;
	dlist_push_head(&registry->trees, &tree->registration.link);
	registry->ntrees++;
	pmb_region_charge(sizeof(PmbTree));
	pmb_node_file_reset(&tree->file, &storage->id);
	return tree;
}

static void
remove_tree(PmbTree *tree)
{
	Assert(LWLockHeldByMeInMode(&registry->lock, LW_EXCLUSIVE) && tree->registration.usable == 0);
	if (tree->registration.loaded && pmb_bundles_pending(&tree->log) && pmb_tree_is_held(tree))
		pg_atomic_fetch_add_u64(&registry->losses, 1);
	tree->registration.generation = 0;
	pmb_tree_reset(tree);
	dshash_delete_key(table, &tree->registration.id);
	dlist_delete(&tree->registration.owner_link);
	dlist_delete(&tree->registration.link);
	dlist_push_head(&registry->unused, &tree->registration.link);
	registry->ntrees--;
	pmb_region_charge(-(int64) sizeof(PmbTree));
	pg_atomic_fetch_add_u64(&registry->removals, 1);
}

/* Lets a process see cheaply that none of the trees it knows has gone. */
uint64
pmb_registry_removals(void)
{
	return pg_atomic_read_u64(&registry->removals);
}

/* How many trees have been removed while they were held and had bundles to write. */
uint64
pmb_registry_losses(void)
{
	return pg_atomic_read_u64(&registry->losses);
}

/* List the trees in a palloc'd array, and return how many there are. */
int
pmb_registry_list(PmbTreeRef **refs)
{
	int n = 0;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	*refs = palloc(registry->ntrees * sizeof(PmbTreeRef));
	dlist_foreach(iter, &registry->trees)
	{
		PmbTree *tree = dlist_container(PmbTree, registration.link, iter.cur);

		(*refs)[n++] = (PmbTreeRef){tree, tree->registration.generation, tree->registration.id, tree->registration.relid, tree->registration.persistence};
	}
	LWLockRelease(&registry->lock);
	return n;
}

/* The announcements come first, since a process begins to hold a tree while it is inside. */
static bool
is_idle(PmbTree *tree)
{
	return !is_announced(tree) && (tree->registration.discarded || !pmb_tree_is_held(tree));
}

/* Remove a tree if it is idle, after offering it to a function unless that is NULL. */
static bool
try_to_remove(PmbTree *tree, PmbSaver save)
{
	PmbRegistration *registration = &tree->registration;
	uint64 usable = registration->usable;
	bool was_discarded = registration->discarded;

	registration->usable = 0;
	if (!is_idle(tree))
	{
		registration->usable = usable;
		return false;
	}

	/* Should saving raise an error, the next process that wants the tree removes it. */
	registration->discarded = true;
	if (save != NULL && registration->loaded && !was_discarded)
		save(tree);
	remove_tree(tree);
	return true;
}

/* Remove whatever tree a struct has now, if it is idle.  The caller holds no node of it. */
bool
pmb_registry_put_away(PmbTree *tree, PmbSaver save)
{
	bool removed;

	/* Redo holds the lock for long, and may itself be what needs the memory. */
	if (!LWLockConditionalAcquire(&registry->lock, LW_EXCLUSIVE))
		return false;
	removed = tree->registration.generation != 0 && try_to_remove(tree, save);
	LWLockRelease(&registry->lock);
	return removed;
}

/* The idle tree that was used longest ago, or NULL.  Only a hint. */
PmbTree *
pmb_registry_least_used(void)
{
	PmbTree *victim = NULL;
	dlist_iter iter;

	if (!LWLockConditionalAcquire(&registry->lock, LW_SHARED))
		return NULL;
	dlist_foreach(iter, &registry->trees)
	{
		PmbTree *tree = dlist_container(PmbTree, registration.link, iter.cur);

		if ((victim == NULL || (int32) (tree->registration.last_used - victim->registration.last_used) < 0) &&
			tree->registration.loaded && !tree->standby && is_idle(tree))
			victim = tree;
	}
	LWLockRelease(&registry->lock);
	return victim;
}

/* Call before a saved file can exist.  The caller is the postmaster, or a PmbSaver. */
void
pmb_registry_note_saved(void)
{
	registry->any_saved = true;
}

/* Remove an index's saved file, if it has one. */
static void
forget_saved(const PmbFileId *id)
{
	if (registry->any_saved)
		pmb_node_file_remove_saved(id);
}

/* Have a tree that the caller is inside loaded anew, once all have left it. */
void
pmb_registry_condemn(PmbTree *tree)
{
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	tree->registration.discarded = true;
	tree->registration.usable = 0;
	LWLockRelease(&registry->lock);
}

/* Have the worker see to the tree of an index: load it if it has none, and warm it if it was saved. */
void
pmb_registry_want(const PmbFileId *id, bool warm)
{
	PmbTree *tree;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	tree = find_tree(id);
	if (tree == NULL || warm)
	{
		tree = tree != NULL ? tree : add_tree(&(PmbStorage){.id = *id, .persistence = RELPERSISTENCE_PERMANENT});
		tree->registration.wanted = true;
		pmb_wake_worker();
	}
	LWLockRelease(&registry->lock);
}

/*
 * Remove a tree, after waiting for those inside it: a tree loaded in its place
 * would reuse pages that they may be reading.  The caller is not one of them.
 * If the wait is cancelled, the next process that wants the tree finishes it.
 */
void
pmb_discard_generation(PmbTree *tree, uint64 generation)
{
	for (;;)
	{
		bool gone;

		LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
		gone = tree->registration.generation != generation;
		if (!gone)
		{
			tree->registration.discarded = true;
			tree->registration.usable = 0;
			gone = try_to_remove(tree, NULL);
		}
		LWLockRelease(&registry->lock);
		if (gone)
			return;

		CHECK_FOR_INTERRUPTS();
		pgstat_report_wait_start(pmb_wait_event(PMB_WAIT_DISCARD));
		pg_usleep(1000);
		pgstat_report_wait_end();
	}
}

/* pmb_discard_generation, for whatever tree a file has, in memory or saved. */
void
pmb_discard_file(const PmbFileId *id)
{
	PmbTree *tree;
	uint64 generation;

	LWLockAcquire(&registry->lock, LW_SHARED);
	tree = find_tree(id);
	generation = tree != NULL ? tree->registration.generation : 0;
	if (tree == NULL)
		forget_saved(id);
	LWLockRelease(&registry->lock);
	if (tree == NULL)
		return;

	/* It may yet be saved, or not have been restored. */
	pmb_discard_generation(tree, generation);
	forget_saved(id);
}

/* Note which index has a file now, so that the worker locks that one. */
void
pmb_registry_set_owner(const PmbFileId *id, Oid relid)
{
	PmbTree *tree;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	tree = find_tree(id);
	if (tree != NULL)
	{
		dlist_delete(&tree->registration.owner_link);
		link_owner(tree, relid);
	}
	LWLockRelease(&registry->lock);
}

/* The files whose trees were last used for an index of this database, as a list of palloc'd PmbFileIds. */
List *
pmb_registry_files_of(Oid relid)
{
	List *ids = NIL;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	dlist_foreach(iter, owner_bucket(relid))
	{
		const PmbRegistration *registration = dlist_container(PmbRegistration, owner_link, iter.cur);

		if (registration->relid == relid && pmb_locator_db(registration->id.locator) == MyDatabaseId)
			ids = lappend(ids, memcpy(palloc(sizeof(PmbFileId)), &registration->id, sizeof(PmbFileId)));
	}
	LWLockRelease(&registry->lock);
	return ids;
}

/* Discard the trees of all the files that an index of this database has had. */
void
pmb_discard_relation(Oid relid)
{
	List *ids = pmb_registry_files_of(relid);
	ListCell *lc;

	foreach(lc, ids)
		pmb_discard_file(lfirst(lc));
	list_free_deep(ids);
}

void
pmb_discard_database(Oid database)
{
	PmbTreeRef *refs;
	int n = pmb_registry_list(&refs);

	for (const PmbTreeRef *ref = refs; ref < refs + n; ref++)
	{
		if (pmb_locator_db(ref->id.locator) == database)
			pmb_discard_file(&ref->id);
	}
	pfree(refs);
	if (registry->any_saved)
		pmb_node_files_remove_saved(database);
}

/* Discard a database's trees, on standbys too.  The caller keeps others out of the database. */
void
pmb_forget_database(Oid database)
{
	pmb_discard_database(database);
	pmb_wal_insert(PMB_WAL_FORGET_DATABASE, &database, sizeof(database));
}

/* Tries the shared lock first, since redo may hold that for a whole retirement. */
static PmbTree *
lock_and_find_or_add(const PmbStorage *storage)
{
	PmbTree *tree;

	LWLockAcquire(&registry->lock, LW_SHARED);
	tree = find_tree(&storage->id);
	if (tree != NULL)
		return tree;
	LWLockRelease(&registry->lock);

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	tree = find_tree(&storage->id);
	if (tree != NULL)
		return tree;
	return add_tree(storage);
}

/* Announce an index's tree, loaded or not, adding it if there is none. */
PmbTree *
pmb_registry_visit(const PmbStorage *storage)
{
	for (;;)
	{
		PmbTree *tree = lock_and_find_or_add(storage);
		uint64 generation = tree->registration.generation;

		if (!tree->registration.discarded)
			pmb_visit->tree = tree;
		LWLockRelease(&registry->lock);

		if (pmb_visit->tree != NULL)
			return tree;
		pmb_discard_generation(tree, generation);
	}
}

/*
 * For redo: announce a file's tree.  If it has none, return NULL and keep any
 * from being added until pmb_registry_end_exclusion.
 */
PmbTree *
pmb_registry_visit_or_exclude(const PmbFileId *id)
{
	PmbTree *tree;

	LWLockAcquire(&registry->lock, LW_SHARED);
	tree = find_tree(id);
	if (tree != NULL)
	{
		pmb_visit->tree = tree;
		LWLockRelease(&registry->lock);
	}
	return tree;
}

void
pmb_registry_end_exclusion(void)
{
	LWLockRelease(&registry->lock);
}

/* Let others use a tree that the caller has loaded. */
void
pmb_registry_mark_loaded(PmbTree *tree)
{
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	pg_write_barrier(); /* for those who look without the lock */
	tree->registration.loaded = true;
	if (!tree->registration.discarded)
		tree->registration.usable = tree->registration.generation;
	LWLockRelease(&registry->lock);
}

/*
 * Keep a tree, which the caller is inside, from being evicted between visits.
 * The function must release every tree that this process holds.
 */
void
pmb_hold_tree(PmbTree *tree, PmbLetGo let_go)
{
	Holds *mine = &holds[MyProcNumber];
	int i = 0;

	while (i < mine->end && mine->generations[i] != 0)
		i++;
	Assert(pmb_is_inside(tree) && i < PMB_MAX_HOLDS);
	let_go_of_held = let_go;
	mine->generations[i] = tree->registration.generation;
	mine->end = Max(mine->end, i + 1);
}

/* End a hold, of a tree that may be gone. */
void
pmb_release_tree(uint64 generation)
{
	Holds *mine = &holds[MyProcNumber];
	int i = mine->end - 1;

	while (i > 0 && mine->generations[i] != generation)
		i--;
	Assert(i >= 0 && mine->generations[i] == generation);
	__atomic_store_n(&mine->generations[i], 0, __ATOMIC_RELEASE);
	while (mine->end > 0 && mine->generations[mine->end - 1] == 0)
		__atomic_store_n(&mine->end, mine->end - 1, __ATOMIC_RELEASE);
}

/* Finish whatever this process holds trees for. */
void
pmb_let_go_of_trees(void)
{
	if (let_go_of_held != NULL)
		let_go_of_held();
}

void
pmb_set_worker_latch(Latch *latch)
{
	registry->worker = latch;
}

void
pmb_wake_worker(void)
{
	Latch *latch = registry->worker;

	if (latch != NULL)
		SetLatch(latch);
}
