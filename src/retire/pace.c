/*
 * pace.c
 *	  How long a version stays open.
 *
 * Retiring dirties a page for each leaf that has entries, however few.  So a version
 * is long: it stays open until its leaves are worth writing, and the surrogate
 * buffers grow, or spill, to hold it.  But the kernel writes a dirty page only twice a minute.
 * Where that many entries come in that time anyway and the pool is cached, short
 * versions cost no more writes, and keep the log and the buffers small.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "cache/node.h"
#include "cache/saved.h"
#include "retire/pace.h"

/* A leaf is worth writing when its entries take this much of the log: about 40 uuids. */
#define LOG_PER_LEAF (PMB_PAGE_SIZE / 3)

/* About what an insert takes in the log, and how many leaves a node has. */
#define ENTRY_BYTES 32
#define NODE_LEAVES 28

/* A load after a crash must read all of a long version.  Its entries need not fit in memory. */
#define MAX_LONG_PAGES PMB_SCALED(256 * 1024 * 1024 / BLCKSZ, 12)

/* Linux's default. */
#define WRITEBACK_SECONDS 30

/* A version that is not worth retiring yet may reach this many times pmbtree.version_age. */
#define MAX_CARRIES 8

/* A writer's longest pause for a page of the log, when that is nearly full. */
#define MAX_PAUSE_MS 20

/* Has the log of a large index changed since the last pmb_pace, or may its inserts have slowed? */
bool
pmb_pace_is_due(const PmbTree *tree)
{
	return !tree->is_pmem && tree->space.npages >= PMB_SLOW_POOL &&
		   (tree->log.nlive != tree->pace.log_pages || (tree->log.long_pages == 0 && tree->chain.lengths[PMB_WAITING] > 1));
}

/* Sample the pool, and set the size at which the open version is sealed.  The caller is inside the tree. */
void
pmb_pace(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	PmbLog *log = &tree->log;
	uint64 wanted = (uint64) tree->chain.lengths[PMB_WAITING] * NODE_LEAVES * LOG_PER_LEAF / BLCKSZ;
	double seconds = (double) (GetCurrentTimestamp() - log->counted_since) / USECS_PER_SEC;
	bool is_fast = (double) log->counted_pages * WRITEBACK_SECONDS >= (double) wanted * seconds;

	tree->pace.log_pages = log->nlive;
	tree->pace.is_on_disk = !pmb_pool_seems_cached(&handle->pool, tree->space.npages);

	/* A version that is sealed and waits keeps the room that it has. */
	if (log->counted_pages < log->nlive && log->long_pages > 0)
		return;
	wanted = Min(wanted, MAX_LONG_PAGES);
	log->long_pages = wanted > log->version_pages && (tree->pace.is_on_disk || !is_fast) && !PMB_WITHOUT(PMB_CARRY_FORWARD) ? wanted : 0;
}

/* Would retiring dirty a page for nearly each entry? */
static bool
is_sparse(const PmbTree *tree)
{
	uint32 leaves = pmb_space_used_ids(&tree->space);

	return (uint64) tree->log.nlive * BLCKSZ / ENTRY_BYTES < leaves && leaves >= PMB_GROUP_PAGES;
}

/* Note that buffers are about to be flushed.  Returns false if the mapping is the way, since it will find pages dirty, or later flushes will. */
bool
pmb_pace_flush(PmbTree *tree, bool on_disk)
{
	PmbPace *pace = &tree->pace;
	TimestampTz now = GetCurrentTimestamp();

	if (tree->is_pmem || tree->space.npages < PMB_SCALED(PMB_GROUP_PAGES, 16))
		return false;
	if (on_disk || tree->log.long_pages > 0)
		return true;
	if (is_sparse(tree))
		return pace->dense_redo != GetRedoRecPtr() || TimestampDifferenceExceeds(pace->dense_at, now, WRITEBACK_SECONDS * 1000 / 2);
	pace->dense_at = now;
	pace->dense_redo = GetRedoRecPtr();
	return false;
}

/*
 * Is there a sealed version, or an old one, which is then sealed?  One that is not
 * worth retiring yet is carried forward: it stays open, so that later entries can
 * share its writes.  To recovery it is a live version like any other.
 */
bool
pmb_has_version_due(PmbTree *tree, TimestampTz now)
{
	PmbLog *log = &tree->log;
	bool carries = tree->chain.lengths[PMB_WAITING] > 0 && (log->long_pages > 0 || is_sparse(tree)) &&
				   !PMB_WITHOUT(PMB_CARRY_FORWARD);
	PmbLivePage oldest;

	if (!pmb_log_oldest(log, &oldest))
		return false;
	if (now - oldest.opened >= (int64) pmb_version_age_ms * 1000 * (carries ? MAX_CARRIES : 1))
		pmb_log_seal(log, oldest.version);
	return oldest.version < pmb_log_open_version(log);
}

/*
 * For a writer that has opened a page of the log, and holds no node.  Retiring a long
 * version takes seconds, and a full log would stop every writer until it is done.  So
 * they slow down as they use up the room that is left.
 */
void
pmb_pace_writer(PmbHandle *handle)
{
	const PmbLog *log = &handle->tree->log;
	uint32 long_pages = log->long_pages;
	double used = long_pages > 0 ? ((double) log->nlive - long_pages) * PMB_HEADROOM_DIVISOR / long_pages : 0;
	long pause_ms = used > 0 ? (long) (Min(used * used * used, 1) * MAX_PAUSE_MS) : 0;

	handle->opened_page = false;
	if (pause_ms == 0 || log->counted_pages >= log->nlive)
		return;
	(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, pause_ms, pmb_wait_event(PMB_WAIT_RETIRE));
}
