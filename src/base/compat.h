/*
 * compat.h
 *	  The differences between PostgreSQL 15 to 19.
 *
 * The rest of the code uses the newest names.
 */
#ifndef PMB_BASE_COMPAT_H
#define PMB_BASE_COMPAT_H

#include "access/xlogreader.h"
#include "access/xlogutils.h"
#include "storage/bufmgr.h"
#include "storage/proc.h"
#include "storage/smgr.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 200000
#error "pmbtree needs PostgreSQL 15 to 19"
#endif

#if BLCKSZ < 8192
#error "pmbtree needs blocks of at least 8 kB, to hold its largest log record"
#endif

#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#include "varatt.h"

#define pmb_owns_relation(relid)	object_ownercheck(RelationRelationId, relid, GetUserId())
#define pmb_locator_of(rel)			((rel)->rd_locator)
#define pmb_locator_spc(locator)	((locator).spcOid)
#define pmb_locator_db(locator)		((locator).dbOid)
#define pmb_locator_number(locator) ((locator).relNumber)
#define pmb_file_tag_locator(tag)	((tag).rlocator)
#define pmb_abort_buffer_io()		((void) 0) /* the resource owner does it */
#define pmb_extend_main_fork(rel) \
	ExtendBufferedRel(BMR_REL(rel), MAIN_FORKNUM, NULL, EB_SKIP_EXTENSION_LOCK)
#define pmb_resolve_snapshot_conflict(xid, is_catalog, locator) \
	ResolveRecoveryConflictWithSnapshot(xid, is_catalog, locator)
#else
#include "utils/relfilenodemap.h"

#define RelidByRelfilenumber RelidByRelfilenode

typedef RelFileNode RelFileLocator;
typedef union PGIOAlignedBlock
{
	char data[BLCKSZ];
	double force_align;
} PGIOAlignedBlock;

#define pmb_owns_relation(relid)	pg_class_ownercheck(relid, GetUserId())
#define pmb_locator_of(rel)			((rel)->rd_node)
#define pmb_locator_spc(locator)	((locator).spcNode)
#define pmb_locator_db(locator)		((locator).dbNode)
#define pmb_locator_number(locator) ((locator).relNode)
#define pmb_file_tag_locator(tag)	((tag).rnode)
#define pmb_abort_buffer_io()		AbortBufferIO()
#define pmb_extend_main_fork(rel)	ReadBuffer(rel, P_NEW)
#define pmb_resolve_snapshot_conflict(xid, is_catalog, locator) \
	ResolveRecoveryConflictWithSnapshot(xid, locator)
#endif

#if PG_VERSION_NUM >= 170000
#define PMB_DSHASH_COPIES_BYTES				   .copy_function = dshash_memcpy
#define pmb_wait_event_new(name)			   WaitEventExtensionNew(name)
#define pmb_estimate_array_length(root, array) estimate_array_length(root, array)
#else
#define PMB_DSHASH_COPIES_BYTES
#define RestrictSearchPath()				   ((void) 0)
#define INVALID_PROC_NUMBER					   InvalidBackendId
#define MyProcNumber						   (MyProc->pgprocno)
#define pmb_wait_event_new(name)			   ((void) (name), PG_WAIT_EXTENSION)
#define pmb_estimate_array_length(root, array) estimate_array_length(array)
#endif

/* pmb_io_time is where pgBufferUsage sums the time of "read" or "write". */
#if PG_VERSION_NUM >= 170000
#define pmb_io_time(is_local, op) ((is_local) ? &pgBufferUsage.local_blk_##op##_time : &pgBufferUsage.shared_blk_##op##_time)
#define pmb_holds_lock(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define pmb_io_time(is_local, op) (&pgBufferUsage.blk_##op##_time)
#define pmb_holds_lock(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 180000
#define pmb_set_index_statistics(index, pages, tuples) \
	vac_update_relstats(index, pages, tuples, 0, 0, false, InvalidTransactionId, InvalidMultiXactId, NULL, NULL, true)
#else
#define pmb_set_index_statistics(index, pages, tuples) \
	vac_update_relstats(index, pages, tuples, 0, false, InvalidTransactionId, InvalidMultiXactId, NULL, NULL, true)
#endif

/* old_snapshot_threshold went in 17.  The LSN is that of the last change that a snapshot could miss. */
#if PG_VERSION_NUM >= 170000
#define pmb_snapshots_expire()							  false
#define pmb_test_for_old_snapshot(snapshot, rel, changed) ((void) 0)
#else
#define pmb_snapshots_expire() (old_snapshot_threshold >= 0 && !InRecovery)

static inline void
pmb_test_for_old_snapshot(Snapshot snapshot, Relation rel, XLogRecPtr changed)
{
	if (unlikely(pmb_snapshots_expire()) && snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_MVCC &&
		!XLogRecPtrIsInvalid(snapshot->lsn) && changed >= snapshot->lsn)
		TestForOldSnapshot_impl(snapshot, rel);
}
#endif

#if PG_VERSION_NUM >= 180000
#define pmb_process_startup_interrupts() ProcessStartupProcInterrupts()
#define pmb_collation_is_c(oid)			 (pg_newlocale_from_collation(oid)->collate_is_c)
#define pmb_relation_path(locator, backend, fork) \
	pstrdup(relpathbackend(locator, backend, fork).str)
#define pmb_vacuum_delay_point() vacuum_delay_point(false)
#define pmb_count_search(scan) \
	((scan)->instrument ? (void) (scan)->instrument->nsearches++ : (void) 0)
#define pmb_parallel_scan_state(scan) \
	OffsetToPointer((scan)->parallel_scan, (scan)->parallel_scan->ps_offset_am)
#define PMB_PARALLEL_ESTIMATE_ARGS Relation index, int nkeys, int norderbys
#else
#define pmb_process_startup_interrupts() HandleStartupProcInterrupts()
#define pgstat_prepare_report_checksum_failure(database) \
	((void) 0)
#define pmb_collation_is_c(oid) lc_collate_is_c(oid)
#define pmb_relation_path(locator, backend, fork) \
	relpathbackend(locator, backend, fork)
#define pmb_vacuum_delay_point() vacuum_delay_point()
#define pmb_count_search(scan)	 ((void) 0)
#define pmb_parallel_scan_state(scan) \
	OffsetToPointer((scan)->parallel_scan, (scan)->parallel_scan->ps_offset)
#if PG_VERSION_NUM >= 170000
#define PMB_PARALLEL_ESTIMATE_ARGS int nkeys, int norderbys
#else
#define PMB_PARALLEL_ESTIMATE_ARGS void
#endif
#endif

#if PG_VERSION_NUM >= 190000
#define pmb_begin_parallel_table_scan(table, shared) table_beginscan_parallel(table, shared, SO_NONE)
#define PMB_PLANNER_PARAMS							 ParamListInfo params, ExplainState *explain
#define PMB_PLANNER_ARGS							 params, explain
#define PMB_CLUSTER_PARAMS							 TransactionId oldest_xmin, Snapshot snapshot
#define PMB_CLUSTER_ARGS							 oldest_xmin, snapshot
#else
#define PageSetChecksum								 PageSetChecksumInplace
#define RECOVERY_CONFLICT_SNAPSHOT					 PROCSIG_RECOVERY_CONFLICT_SNAPSHOT
#define RepackStmt									 ClusterStmt
#define T_RepackStmt								 T_ClusterStmt
#define SignalRecoveryConflictWithVirtualXID		 CancelVirtualTransaction
#define pmb_begin_parallel_table_scan(table, shared) table_beginscan_parallel(table, shared)
#define PMB_PLANNER_PARAMS							 ParamListInfo params
#define PMB_PLANNER_ARGS							 params
#define PMB_CLUSTER_PARAMS							 TransactionId oldest_xmin
#define PMB_CLUSTER_ARGS							 oldest_xmin
#endif

static inline int
pmb_new_tranche(const char *name)
{
#if PG_VERSION_NUM >= 190000
	return LWLockNewTrancheId(name);
#else
	int tranche = LWLockNewTrancheId();

	LWLockRegisterTranche(tranche, name);
	return tranche;
#endif
}

/* Finds a key's leaf in a btree, and share-locks it. */
#if PG_VERSION_NUM >= 190000
#define pmb_btree_search(index, heap, key, buffer) _bt_search(index, heap, key, buffer, BT_READ, true)
#elif PG_VERSION_NUM >= 170000
#define pmb_btree_search(index, heap, key, buffer) _bt_search(index, heap, key, buffer, BT_READ)
#elif PG_VERSION_NUM >= 160000
#define pmb_btree_search(index, heap, key, buffer) _bt_search(index, heap, key, buffer, BT_READ, NULL)
#else
#define pmb_btree_search(index, heap, key, buffer) _bt_search(index, key, buffer, BT_READ, NULL)
#endif

/* From 18 core treats any index that translates its strategies like btree.  See hooks/pre18. */
#define PMB_PRE18 (PG_VERSION_NUM < 180000)

/* From 17 it knows that a list on a later column leaves a scan in order. */
#define PMB_CORE_ORDERS_LATER_LISTS (PG_VERSION_NUM >= 170000)

/* From 17 it plans the workers of a build for any index that asks. */
#define PMB_CORE_PLANS_BUILD_WORKERS (PG_VERSION_NUM >= 170000)

#endif /* PMB_BASE_COMPAT_H */
