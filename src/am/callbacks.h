/*
 * callbacks.h
 *	  The access method's callbacks.
 */
#ifndef PMB_AM_CALLBACKS_H
#define PMB_AM_CALLBACKS_H

#include "access/amapi.h"
#include "nodes/execnodes.h"

#include "base/compat.h"

/* build.c */
extern IndexBuildResult *pmb_build(Relation heap, Relation rel, IndexInfo *info);
extern char *pmb_build_phase_name(int64 phase);

/* insert.c */
extern bool pmb_insert(Relation rel, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
					   IndexUniqueCheck mode, bool unchanged, IndexInfo *info);

/* scan.c */
extern IndexScanDesc pmb_begin_scan(Relation rel, int nkeys, int norderbys);
extern void pmb_rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderbys, int norderbys);
extern bool pmb_get_tuple(IndexScanDesc scan, ScanDirection direction);
extern int64 pmb_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap);
extern void pmb_mark_position(IndexScanDesc scan);
extern void pmb_restore_position(IndexScanDesc scan);
extern void pmb_end_scan(IndexScanDesc scan);

/* batch.c */
extern Size pmb_estimate_parallel_scan(PMB_PARALLEL_ESTIMATE_ARGS);
extern void pmb_init_parallel_scan(void *target);
extern void pmb_parallel_rescan(IndexScanDesc scan);

/* vacuum.c */
extern IndexBulkDeleteResult *pmb_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
											  IndexBulkDeleteCallback callback, void *state);
extern IndexBulkDeleteResult *pmb_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats);

/* Does a unique index forbid a second row with this key? */
static inline bool
pmb_must_be_unique(Relation index, const bool *isnull)
{
	return index->rd_index->indnullsnotdistinct ||
		   memchr(isnull, true, IndexRelationGetNumberOfKeyAttributes(index)) == NULL;
}

#endif /* PMB_AM_CALLBACKS_H */
