/*
 * interlock.h
 *	  Keeping VACUUM from freeing a TID that a scan has copied.
 *
 * An index-only scan would take the row for visible once its heap page was
 * all-visible, and a scan without an MVCC snapshot might see the TID's next
 * owner.  Such scans pin one of two blocks while they hold a batch, and VACUUM
 * waits for a cleanup lock on each before it returns.  New batches pin the one
 * that it is not waiting for.  Buffer pins bring with them all that this needs:
 * release on error, wakeups, and recovery conflicts.
 */
#ifndef PMB_READ_INTERLOCK_H
#define PMB_READ_INTERLOCK_H

#include "cache/handle.h"

/* The metapage and the first log page, which every index has. */
#define PMB_SCAN_BLOCKS 2

extern Buffer pmb_pin_for_batch(PmbHandle *handle, Buffer pinned);
extern void pmb_wait_for_scans(PmbHandle *handle);

#endif /* PMB_READ_INTERLOCK_H */
