/*
 * arena.h
 *	  Shared memory, at the same address in every process.
 */
#ifndef PMB_BASE_ARENA_H
#define PMB_BASE_ARENA_H

#include "lib/dshash.h"
#include "lib/ilist.h"
#include "storage/spin.h"

/* Allocations that can be freed together, so that an error leaks none for good. */
typedef struct PmbArena
{
	slock_t mutex;
	dlist_head chunks;
	Size bytes;
} PmbArena;

/* The sixteenths of the limit up to which memory counts as spare. */
#define PMB_SPARE_LIMIT 14

/* Frees some memory, or returns false.  Called with node locks held. */
typedef bool (*PmbReclaimer)(void);

extern void pmb_region_init(PmbReclaimer reclaimer);
extern void pmb_require_preload(void);
extern Size pmb_region_used(void);
extern bool pmb_region_has_spare(void);
extern bool pmb_region_is_wanted(void);
extern bool pmb_region_exceeds(int sixteenths);
extern bool pmb_region_make_room(Size size);
extern void pmb_region_use_huge_pages(Size expected);
extern void *pmb_alloc_forever(Size size);
extern dshash_table *pmb_region_hash_table(Size key_size, Size entry_size);
extern void pmb_region_charge(int64 bytes);

extern void pmb_arena_init(PmbArena *arena);
extern void pmb_arena_reset(PmbArena *arena);
extern void *pmb_alloc(PmbArena *arena, Size size);
extern void *pmb_alloc_raw(PmbArena *arena, Size size);
extern void *pmb_alloc_spare(PmbArena *arena, Size size);
extern void pmb_free(PmbArena *arena, void *pointer);
extern void pmb_free_to_system(PmbArena *arena, void *pointer);

#endif /* PMB_BASE_ARENA_H */
