/*
 * callbacks.h
 *	  The callbacks that change an index.  Those that build and scan one are in build/ and read/.
 */
#ifndef PMB_AM_CALLBACKS_H
#define PMB_AM_CALLBACKS_H

#include "access/amapi.h"
#include "nodes/execnodes.h"

#include "base/compat.h"

/* insert.c */
extern bool pmb_insert(Relation rel, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
					   IndexUniqueCheck mode, bool unchanged, IndexInfo *info);

/* vacuum.c */
extern IndexBulkDeleteResult *pmb_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
											  IndexBulkDeleteCallback callback, void *state);
extern IndexBulkDeleteResult *pmb_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats);

#endif /* PMB_AM_CALLBACKS_H */
