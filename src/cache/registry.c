/*
 * registry.c
 *	  The loaded trees, and which process is inside which.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "cache/registry.h"

#define NBUCKETS 1024

typedef struct Registry /* NOLINT(*.Padding): every commit reads the middle line */
{
	LWLock lock;
	uint64 generations;
	int ntrees;
	dlist_head unused;
	Latch *volatile worker;
	pg_atomic_uint64 removals pg_attribute_aligned(64);
	uint32 tick;
	dlist_head buckets[NBUCKETS] pg_attribute_aligned(64);
} Registry;

typedef PmbVisit VisitStack[PMB_MAX_NESTING];

PmbVisit *pmb_visit;
volatile uint32 *pmb_tick;

static Registry *registry;
static VisitStack *stacks;
static int nstacks;
static int depth;
static int nest_levels[PMB_MAX_NESTING]; /* of the transaction that began each visit */

/* Runs in the postmaster, at startup and again after a crash. */
void
pmb_registry_init(void)
{
	registry = pmb_alloc_forever(sizeof(Registry));
	LWLockInitialize(&registry->lock, pmb_tranche(PMB_LOCK_REGISTRY));
	pg_atomic_init_u64(&registry->removals, 0);
	dlist_init(&registry->unused);
	for (int i = 0; i < NBUCKETS; i++)
		dlist_init(&registry->buckets[i]);
	pmb_tick = &registry->tick;

	nstacks = MaxBackends + NUM_AUXILIARY_PROCS;
	stacks = pmb_alloc_forever(nstacks * sizeof(VisitStack));
}

void
pmb_visit_begin(void)
{
	if (unlikely(depth == PMB_MAX_NESTING))
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("uses of pmbtree indexes are nested too deeply")));
	nest_levels[depth] = GetCurrentTransactionNestLevel();
	pmb_visit = &stacks[MyProcNumber][depth++];
}

void
pmb_visit_end(void)
{
	/* What was read in the tree must not be read after it may be freed. */
	__atomic_store_n(&pmb_visit->upper, NULL, __ATOMIC_RELEASE);
	__atomic_store_n(&pmb_visit->tree, NULL, __ATOMIC_RELEASE);
	pmb_visit = --depth > 0 ? pmb_visit - 1 : NULL;
}

/* After an error. */
void
pmb_visit_end_all(void)
{
	pmb_gate_leave_all();
	while (depth > 0)
		pmb_visit_end();
}

/* The visits outside it go on: a comparison function may catch an error of its own. */
void
pmb_visit_abort_subtransaction(void)
{
	pmb_gate_leave_all();
	while (depth > 0 && nest_levels[depth - 1] >= GetCurrentTransactionNestLevel())
		pmb_visit_end();
}

/* Does any visit announce this tree or these upper levels? */
static bool
is_announced(const void *pointer)
{
	pg_memory_barrier();
	for (int i = 0; i < nstacks; i++)
	{
		for (const PmbVisit *visit = stacks[i]; visit < stacks[i] + PMB_MAX_NESTING; visit++)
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

static dlist_head *
bucket_of(const PmbFileId *id)
{
	return &registry->buckets[hash_bytes((const unsigned char *) id, sizeof(*id)) % NBUCKETS];
}

static PmbTree *
find_tree(const PmbFileId *id)
{
	dlist_iter iter;

	dlist_foreach(iter, bucket_of(id))
	{
		PmbTree *tree = dlist_container(PmbTree, link, iter.cur);

		if (pmb_same_file(&tree->id, id))
			return tree;
	}
	return NULL;
}

static PmbTree *
add_tree(const PmbStorage *storage)
{
	PmbTree *tree = dlist_container(PmbTree, link, dlist_pop_head_node(&registry->unused));

	tree->generation = ++registry->generations;
	tree->id = storage->id;
	tree->relid = RelationGetRelid(storage->rel);
	tree->persistence = storage->persistence;
	tree->loaded = false;
	tree->discarded = false;
	tree->failed_at = 0;
	pg_atomic_init_u32(&tree->bundlers, 0);
	dlist_push_head(bucket_of(&storage->id), &tree->link);
	registry->ntrees++;
	pmb_region_charge(sizeof(PmbTree));
	return tree;
}

static void
remove_tree(PmbTree *tree)
{
	Assert(LWLockHeldByMeInMode(&registry->lock, LW_EXCLUSIVE) && tree->usable == 0);
	tree->generation = 0;
	tree->upper = NULL;
	pmb_arena_reset(&tree->arena);
	dlist_delete(&tree->link);
	dlist_push_head(&registry->unused, &tree->link);
	registry->ntrees--;
	pmb_region_charge(-(int64) sizeof(PmbTree));
	pg_atomic_fetch_add_u64(&registry->removals, 1);
}

static void
add_unused_tree(void)
{
	PmbTree *tree = pmb_alloc_forever(sizeof(PmbTree));

	pmb_arena_init(&tree->arena);
	pmb_gate_init(&tree->load_gate);
	pmb_gate_init(&tree->retire_gate);
	pmb_gate_init(&tree->grow_gate);
	SpinLockInit(&tree->mutex);
	dlist_push_head(&registry->unused, &tree->link);
}

/* Lets a process see cheaply that none of the trees it knows has gone. */
uint64
pmb_registry_removals(void)
{
	return pg_atomic_read_u64(&registry->removals);
}

int
pmb_registry_list(PmbTreeRef **refs)
{
	int n = 0;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	*refs = palloc(registry->ntrees * sizeof(PmbTreeRef));
	for (int i = 0; n < registry->ntrees; i++)
	{
		dlist_foreach(iter, &registry->buckets[i])
		{
			PmbTree *tree = dlist_container(PmbTree, link, iter.cur);

			(*refs)[n++] = (PmbTreeRef){tree, tree->generation, tree->id, tree->relid, tree->persistence};
		}
	}
	LWLockRelease(&registry->lock);
	return n;
}

/* In this order, since a process begins to bundle while it is inside. */
static bool
is_idle(PmbTree *tree)
{
	return !is_announced(tree) && (tree->discarded || pg_atomic_read_u32(&tree->bundlers) == 0);
}

/* Remove a tree if it is idle. */
static bool
try_to_remove(PmbTree *tree)
{
	uint64 usable = tree->usable;

	tree->usable = 0;
	if (!is_idle(tree))
	{
		tree->usable = usable;
		return false;
	}
	remove_tree(tree);
	return true;
}

/* The idle tree that was used longest ago. */
static PmbTree *
choose_victim(void)
{
	PmbTree *victim = NULL;
	dlist_iter iter;

	for (int i = 0; i < NBUCKETS; i++)
	{
		dlist_foreach(iter, &registry->buckets[i])
		{
			PmbTree *tree = dlist_container(PmbTree, link, iter.cur);

			if ((victim == NULL || (int32) (tree->last_used - victim->last_used) < 0) && is_idle(tree))
				victim = tree;
		}
	}
	return victim;
}

/* Free the memory of an idle tree.  Returns false if there is none. */
bool
pmb_evict_one(void)
{
	PmbTree *victim;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	do
		victim = choose_victim();
	while (victim != NULL && !try_to_remove(victim));
	LWLockRelease(&registry->lock);
	return victim != NULL;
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
		gone = tree->generation != generation;
		if (!gone)
		{
			tree->discarded = true;
			tree->usable = 0;
			gone = try_to_remove(tree);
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

void
pmb_discard_file(const PmbFileId *id)
{
	PmbTree *tree;
	uint64 generation;

	LWLockAcquire(&registry->lock, LW_SHARED);
	tree = find_tree(id);
	generation = tree != NULL ? tree->generation : 0;
	LWLockRelease(&registry->lock);

	if (tree != NULL)
		pmb_discard_generation(tree, generation);
}

static void
discard_matching(Oid database, Oid relid)
{
	PmbTreeRef *refs;
	int n = pmb_registry_list(&refs);

	for (const PmbTreeRef *ref = refs; ref < refs + n; ref++)
	{
		if (pmb_locator_db(ref->id.locator) == database && (!OidIsValid(relid) || ref->relid == relid))
			pmb_discard_generation(ref->tree, ref->generation);
	}
	pfree(refs);
}

/* Discard the trees of all the files that an index of this database has had. */
void
pmb_discard_relation(Oid relid)
{
	discard_matching(MyDatabaseId, relid);
}

void
pmb_discard_database(Oid database)
{
	discard_matching(database, InvalidOid);
}

/* Likewise on standbys too.  The caller keeps others out of the database. */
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
	if (dlist_is_empty(&registry->unused))
		add_unused_tree();
	return add_tree(storage);
}

/* Announce an index's tree, loaded or not, adding it if there is none. */
PmbTree *
pmb_registry_visit(const PmbStorage *storage)
{
	for (;;)
	{
		PmbTree *tree = lock_and_find_or_add(storage);
		uint64 generation = tree->generation;

		if (!tree->discarded)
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
	tree = registry->ntrees > 0 ? find_tree(id) : NULL;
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

void
pmb_registry_mark_loaded(PmbTree *tree)
{
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	tree->loaded = true;
	if (!tree->discarded)
		tree->usable = tree->generation;
	LWLockRelease(&registry->lock);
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
