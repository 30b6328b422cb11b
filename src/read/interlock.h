/*
 * interlock.h
 *	  Keeping VACUUM from freeing a TID that a scan has copied.
 *
 * An index-only scan would take the row for visible once its heap page was
 * all-visible, and a scan without an MVCC snapshot might see the TID's next
 * owner.  So such a scan pins the leaf of its batch, in a cache line of its own.
 * When VACUUM has passed over the index, whatever is still in it is safe.  It
 * waits only for the pins on leaves that have lost entries since they were copied.
 */
#ifndef PMB_READ_INTERLOCK_H
#define PMB_READ_INTERLOCK_H

#include "storage/proc.h"

#include "cache/access.h"

/* What a pin says. */
typedef struct PmbPinned
{
	PmbFileId file;
	PmbBookmark bookmark; /* with no tree if the pin holds nothing */
	uint32 leaf;
	uint32 next_leaf;
} PmbPinned;

/* In shared memory, and written only by its process. */
typedef struct PmbPin
{
	volatile uint32 serial; /* odd while the rest changes */
	PmbPinned pinned;
	struct PmbPin *older; /* of the same process */

	/* Only that process reads these. */
	dlist_node link;
	ResourceOwner owner;
} PmbPin;

/* Called over and over while a process keeps a wait from ending. */
typedef void (*PmbNap)(PGPROC *scanner, void *arg);

extern void pmb_interlock_init(void);
extern PmbPin *pmb_pin_take(void);
extern void pmb_pin_release(PmbPin *pin);
extern void pmb_wait_for_pins(PmbHandle *handle, PmbNap nap, void *arg);
extern void pmb_wait_for_scans(PmbHandle *handle);

/* Move a pin to the leaf that has just been copied, whose node is still locked. */
static inline void
pmb_pin_set(PmbPin *pin, const PmbFileId *file, const PmbBookmark *bookmark, const PmbLeaf *leaf)
{
	pin->serial++;
	pg_write_barrier();
	pin->pinned = (PmbPinned){*file, *bookmark, leaf->id, leaf->shape.next};
	pg_write_barrier();
	pin->serial++;
}

#endif /* PMB_READ_INTERLOCK_H */
