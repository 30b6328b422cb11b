/*
 * newness.c
 *	  Telling that a key is new without reading its leaf.
 *
 * Where reading a leaf is dear, a unique check that does so leaves a Bloom filter of
 * its keys in spare memory, and each insert adds to that.  A key sets four bits of one
 * word.  Only keys that a fingerprint can find are in it, or are looked for.
 */
#include "postgres.h"

#include "cache/extras.h"
#include "cache/saved.h"
#include "pool/request.h"
#include "read/leaf_copy.h"
#include "write/newness.h"

/* About one new key in fifty then has its leaf read. */
#define BITS_PER_SLOT 10
#define MAX_WORDS	  (PMB_MAX_SLOTS * BITS_PER_SLOT / 64 + 1)

StaticAssertDecl(MAX_WORDS <= PG_UINT8_MAX, "a leaf's header can count its filter's words");

/* Once so many of a node's leaves have been read singly, the others are read together. */
#define SINGLE_READS 2

/* A cached leaf with so many entries waiting is likely to take enough more to repay its filter. */
#define BUSY_CELLS 3

/* Returns the key's bits, and sets the word that has them. */
static inline uint64
bits_of(const char *key, int len, int nwords, int *word)
{
	uint64 hash = (uint64) pmb_crc(0, key, len) * UINT64CONST(0x9e3779b97f4a7c15);
	uint64 bits = 0;

	*word = (int) ((hash >> 48) * nwords >> 16);
	for (int shift = 24; shift < 48; shift += 6)
		bits |= UINT64CONST(1) << (hash >> shift & 63);
	return bits;
}

/* May a leaf that has a filter hold a key that has a match length? */
bool
pmb_filter_has(const PmbLeaf *leaf, const PmbKeyBuffer *key)
{
	int word;
	uint64 bits = bits_of(key->data, key->match_len, leaf->nwords, &word);

	return (leaf->extras->words[word] & bits) == bits;
}

/* For each key that goes into a leaf that has a filter. */
void
pmb_filter_add(const PmbLeaf *leaf, const PmbKeyBuffer *key)
{
	int word;
	uint64 bits = bits_of(key->data, key->match_len, leaf->nwords, &word);

	leaf->extras->words[word] |= bits;
}

/* How many of a stored key's first bytes an equal key would be matched by, or 0. */
static int
match_len_of(const PmbKeyDesc *desc, const PmbKey *key)
{
	PmbKeyBuffer formed;
	PmbDatums row;

	if (desc->match_len > 0)
		return desc->match_len;
	pmb_key_decode_row(desc, key, &row);
	pmb_key_form_match(desc, row.values, row.isnull, &formed);
	return formed.match_len;
}

/* Give a leaf of a node that is locked exclusively a filter, if there is memory to spare. */
void
pmb_filter_learn(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	int nslots = leaf->shape.width > 0 ? pmb_packed_slots[leaf->shape.width] : Min(2 * leaf->fill.count, PMB_MAX_SLOTS);
	int nwords = Min(nslots, pmb_handle_options(handle)->t_split) * BITS_PER_SLOT / 64 + 1;
	uint64 words[MAX_WORDS] = {0};
	PmbLeafCopy copy;

	if (pmb_has_filter(leaf) || !pmb_region_has_spare())
		return;
	pmb_leaf_copy(handle, place, false, &copy);
	for (int slot = 0; slot < copy.fill.count; slot++)
	{
		PmbRef ref = pmb_slot_ref(&copy, slot);
		PmbKey key = pmb_ref_key(handle->desc, &copy, &ref);
		int word;
		uint64 bits;

		if (pmb_slot_fingerprint(&copy, slot) == PMB_NO_FINGERPRINT)
			continue;
		bits = bits_of(key.data, match_len_of(handle->desc, &key), nwords, &word);
		words[word] |= bits;
	}
	pmb_keep_filter(place, words, nwords);
}

static bool
keeps_being_asked(const PmbNode *node)
{
	int nknown = 0;

	for (int i = 0; i < node->nleaves; i++)
		nknown += pmb_has_filter(&node->leaves[i]);
	return nknown >= SINGLE_READS && pmb_region_has_spare();
}

/* Before a wait for one leaf of a node that keeps being asked: start reading all that have no filter. */
void
pmb_filters_ask(PmbHandle *handle, PmbNode *node)
{
	PmbRequest request = {&handle->pool};

	if (!keeps_being_asked(node))
		return;
	for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		if (pmb_has_filter(leaf))
			continue;
		pmb_leaf_doubt(node, leaf);
		pmb_request_add(&request, leaf->shape.page);
	}
	pmb_request_send(&request);
}

/* pmb_filter_learn for a neighbour of the leaf that is wanted, whose damage must not fail that one's key. */
static void
learn_if_sound(PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);

	if (!pmb_has_filter(leaf) && pmb_pool_is_cached(&handle->pool, leaf->shape.page) && pmb_leaf_is_sound(handle, place))
		pmb_filter_learn(handle, place);
}

/* pmb_filter_learn, and for a node that keeps being asked, of all its leaves that are at hand. */
static void
learn_with_neighbours(PmbHandle *handle, PmbPlace place)
{
	bool learns_all = keeps_being_asked(place.node);

	pmb_filter_learn(handle, place);
	for (int i = 0; learns_all && i < place.node->nleaves; i++)
		learn_if_sound(handle, (PmbPlace){place.node, i});
}

/*
 * Before a unique check reads a leaf that has no filter: give it one if the pool is on disk, or too
 * large for the processor's cache.  Ascending keys keep the last leaf in that cache.
 */
void
pmb_filter_consider(PmbHandle *handle, PmbPlace place)
{
	const PmbTree *tree = handle->tree;

	if (unlikely(tree->pace.is_on_disk))
		learn_with_neighbours(handle, place);
	else if (pmb_leaf_at(place)->nbuffered >= BUSY_CELLS && tree->space.npages >= PMB_SLOW_POOL && pmb_leaf_at(place)->shape.next != 0)
		pmb_filter_learn(handle, place);
}
