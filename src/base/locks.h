/*
 * locks.h
 *	  LWLock tranches, named waits, and gates.
 */
#ifndef PMB_BASE_LOCKS_H
#define PMB_BASE_LOCKS_H

#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/lwlock.h"
#include "utils/wait_event.h"

/* In the order in which they may be taken. */
typedef enum PmbLockKind
{
	PMB_LOCK_PARALLEL_SCAN,
	PMB_LOCK_NODE,
	PMB_LOCK_REGISTRY,
	PMB_LOCK_LEAF_MAP,
	PMB_LOCK_SPACE,
	PMB_LOCK_LOG_PARTITION,
	PMB_LOCK_LOG_BLOCKS,
	PMB_LOCK_NODE_LISTS,
	PMB_LOCK_NODE_FILE,
	PMB_LOCK_ARENA,
	PMB_LOCK_KINDS
} PmbLockKind;

typedef enum PmbWait
{
	PMB_WAIT_LOAD,
	PMB_WAIT_RETIRE,
	PMB_WAIT_GROW,
	PMB_WAIT_DISCARD,
	PMB_WAIT_SCAN,
	PMB_WAIT_WORKER_MAIN,
	PMB_WAITS
} PmbWait;

/*
 * A mutex for work that takes long.  Unlike with an LWLock, its holder and its
 * waiters can be cancelled.  Unlike a heavyweight lock, it also keeps apart
 * the workers of a parallel query.  Enter one only while holding no LWLock.
 */
typedef struct PmbGate
{
	pg_atomic_uint32 closed;
	ConditionVariable opened;
} PmbGate;

extern void pmb_locks_init(void);
extern int pmb_tranche(PmbLockKind kind);
extern uint32 pmb_wait_event(PmbWait wait);

extern void pmb_gate_init(PmbGate *gate);
extern void pmb_gate_enter(PmbGate *gate, PmbWait wait);
extern void pmb_gate_leave(PmbGate *gate);
extern bool pmb_gate_is_mine(const PmbGate *gate);
extern void pmb_gate_leave_all(void);

#endif /* PMB_BASE_LOCKS_H */
