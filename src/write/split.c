/*
 * split.c
 *	  Making room for an entry whose leaf is full.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "cache/resize.h"
#include "write/rewrite.h"

/* Duplicates mostly arrive in TID order, so a leaf of them gets few more, and is left this full. */
#define SINGLE_KEY_PERCENT 96

/*
 * The table looks at a few blocks in each round.  btree is content with any room
 * that they yield, but a rewrite is worth it only for much more.
 */
#define MAX_PRUNE_ROUNDS 16

/* A leaf's entries with the incoming one in its place.  If none has come yet, the last stands for it and is not added. */
typedef struct Sequence
{
	const PmbContents *contents;
	const PmbEntry *incoming;
	int at;
	int n;
} Sequence;

static inline const PmbEntry *
entry_at(const Sequence *sequence, int i)
{
	if (i == sequence->at)
		return sequence->incoming;
	return &sequence->contents->entries[i - (i > sequence->at)];
}

static int
place_of(const PmbKeyDesc *desc, const PmbContents *contents, const PmbEntry *incoming)
{
	int from = 0;
	int to = contents->n;

	while (from < to)
	{
		int middle = (from + to) / 2;

		if (pmb_compare_entries(desc, &contents->entries[middle], incoming) < 0)
			from = middle + 1;
		else
			to = middle;
	}
	return from;
}

static Sequence
sequence_of(const PmbKeyDesc *desc, const PmbContents *contents, const PmbEntry *incoming)
{
	if (incoming == NULL)
		return (Sequence){contents, &contents->entries[contents->n - 1], contents->n, contents->n};
	return (Sequence){contents, incoming, place_of(desc, contents, incoming), contents->n + 1};
}

static inline int
bytes_to_reserve(const PmbEntry *incoming)
{
	return incoming != NULL ? incoming->key.len + PMB_TID_SIZE : 0;
}

/* How much of the leaf should go left.  Ascending keys will not come back to it. */
static int
left_percent(PmbHandle *handle, PmbPlace place, const Sequence *sequence)
{
	const PmbContents *contents = sequence->contents;
	bool was_last = contents->newest == contents->n - 1;
	bool is_last = sequence->n > contents->n ? sequence->at == contents->n : was_last;

	if (is_last && pmb_same_key_bytes(&contents->entries[0], sequence->incoming))
	{
		int fullness = pmb_contents_fullness(handle, place, 1, contents, sequence->incoming);

		return Min(SINGLE_KEY_PERCENT * PMB_FULL / fullness, 100);
	}
	if (pmb_high_fence(place.node, place.position) == NULL || (is_last && was_last))
		return pmb_handle_options(handle)->fillfactor;
	return 50;
}

/* How many entries make up that share of the bytes.  Leaves some on each side. */
static int
cut_at_percent(PmbRunSize empty, const Sequence *sequence, int percent)
{
	int goal = pmb_run_measure(empty, sequence->contents->entries, sequence->contents->n).bytes * percent / 100;
	PmbRunSize size = empty;
	int cut = 0;

	do
		pmb_run_add(&size, cut > 0 ? entry_at(sequence, cut - 1) : NULL, entry_at(sequence, cut));
	while (++cut < sequence->n - 1 && size.bytes < goal);
	return cut;
}

/*
 * Move a cut out of a run of one key, so that a lookup needs one leaf.  It goes
 * far only if that run is growing: it then gets a leaf to itself, once.
 */
static int
cut_between_keys(const Sequence *sequence, int cut)
{
	const PmbEntry *middle = entry_at(sequence, cut);
	int reach = pmb_same_key_bytes(middle, sequence->incoming) ? sequence->n : sequence->n / 4;

	if (!pmb_same_key_bytes(entry_at(sequence, cut - 1), middle))
		return cut;
	for (int distance = 1; distance <= reach; distance++)
	{
		if (cut + distance < sequence->n && !pmb_same_key_bytes(entry_at(sequence, cut + distance), middle))
			return cut + distance;
		if (cut - distance > 0 && !pmb_same_key_bytes(entry_at(sequence, cut - distance - 1), middle))
			return cut - distance;
	}
	return cut;
}

/*
 * The incoming entry only guides the cut.  Its side always has fewer entries
 * than the leaf had, so even among huge ones, splitting again gets it in.
 */
static PmbNeed
split(PmbHandle *handle, PmbPlace place, const PmbContents *contents, const PmbEntry *incoming)
{
	const PmbKeyDesc *desc = handle->desc;
	PmbRunSize empty = pmb_empty_run(handle);
	Sequence sequence = sequence_of(desc, contents, incoming);
	int cut = cut_between_keys(&sequence, cut_at_percent(empty, &sequence, left_percent(handle, place, &sequence)));
	bool goes_left = sequence.at < cut;
	int nleft = cut - goes_left;
	int reserve = bytes_to_reserve(incoming);
	PmbFenceBuffer middle;
	PmbLeafImage images[2];

	pmb_fence_between(desc, entry_at(&sequence, cut - 1), entry_at(&sequence, cut), &middle.fence);
	pmb_image_build(&images[0], empty, contents->entries, nleft,
					pmb_leaf_at(place)->fence, &middle.fence, goes_left ? reserve : 0);
	pmb_image_build(&images[1], empty, contents->entries + nleft, contents->n - nleft,
					&middle.fence, pmb_high_fence(place.node, place.position), goes_left ? 0 : reserve);
	PMB_CRASH_POINT("split-before-replace");
	return pmb_replace(handle, place, 1, images, 2, contents->thinned);
}

static bool
fits_one_leaf(PmbHandle *handle, PmbPlace place, const PmbContents *contents, const PmbEntry *incoming)
{
	return contents->n + (incoming != NULL) < 2 || pmb_contents_fullness(handle, place, 1, contents, incoming) <= PMB_REWRITE_LIMIT;
}

/*
 * Rewrite or split a full leaf, or split its node so that it can be.  The entry may be
 * NULL.  Churning says that it is a new version of a row, whose old ones may be dead.
 */
PmbNeed
pmb_make_room(PmbHandle *handle, PmbPlace place, const PmbEntry *incoming, Relation heap, bool churning)
{
	MemoryContext caller;
	PmbContents contents;
	PmbNeed need;
	uint32 id = pmb_leaf_at(place)->id;

	Assert(pmb_is_write_locked(place.node));
	if (place.node->nleaves == PMB_NODE_LEAVES)
	{
		pmb_node_split(handle->tree, place.node);
		return PMB_NEED_NOTHING;
	}

	caller = pmb_scratch_begin();
	contents = pmb_read_contents(handle, place, 1);
	if (pmb_leaf_at(place)->flags & PMB_LEAF_HAS_HINTS)
		pmb_prune_hinted(handle, heap, id, &contents);
	for (int round = 0; churning && round < MAX_PRUNE_ROUNDS && !fits_one_leaf(handle, place, &contents, incoming); round++)
		churning = pmb_prune_old_rows(handle, heap, id, &contents);

	if (fits_one_leaf(handle, place, &contents, incoming))
		need = pmb_rewrite(handle, place, 1, &contents, bytes_to_reserve(incoming));
	else
		need = split(handle, place, &contents, incoming);
	pmb_scratch_end(caller);
	return need;
}
