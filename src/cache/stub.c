/*
 * stub.c
 *	  The stubs of all trees, and each tree's chain and lists of them.
 *
 * Stubs come from slabs that are never freed.  So a stale pointer may be locked
 * and then checked, and eviction can sweep over all nodes without knowing a tree.
 * None of this is logged.  Each load, and each standby, makes its own nodes.
 */
#include "postgres.h"

#include "cache/stub.h"

#define SLAB_STUBS (8 * PMB_SWEEP_STEP)

StaticAssertDecl(offsetof(PmbNode, high) == 64, "what every use of a node needs is one cache line");

typedef struct Slab
{
	PmbNode nodes[SLAB_STUBS];
	struct Slab *next; /* in a ring */
} Slab;

typedef struct Stubs
{
	slock_t mutex;
	PmbNode *free; /* through stub.next */
	uint64 nfree;
	uint64 nstubs;
	Slab *hand; /* of the sweep */
	int position;
	pg_atomic_uint64 bytes; /* of those in use, with their fences */
} Stubs;

static Stubs *stubs;

/* Runs in the postmaster, at startup and again after a crash. */
void
pmb_stubs_init(void)
{
	stubs = pmb_alloc_forever(sizeof(Stubs));
	SpinLockInit(&stubs->mutex);
	pg_atomic_init_u64(&stubs->bytes, 0);
}

static void
add_slab(void)
{
	Slab *slab = pmb_alloc_forever(sizeof(Slab));

	for (int i = 0; i < SLAB_STUBS; i++)
	{
		LWLockInitialize(&slab->nodes[i].latch.lock, pmb_tranche(PMB_LOCK_NODE));
		slab->nodes[i].stub.next = &slab->nodes[i + 1];
	}
	SpinLockAcquire(&stubs->mutex);
	slab->nodes[SLAB_STUBS - 1].stub.next = stubs->free;
	stubs->free = slab->nodes;
	stubs->nfree += SLAB_STUBS;
	stubs->nstubs += SLAB_STUBS;
	if (stubs->hand == NULL)
		stubs->hand = slab->next = slab;
	slab->next = stubs->hand->next;
	stubs->hand->next = slab;
	SpinLockRelease(&stubs->mutex);
}

static bool
take_free(PmbNode **nodes, int n)
{
	bool enough;

	SpinLockAcquire(&stubs->mutex);
	enough = stubs->nfree >= n;
	for (int i = 0; enough && i < n; i++, stubs->nfree--)
	{
		nodes[i] = stubs->free;
		stubs->free = nodes[i]->stub.next;
	}
	SpinLockRelease(&stubs->mutex);
	return enough;
}

/* A copy of a fence, for a stub's low one. */
PmbFence *
pmb_stub_fence(PmbTree *tree, const PmbFence *fence)
{
	return memcpy(pmb_alloc_raw(&tree->arena, fence->size + PMB_KEY_SLACK), fence, fence->size);
}

/* Take so many empty stubs, locked exclusively, or none.  Nothing may fail until they are linked. */
void
pmb_stubs_take(PmbTree *tree, PmbNode **nodes, int n)
{
	pmb_region_make_room(n * sizeof(PmbNode));
	while (!take_free(nodes, n))
		add_slab();
	pmb_region_charge(n * (int64) sizeof(PmbNode));
	pg_atomic_fetch_add_u32(&tree->chain.nstubs, n);

	for (int i = 0; i < n; i++)
	{
		PmbNode *node = nodes[i];

		/* Whoever else locks a free stub lets go at once, so this may come out of order. */
		pmb_lock_stub(node, LW_EXCLUSIVE);
		memset(&node->leaves, 0, sizeof(PmbNode) - offsetof(PmbNode, leaves));
		node->latch.tree = tree;
		node->stub.born = node->latch.resized = node->stub.changed = pmb_new_stamp(tree);
		node->tick = *pmb_tick;
	}
}

/* Put a new stub after another, or first.  The caller then calls pmb_stub_link_back for the last that it has added. */
void
pmb_stub_link(PmbNode *left, PmbNode *node, PmbFence *low, PmbFence *high)
{
	Assert(pmb_is_write_locked(node) && (left == NULL || pmb_is_write_locked(left)));
	node->stub.low = low;
	node->high = high;
	pg_atomic_fetch_add_u64(&stubs->bytes, sizeof(PmbNode) + low->size);
	if (left == NULL)
	{
		node->latch.tree->chain.first = node;
		return;
	}
	node->stub.prev = left;
	node->stub.next = left->stub.next;
	left->stub.next = node;
	left->high = low;
}

/* Make a stub's right neighbour, if it has one, point back at it. */
void
pmb_stub_link_back(PmbNode *node)
{
	PmbNode *next = node->stub.next;

	Assert(pmb_is_write_locked(node));
	if (next == NULL)
		return;
	pmb_lock_stub(next, LW_EXCLUSIVE);
	next->stub.prev = node;
	pmb_unlock_stub(next);
}

/* Call when a stub's range has changed, because so many stubs have come or gone on its right. */
void
pmb_stub_note_resized(PmbNode *node, int stubs_changed)
{
	PmbTree *tree = node->latch.tree;

	Assert(pmb_is_write_locked(node));
	node->latch.resized = node->stub.changed = pmb_new_stamp(tree);
	pg_atomic_fetch_add_u64(&tree->chain.resizes, stubs_changed);
}

/* Free an unlinked stub, with its body and cells but not its extent, and unlock it. */
void
pmb_stub_free(PmbNode *node)
{
	PmbTree *tree = node->latch.tree;

	Assert(pmb_is_write_locked(node));
	for (int list = 0; list < PMB_NODE_LISTS; list++)
		pmb_stub_unlist(node, list);
	if (node->leaves != NULL)
	{
		pmb_free(&tree->arena, node->leaves);
		pg_atomic_fetch_sub_u32(&tree->chain.nresident, 1);
	}
	if (node->cells != NULL)
		pmb_free(&tree->arena, node->cells);
	pg_atomic_fetch_sub_u64(&stubs->bytes, sizeof(PmbNode) + node->stub.low->size);
	pmb_free(&tree->arena, node->stub.low);
	pg_atomic_fetch_sub_u32(&tree->chain.nstubs, 1);
	pmb_region_charge(-(int64) sizeof(PmbNode));

	node->latch.tree = NULL;
	node->leaves = NULL;
	node->stub.born = node->latch.resized = node->stub.changed = PMB_DEAD_NODE;
	SpinLockAcquire(&stubs->mutex);
	node->stub.next = stubs->free;
	stubs->free = node;
	stubs->nfree++;
	SpinLockRelease(&stubs->mutex);
	pmb_unlock_stub(node);
}

/* Free the chain of a tree that only eviction can still reach. */
void
pmb_stubs_free_all(PmbTree *tree)
{
	PmbNode *node = tree->chain.first;

	if (node != NULL)
		pmb_lock_stub(node, LW_EXCLUSIVE);
	while (node != NULL)
	{
		PmbNode *next = node->stub.next;

		if (next != NULL)
			pmb_lock_stub(next, LW_EXCLUSIVE);
		pmb_stub_free(node);
		node = next;
	}
	tree->chain.first = NULL;
}

/* The next PMB_SWEEP_STEP stubs of all that there are, free or not.  NULL if there are none. */
PmbNode *
pmb_stubs_sweep(void)
{
	PmbNode *nodes = NULL;

	SpinLockAcquire(&stubs->mutex);
	if (stubs->hand != NULL)
	{
		nodes = &stubs->hand->nodes[stubs->position];
		stubs->position = (stubs->position + PMB_SWEEP_STEP) % SLAB_STUBS;
		if (stubs->position == 0)
			stubs->hand = stubs->hand->next;
	}
	SpinLockRelease(&stubs->mutex);
	return nodes;
}

/* The length of a whole sweep. */
uint64
pmb_stubs_count(void)
{
	return stubs->nstubs;
}

Size
pmb_stubs_bytes(void)
{
	return pg_atomic_read_u64(&stubs->bytes);
}

/* Put a locked stub in a list of its tree, unless it is there.  A shared lock will do for PMB_WATCHED. */
void
pmb_stub_list(PmbNode *node, PmbNodeList list)
{
	PmbChain *chain = &node->latch.tree->chain;

	Assert(pmb_is_locked(node));
	LWLockAcquire(&chain->lock, LW_EXCLUSIVE);
	if (!(node->stub.listed & 1 << list))
	{
		node->stub.listed |= 1 << list;
		dlist_push_tail(&chain->lists[list], &node->stub.links[list]);
		chain->lengths[list]++;
	}
	LWLockRelease(&chain->lock);
}

void
pmb_stub_unlist(PmbNode *node, PmbNodeList list)
{
	PmbChain *chain = &node->latch.tree->chain;

	Assert(pmb_is_write_locked(node));
	if (!(node->stub.listed & 1 << list))
		return;
	LWLockAcquire(&chain->lock, LW_EXCLUSIVE);
	node->stub.listed &= ~(1 << list);
	dlist_delete(&node->stub.links[list]);
	chain->lengths[list]--;
	LWLockRelease(&chain->lock);
}

/* Set the oldest version that a stub may have cells of, or 0 for none. */
void
pmb_stub_set_oldest(PmbNode *node, uint64 version)
{
	Assert(pmb_is_write_locked(node));
	node->stub.oldest = version;
	if (version != 0)
		pmb_stub_list(node, PMB_WAITING);
	else
		pmb_stub_unlist(node, PMB_WAITING);
}

/* The stubs of a list whose oldest version is at most one, in a palloc'd array.  Any may be gone when it is locked. */
int
pmb_stubs_listed(PmbTree *tree, PmbNodeList list, uint64 up_to, PmbNode ***nodes)
{
	PmbChain *chain = &tree->chain;
	dlist_iter iter;
	int n = 0;

	LWLockAcquire(&chain->lock, LW_SHARED);
	*nodes = palloc_extended(chain->lengths[list] * sizeof(PmbNode *), MCXT_ALLOC_HUGE);
	dlist_foreach(iter, &chain->lists[list])
	{
		PmbNode *node = (PmbNode *) ((char *) (iter.cur - list) - offsetof(PmbNode, stub.links));

		if (node->stub.oldest <= up_to)
			(*nodes)[n++] = node;
	}
	LWLockRelease(&chain->lock);
	return n;
}
