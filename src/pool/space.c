/*
 * space.c
 *	  The free pages and leaf ids of a pool.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "port/pg_bitutils.h"

#include "pool/space.h"

#define WORD_BITS	64
#define GROUP_WORDS (PMB_GROUP_PAGES / WORD_BITS)

static inline uint64
bit_of(uint32 number)
{
	return UINT64CONST(1) << (number % WORD_BITS);
}

static void
add(PmbNumberSet *set, uint32 number)
{
	uint64 *word = &set->words[number / WORD_BITS];

	set->count += (*word & bit_of(number)) == 0;
	*word |= bit_of(number);
}

void
pmb_space_init(PmbSpace *space)
{
	memset(space, 0, sizeof(PmbSpace));
	LWLockInitialize(&space->lock, pmb_tranche(PMB_LOCK_SPACE));
	pg_atomic_init_u32(&space->pending, 0);
}

/* Prepare for pmb_space_extend.  Only one process at a time may call the two. */
void
pmb_space_reserve(PmbSpace *space, PmbArena *arena, uint32 npages)
{
	uint32 needed = TYPEALIGN(PMB_GROUP_PAGES, npages) / WORD_BITS;
	uint32 capacity = TYPEALIGN(GROUP_WORDS, needed + needed / 4);
	uint64 *old = space->pages.words;
	uint64 *words;

	if (needed <= space->capacity)
		return;
	words = pmb_alloc(arena, 2 * sizeof(uint64) * capacity);

	LWLockAcquire(&space->lock, LW_EXCLUSIVE);
	if (old != NULL)
	{
		memcpy(words, space->pages.words, space->capacity * sizeof(uint64));
		memcpy(words + capacity, space->ids.words, space->capacity * sizeof(uint64));
	}
	space->pages.words = words;
	space->ids.words = words + capacity;
	space->capacity = capacity;
	LWLockRelease(&space->lock);

	if (old != NULL)
		pmb_free(arena, old);
}

/* The files have grown to npages. */
void
pmb_space_extend(PmbSpace *space, uint32 npages)
{
	LWLockAcquire(&space->lock, LW_EXCLUSIVE);
	for (uint32 number = space->npages; number < npages; number++)
	{
		if (pmb_is_leaf_number(space->layout, number, npages))
		{
			add(&space->pages, number);
			add(&space->ids, number);
		}
	}
	space->npages = npages;
	LWLockRelease(&space->lock);
}

/* For a load or redo, which alone use the space: mark a number as used.  Returns false if it was already. */
bool
pmb_space_claim(PmbNumberSet *set, uint32 number)
{
	uint64 *word = &set->words[number / WORD_BITS];
	bool was_free = (*word & bit_of(number)) != 0;

	set->count -= was_free;
	*word &= ~bit_of(number);
	return was_free;
}

bool
pmb_space_is_free(PmbSpace *space, const PmbNumberSet *set, uint32 number)
{
	bool is_free;

	LWLockAcquire(&space->lock, LW_SHARED);
	is_free = (set->words[number / WORD_BITS] & bit_of(number)) != 0;
	LWLockRelease(&space->lock);
	return is_free;
}

/* The first free page from this one on, or 0. */
uint32
pmb_space_next_free(PmbSpace *space, uint32 from)
{
	uint64 mask = PG_UINT64_MAX << from % WORD_BITS;
	uint32 found = 0;

	LWLockAcquire(&space->lock, LW_SHARED);
	for (uint32 word = from / WORD_BITS; word < space->capacity && found == 0; word++, mask = PG_UINT64_MAX)
	{
		if ((space->pages.words[word] & mask) != 0)
			found = word * WORD_BITS + pg_rightmost_one_pos64(space->pages.words[word] & mask);
	}
	LWLockRelease(&space->lock);
	return found;
}

static uint32
take_from_word(PmbNumberSet *set, uint32 word)
{
	uint32 number = word * WORD_BITS + pg_rightmost_one_pos64(set->words[word]);

	pmb_space_claim(set, number);
	return number;
}

/* Prefers the group of a neighbour, so that adjacent leaves stay together. */
static uint32
take(PmbSpace *space, PmbNumberSet *set, uint32 near)
{
	uint32 first = near / PMB_GROUP_PAGES * GROUP_WORDS;

	Assert(set->count > 0);
	for (uint32 word = first; word < first + GROUP_WORDS; word++)
	{
		if (set->words[word] != 0)
			return take_from_word(set, word);
	}
	while (set->words[set->cursor] == 0)
		set->cursor = set->cursor + 1 < space->capacity ? set->cursor + 1 : 0;
	return take_from_word(set, set->cursor);
}

/* Take some pages, and an id unless that is NULL; or nothing.  A new leaf leaves the reserve. */
bool
pmb_space_take(PmbSpace *space, uint32 near, uint32 *pages, int npages, uint32 *id)
{
	bool enough;

	LWLockAcquire(&space->lock, LW_EXCLUSIVE);
	if (id == NULL)
		enough = space->pages.count >= npages;
	else
		enough = space->pages.count >= npages + pmb_reserved_pages(space->npages) && space->ids.count > 0;
	for (int i = 0; enough && i < npages; i++)
		pages[i] = take(space, &space->pages, near);
	if (enough && id != NULL)
		*id = take(space, &space->ids, near);
	LWLockRelease(&space->lock);
	return enough;
}

void
pmb_space_give(PmbSpace *space, PmbNumberSet *set, const uint32 *numbers, int n)
{
	LWLockAcquire(&space->lock, LW_EXCLUSIVE);
	for (int i = 0; i < n; i++)
		add(set, numbers[i]);
	LWLockRelease(&space->lock);
}

/* Most words are zero, so only the others are saved, each after its position. */
static void
save_set(const PmbNumberSet *set, uint32 nwords, StringInfo out)
{
	for (uint32 i = 0; i < nwords; i++)
	{
		if (set->words[i] == 0)
			continue;
		pq_sendint32(out, i);
		pq_sendint64(out, set->words[i]);
	}
	pq_sendint32(out, PG_UINT32_MAX);
}

static void
restore_set(PmbNumberSet *set, StringInfo in)
{
	for (uint32 i; (i = pq_getmsgint(in, sizeof(uint32))) != PG_UINT32_MAX;)
	{
		set->words[i] = pq_getmsgint64(in);
		set->count += pg_popcount64(set->words[i]);
	}
}

/* Append the state of a space that nobody is using. */
void
pmb_space_save(PmbSpace *space, StringInfo out)
{
	pq_sendint32(out, space->npages);
	pq_sendint32(out, pg_atomic_read_u32(&space->pending));
	save_set(&space->pages, space->capacity, out);
	save_set(&space->ids, space->capacity, out);
}

/* Fill a new space with what pmb_space_save wrote. */
void
pmb_space_restore(PmbSpace *space, PmbArena *arena, StringInfo in)
{
	space->npages = pq_getmsgint(in, sizeof(uint32));
	pg_atomic_write_u32(&space->pending, pq_getmsgint(in, sizeof(uint32)));
	pmb_space_reserve(space, arena, space->npages);
	restore_set(&space->pages, in);
	restore_set(&space->ids, in);
}
