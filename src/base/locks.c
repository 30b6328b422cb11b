/*
 * locks.c
 *	  LWLock tranches, named waits, and gates.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/locks.h"

/* A tree has four gates, and work on one tree never starts work on another. */
#define MAX_HELD_GATES 4

static const char *const tranche_names[PMB_LOCK_KINDS] = {
	[PMB_LOCK_PARALLEL_SCAN] = "PmbtreeParallelScan",
	[PMB_LOCK_NODE] = "PmbtreeNode",
	[PMB_LOCK_REGISTRY] = "PmbtreeRegistry",
	[PMB_LOCK_LEAF_MAP] = "PmbtreeLeafMap",
	[PMB_LOCK_SPACE] = "PmbtreeSpace",
	[PMB_LOCK_LOG_PARTITION] = "PmbtreeLogPartition",
	[PMB_LOCK_LOG_BLOCKS] = "PmbtreeLogBlocks",
	[PMB_LOCK_NODE_LISTS] = "PmbtreeNodeLists",
	[PMB_LOCK_NODE_FILE] = "PmbtreeNodeFile",
	[PMB_LOCK_ARENA] = "PmbtreeArena",
};

static const char *const wait_names[PMB_WAITS] = {
	[PMB_WAIT_LOAD] = "PmbtreeLoad",
	[PMB_WAIT_RETIRE] = "PmbtreeRetire",
	[PMB_WAIT_GROW] = "PmbtreeGrow",
	[PMB_WAIT_DISCARD] = "PmbtreeDiscard",
	[PMB_WAIT_SCAN] = "PmbtreeScan",
	[PMB_WAIT_WORKER_MAIN] = "PmbtreeWorkerMain",
};

static int tranches[PMB_LOCK_KINDS];
static uint32 wait_events[PMB_WAITS];
static PmbGate *held_gates[MAX_HELD_GATES];
static int nheld_gates;

/* Runs in the postmaster, whose children inherit the result. */
void
pmb_locks_init(void)
{
	for (int kind = 0; kind < PMB_LOCK_KINDS; kind++)
		tranches[kind] = pmb_new_tranche(tranche_names[kind]);
}

int
pmb_tranche(PmbLockKind kind)
{
	return tranches[kind];
}

uint32
pmb_wait_event(PmbWait wait)
{
	if (wait_events[wait] == 0)
		wait_events[wait] = pmb_wait_event_new(wait_names[wait]);
	return wait_events[wait];
}

void
pmb_gate_init(PmbGate *gate)
{
	pg_atomic_init_u32(&gate->closed, 0);
	ConditionVariableInit(&gate->opened);
}

static bool
try_gate(PmbGate *gate)
{
	if (nheld_gates == MAX_HELD_GATES)
		elog(ERROR, "too many pmbtree gates held");
	if (pg_atomic_exchange_u32(&gate->closed, 1) != 0)
		return false;
	held_gates[nheld_gates++] = gate;
	return true;
}

/* Wait for a gate and close it.  An abort opens it again. */
void
pmb_gate_enter(PmbGate *gate, PmbWait wait)
{
	Assert(!pmb_gate_is_mine(gate));
	if (try_gate(gate))
		return;
	do
		ConditionVariableSleep(&gate->opened, pmb_wait_event(wait));
	while (!try_gate(gate));
	ConditionVariableCancelSleep();
}

void
pmb_gate_leave(PmbGate *gate)
{
	Assert(nheld_gates > 0 && held_gates[nheld_gates - 1] == gate);
	nheld_gates--;
	pg_atomic_exchange_u32(&gate->closed, 0);
	ConditionVariableBroadcast(&gate->opened);
}

/* For assertions. */
bool
pmb_gate_is_mine(const PmbGate *gate)
{
	for (int i = 0; i < nheld_gates; i++)
	{
		if (held_gates[i] == gate)
			return true;
	}
	return false;
}

/* Leave every gate after an error, which may also have ended a wait for a gate. */
void
pmb_gate_leave_all(void)
{
	ConditionVariableCancelSleep();
	while (nheld_gates > 0)
		pmb_gate_leave(held_gates[nheld_gates - 1]);
}
