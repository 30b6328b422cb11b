/*
 * steps.h
 *	  The transactions of a switch, and the locks and waits between them.
 */
#ifndef PMB_SWITCH_STEPS_H
#define PMB_SWITCH_STEPS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

#include "switch/request.h"

extern void pmb_next_step(bool can_be_ignored);
extern void pmb_take_snapshot(void);
extern void pmb_hold_relations(List *relations);
extern void pmb_release_relations(List *relations);
extern void pmb_start_progress(Oid table, Oid index, const PmbSwitchRequest *request);
extern void pmb_wait_for_lockers(List *tables, LOCKMODE mode, int phase);
extern void pmb_exclude_writers(List *tables);

#endif /* PMB_SWITCH_STEPS_H */
