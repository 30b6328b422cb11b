/*
 * conflict.c
 *	  Conflicts between redo and a standby's queries.
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "postmaster/startup.h"
#include "storage/procarray.h"
#include "storage/standby.h"
#include "utils/timestamp.h"

#include "read/interlock.h"
#include "redo/redo.h"

#define NAP_US 5000

typedef struct Wait
{
	TimestampTz began;
	bool logged;
} Wait;

/* Cancel the queries that can still see rows whose entries an insert has pruned. */
void
pmb_redo_conflict(const PmbWalConflict *conflict)
{
	if (InHotStandby)
		pmb_resolve_snapshot_conflict(conflict->newest_removed, conflict->is_catalog != 0, conflict->locator);
}

static bool
delay_has_run_out(TimestampTz now)
{
	TimestampTz received;
	bool streamed;
	int delay;

	GetXLogReceiptTime(&received, &streamed);
	delay = streamed ? max_standby_streaming_delay : max_standby_archive_delay;
	return delay >= 0 && TimestampDifferenceExceeds(received, now, delay);
}

/* A scanner that waits for a relation's lock waits for redo, which alone takes the conflicting ones. */
static bool
waits_for_redo(const PGPROC *scanner)
{
	const LOCK *lock = scanner->waitLock;

	return lock != NULL && lock->tag.locktag_type == LOCKTAG_RELATION;
}

static void
nap_or_cancel(PGPROC *scanner, void *arg)
{
	Wait *wait = arg;
	TimestampTz now = GetCurrentTimestamp();
	bool is_long = TimestampDifferenceExceeds(wait->began, now, DeadlockTimeout);
	VirtualTransactionId transaction;

	GET_VXID_FROM_PGPROC(transaction, *scanner);
	if (delay_has_run_out(now) || (is_long && waits_for_redo(scanner)))
		SignalRecoveryConflictWithVirtualXID(transaction, RECOVERY_CONFLICT_SNAPSHOT);
	else if (is_long && log_recovery_conflict_waits && !wait->logged)
	{
		LogRecoveryConflict(RECOVERY_CONFLICT_SNAPSHOT, wait->began, now, NULL, true);
		wait->logged = true;
	}

	pgstat_report_wait_start(pmb_wait_event(PMB_WAIT_SCAN));
	pg_usleep(NAP_US);
	pgstat_report_wait_end();
	pmb_process_startup_interrupts();
}

static void
wait_for_pins(PmbHandle *handle, XLogReaderState *unused)
{
	Wait wait = {GetCurrentTimestamp(), false};

	pmb_wait_for_pins(handle, nap_or_cancel, &wait);
	if (wait.logged)
		LogRecoveryConflict(RECOVERY_CONFLICT_SNAPSHOT, wait.began, GetCurrentTimestamp(), NULL, false);
}

/* Wait for the scans that hold entries which VACUUM has removed, and cancel them when the standby's delay is up. */
void
pmb_redo_wait_for_scans(const PmbFileId *id)
{
	/* Judging a scan can mean reading a node file.  Once the tree is gone, every scan of it counts. */
	for (bool done = !InHotStandby; !done;)
		done = pmb_redo_read_tree(id, wait_for_pins);
}
