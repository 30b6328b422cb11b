/*
 * space.h
 *	  The free pages and leaf ids of a pool.
 *
 * None of this is durable.  A load works it out from what the leaves use.
 */
#ifndef PMB_POOL_SPACE_H
#define PMB_POOL_SPACE_H

#include "lib/stringinfo.h"

#include "base/arena.h"
#include "base/locks.h"
#include "format/directory.h"

typedef struct PmbNumberSet
{
	uint64 *words;
	uint32 count;
	uint32 cursor; /* the word at which the last search ended */
} PmbNumberSet;

typedef struct PmbSpace
{
	LWLock lock;
	PmbLayout layout;
	uint32 npages;
	uint32 capacity; /* of each set, in words */
	PmbNumberSet pages;
	PmbNumberSet ids;
	pg_atomic_uint32 pending; /* pages that retiring will free */
} PmbSpace;

extern void pmb_space_init(PmbSpace *space);
extern void pmb_space_reserve(PmbSpace *space, PmbArena *arena, uint32 npages);
extern void pmb_space_extend(PmbSpace *space, uint32 npages);
extern bool pmb_space_claim(PmbNumberSet *set, uint32 number);
extern bool pmb_space_is_free(PmbSpace *space, const PmbNumberSet *set, uint32 number);
extern uint32 pmb_space_next_free(PmbSpace *space, uint32 from);
extern bool pmb_space_take(PmbSpace *space, uint32 near, uint32 *pages, int npages, uint32 *id);
extern void pmb_space_give(PmbSpace *space, PmbNumberSet *set, const uint32 *numbers, int n);
extern void pmb_space_save(PmbSpace *space, StringInfo out);
extern void pmb_space_restore(PmbSpace *space, PmbArena *arena, StringInfo in);

/* The free pages with which VACUUM can rewrite one leaf after another on a full disk. */
#define PMB_RESERVED_PAGES 2

/* A pool of one leaf does without. */
static inline uint32
pmb_reserved_pages(uint32 npages)
{
	return npages > PMB_BLOCK_PAGES ? PMB_RESERVED_PAGES : 0;
}

/* The leaves, and those that a live version has merged away.  Only a hint without the lock. */
static inline uint32
pmb_space_used_ids(const PmbSpace *space)
{
	return pmb_leaf_numbers(space->layout, space->npages) - space->ids.count;
}

#endif /* PMB_POOL_SPACE_H */
