/*
 * upper.c
 *	  The levels above the last: finding a node without taking a lock.
 *
 * The upper levels are an immutable snapshot of the chain of nodes, so readers
 * need no lock and writers never update them.  They may lag.  A search checks
 * the stamp of the node that it reaches, and if that has changed, follows the
 * chain.  The worker replaces the snapshot; a backend does so once its detours
 * have cost as much as that would.
 *
 * Each level is cut into blocks, and each block drops the prefix that its keys
 * share, so long keys with common prefixes are still told apart by heads.
 */
#include "postgres.h"

#include "cache/heat.h"

#include "cache/access.h"
#include "cache/evict.h"
#include "cache/upper.h"

#define FANOUT_BITS 5
#define FANOUT		(1 << FANOUT_BITS)
#define MAX_LEVELS	7

/* Leaves to either side of a guess that are prefetched too. */
#define GUESS_MARGIN 2

#define HEAT_SAMPLES 256

typedef struct Entry
{
	PmbFence *fence; /* a copy of the node's low one */
	PmbNode *node;
	uint64 resized;

	/* Only to prefetch by.  Any search may correct them. */
	const PmbLeaf *leaves;
	int nleaves;
} Entry;

/* Level 0 has a head for every entry, and level n for each block below it. */
typedef struct Level
{
	int n;
	uint64 *heads;
	uint16 *skips; /* for each block */
} Level;

struct PmbUpper
{
	int nentries;
	int nlevels;
	Entry *entries;
	Level levels[MAX_LEVELS];
	PmbUpper *older;
};

/* The chain as it was read, in private memory. */
typedef struct Chain
{
	int nentries;
	StringInfoData entries;
	StringInfoData fences;
} Chain;

static inline int
search(const PmbKeyDesc *desc, const PmbUpper *upper, const PmbProbe *probe, bool backward)
{
	int block = 0;

	for (int l = upper->nlevels - 1; l >= 0; l--)
	{
		const Level *level = &upper->levels[l];
		int first = block * FANOUT;
		PmbFenceArray fences = {level->heads + first,
								(const char *) &upper->entries[(Size) first << (l * FANOUT_BITS)].fence,
								sizeof(Entry) << (l * FANOUT_BITS),
								Min(level->n - first, FANOUT),
								level->skips[block]};

		block = first + pmb_search_fences(desc, &fences, probe, backward);
	}
	return block;
}

/*
 * The heads and then the leaf's header are cache misses that depend on the one for
 * the stub.  If the keys are spread evenly, as random ones are, a guess lets all overlap.
 */
static inline void
prefetch_likely_leaves(const PmbUpper *upper, const Entry *entry, const PmbProbe *probe)
{
	const Level *level = &upper->levels[0];
	int i = entry - upper->entries;
	uint64 span;
	uint64 offset;
	int skip;
	int guess;

	pmb_prefetch(entry->leaves + entry->nleaves, entry->nleaves * sizeof(uint64));
	if (i + 1 == upper->nentries || (i + 1) % FANOUT == 0)
		return;
	skip = level->skips[i / FANOUT];
	span = level->heads[i + 1] - level->heads[i];
	offset = pmb_head(probe->ordered + skip, probe->ordered_len - skip) - level->heads[i];
	if (offset >= span)
		return;

	guess = (int) ((float) (int64) (offset >> 1) / (float) (int64) (span >> 1 | 1) * (float) entry->nleaves);
	for (i = Max(guess - GUESS_MARGIN, 0); i <= guess + GUESS_MARGIN; i++)
		__builtin_prefetch(&entry->leaves[i]);
}

/* Lock an entry's stub or, if that has died, one that is not right of its keys. */
static inline PmbNode *
lock_entry(PmbHandle *handle, const Entry *entry, LWLockMode mode)
{
	/* A dead node's leaves went to the left.  The first node never dies. */
	for (; unlikely(!pmb_lock_if_lasted(entry->node, handle->tree, entry->resized, mode)); entry--)
		handle->detours++;
	return entry->node;
}

static PmbNode *
move_right(PmbHandle *handle, PmbNode *node, const PmbProbe *probe, bool backward, LWLockMode mode)
{
	for (; pmb_beyond_node(handle->desc, node, probe, backward); handle->detours++)
	{
		PmbNode *next = node->stub.next;

		pmb_lock_stub(next, mode);
		pmb_unlock(node);
		node = next;
	}
	return node;
}

static inline bool
is_as_indexed(const PmbNode *node, const Entry *entry)
{
	return node == entry->node && node->latch.resized == entry->resized;
}

/* Get from the stub that lock_entry has given to the resident node that has the probe. */
static pg_noinline PmbNode *
find_node(PmbHandle *handle, const Entry *entry, PmbNode *node, const PmbProbe *probe, bool backward, LWLockMode mode)
{
	if (!is_as_indexed(node, entry))
	{
		handle->detours++;
		node = move_right(handle, node, probe, backward, mode);
	}
	if (node->leaves != NULL)
		return node;
	if (mode == LW_SHARED)
	{
		pmb_unlock(node);
		return find_node(handle, entry, lock_entry(handle, entry, LW_EXCLUSIVE), probe, backward, LW_EXCLUSIVE);
	}

	while (node->stub.level > 0)
		node = move_right(handle, pmb_span_open(node, false), probe, backward, mode);
	if (node->leaves == NULL)
		pmb_node_fetch(node);
	return node;
}

/* Ascending keys keep coming to the last leaf, where heads tell little and the upper levels lag most. */
static inline bool
lock_if_in_last_leaf(PmbHandle *handle, PmbNode *node, const PmbProbe *probe, bool backward, LWLockMode mode)
{
	if (!pmb_lock_if_lasted(node, handle->tree, handle->last_node_resized, mode))
		return false;
	if (node->latch.resized == handle->last_node_resized && node->leaves != NULL &&
		pmb_compare_fence(handle->desc, probe, node->leaves[node->nleaves - 1].fence) >= (int) backward)
	{
		pmb_note_node_use(node);
		return true;
	}
	pmb_unlock(node);
	return false;
}

/*
 * Lock the node of the leaf that a probe lies in.  For a probe exactly at a
 * fence, that is the leaf on the right, or going backward the one on the left.
 * The caller holds no node lock.
 */
PmbPlace
pmb_lock_by_key(PmbHandle *handle, const PmbProbe *probe, bool backward, LWLockMode mode)
{
	Entry *entry;
	PmbNode *node;
	int position;

	Assert(pmb_is_inside(handle->tree) && pmb_visit->upper != NULL);

	/* As the root's lock would be. */
	if (PMB_WITHOUT(PMB_OPTIMISTIC_DESCENT))
	{
		LWLockAcquire(&handle->tree->space.lock, LW_SHARED);
		LWLockRelease(&handle->tree->space.lock);
	}
	if (unlikely(handle->detours > 0) && unlikely(handle->detours > 4 * pg_atomic_read_u32(&handle->tree->chain.nstubs) + 16))
	{
		handle->detours = 0;
		if (pmb_upper_lags(handle->tree, false))
			pmb_upper_rebuild(handle->tree);
	}

	node = handle->last_node;
	if (node != NULL && lock_if_in_last_leaf(handle, node, probe, backward, mode))
		return (PmbPlace){node, node->nleaves - 1};

	entry = &pmb_visit->upper->entries[search(handle->desc, pmb_visit->upper, probe, backward)];
	__builtin_prefetch(entry->node, 1);
	if (mode == LW_EXCLUSIVE)
		__builtin_prefetch(&entry->node->high);
	prefetch_likely_leaves(pmb_visit->upper, entry, probe);
	node = lock_entry(handle, entry, mode);
	if (unlikely(!is_as_indexed(node, entry) || node->leaves == NULL))
		node = find_node(handle, entry, node, probe, backward, mode);
	if (unlikely(entry->leaves != node->leaves) && entry->node == node)
	{
		entry->leaves = node->leaves;
		entry->nleaves = node->nleaves;
	}
	pmb_note_node_use(node);

	/* A writer is likely to add a cell. */
	if (mode == LW_EXCLUSIVE && node->cells != NULL)
		__builtin_prefetch(node->cells + (node->buf_end - node->buf_spilled) + 16, 1);

	position = pmb_node_search(handle->desc, node, probe, backward);
	handle->last_node = position == node->nleaves - 1 && node->leaves[position].shape.next == 0 ? node : NULL;
	handle->last_node_resized = node->latch.resized;
	return (PmbPlace){node, position};
}

static void
read_chain(PmbTree *tree, Chain *chain)
{
	PmbNode *node = tree->chain.first;

	chain->nentries = 0;
	initStringInfo(&chain->entries);
	initStringInfo(&chain->fences);

	pmb_lock_stub(node, LW_SHARED);
	while (node != NULL)
	{
		PmbNode *next = node->stub.next;
		Entry entry = {NULL, node, node->latch.resized, node->leaves, node->leaves != NULL ? node->nleaves : 0};

		appendBinaryStringInfo(&chain->entries, (const char *) &entry, sizeof(entry));
		appendBinaryStringInfo(&chain->fences, (const char *) node->stub.low, SHORTALIGN(node->stub.low->size));
		chain->nentries++;
		if (next != NULL)
			pmb_lock_stub(next, LW_SHARED);
		pmb_unlock(node);
		node = next;
	}
}

static inline int
blocks_of(int n)
{
	return (n + FANOUT - 1) / FANOUT;
}

static Size
level_size(int n)
{
	return (Size) blocks_of(n) * FANOUT * sizeof(uint64) + MAXALIGN(blocks_of(n) * sizeof(uint16));
}

static void
fill_level(PmbUpper *upper, int l, int n, char *memory)
{
	Level *level = &upper->levels[l];
	int shift = l * FANOUT_BITS;

	*level = (Level){n, (uint64 *) memory, (uint16 *) (memory + (Size) blocks_of(n) * FANOUT * sizeof(uint64))};
	for (int block = 0; block < blocks_of(n); block++)
	{
		int first = block * FANOUT;
		const PmbFence *high = first + FANOUT < n ? upper->entries[(first + FANOUT) << shift].fence : NULL;
		int skip = pmb_heads_skip(upper->entries[first << shift].fence, high);

		level->skips[block] = skip;
		for (int i = first; i < first + FANOUT; i++)
			level->heads[i] = i < n ? pmb_fence_head(upper->entries[i << shift].fence, skip) : PG_UINT64_MAX;
	}
}

static PmbUpper *
build(PmbTree *tree, const Chain *chain)
{
	Size header = TYPEALIGN(64, sizeof(PmbUpper));
	Size size = header + chain->entries.len + MAXALIGN(chain->fences.len + PMB_KEY_SLACK);
	Size levels = 0;
	PmbUpper *upper;
	char *next;

	for (int n = chain->nentries; n > 1; n = blocks_of(n))
		levels += level_size(n);
	upper = pmb_alloc(&tree->arena, size + levels);

	upper->nentries = chain->nentries;
	upper->entries = memcpy((char *) upper + header + levels, chain->entries.data, chain->entries.len);
	next = memcpy(upper->entries + upper->nentries, chain->fences.data, chain->fences.len);
	for (Entry *entry = upper->entries; entry < upper->entries + upper->nentries; entry++)
	{
		entry->fence = (PmbFence *) next;
		next += SHORTALIGN(entry->fence->size);
	}

	next = (char *) upper + header;
	for (int n = upper->nentries; n > 1; n = blocks_of(n))
	{
		fill_level(upper, upper->nlevels++, n, next);
		next += level_size(n);
	}
	return upper;
}

static void
keep_until_unused(PmbTree *tree, PmbUpper *old)
{
	SpinLockAcquire(&tree->upper.mutex);
	old->older = tree->upper.replaced;
	tree->upper.replaced = old;
	SpinLockRelease(&tree->upper.mutex);
}

/* Free the replaced snapshots that no visit announces any more. */
void
pmb_upper_free_old(PmbTree *tree)
{
	PmbUpper *old;

	if (tree->upper.replaced == NULL)
		return;
	SpinLockAcquire(&tree->upper.mutex);
	old = tree->upper.replaced;
	tree->upper.replaced = NULL;
	SpinLockRelease(&tree->upper.mutex);

	while (old != NULL)
	{
		PmbUpper *older = old->older;

		if (pmb_upper_in_use(old))
			keep_until_unused(tree, old);
		else
			pmb_free(&tree->arena, old);
		old = older;
	}
}

/* Make new upper levels, and switch the current visit to them.  Two processes may do this at once. */
void
pmb_upper_rebuild(PmbTree *tree)
{
	uint64 resizes = pg_atomic_read_u64(&tree->chain.resizes);
	Chain chain;
	PmbUpper *upper;
	PmbUpper *old;

	Assert(pmb_is_inside(tree));
	read_chain(tree, &chain);
	upper = build(tree, &chain);
	pfree(chain.entries.data);
	pfree(chain.fences.data);

	/* Readers take no lock, and taking the mutex does not keep earlier stores from coming late. */
	pg_memory_barrier();
	pmb_visit->upper = upper;

	SpinLockAcquire(&tree->upper.mutex);
	old = tree->upper.current;
	tree->upper.current = upper;
	tree->upper.indexed_nodes = upper->nentries;
	tree->upper.indexed_resizes = resizes;
	SpinLockRelease(&tree->upper.mutex);

	if (old != NULL)
		keep_until_unused(tree, old);
	pmb_upper_free_old(tree);
}

static uint64
lag(PmbTree *tree)
{
	uint64 indexed = tree->upper.indexed_resizes;

	pg_read_barrier();
	return pg_atomic_read_u64(&tree->chain.resizes) - indexed;
}

/* Have nodes been added or removed: any, or enough to be worth a rebuild at once? */
bool
pmb_upper_lags(PmbTree *tree, bool much)
{
	return lag(tree) > (much ? tree->upper.indexed_nodes / 256 : 0);
}

/*
 * LodgeTree's X: how many more nodes the upper levels may lack before searches
 * notice.  In the paper it is the room in the level above.
 */
int
pmb_upper_free_slots(PmbTree *tree)
{
	uint64 slots = Max(tree->upper.indexed_nodes / 64, 2 * PMB_MAX_FANOUT);
	uint64 used = lag(tree);

	return used < slots ? (int) (slots - used) : 0;
}

/* The mean temperature of a sample of the nodes.  It takes no lock, so it is only an estimate. */
uint32
pmb_upper_mean_temperature(void)
{
	const PmbUpper *upper = pmb_visit->upper;
	int stride = upper->nentries / HEAT_SAMPLES + 1;
	uint64 total = 0;
	int n = 0;

	for (int i = (int) (*pmb_tick % stride); i < upper->nentries; i += stride, n++)
		total += pmb_node_temperature(upper->entries[i].node);
	return total / Max(n, 1);
}
