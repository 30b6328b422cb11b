/*
 * redo.h
 *	  The resource manager.
 */
#ifndef PMB_REDO_REDO_H
#define PMB_REDO_REDO_H

#include "cache/handle.h"

/* Handles, and so mappings, that redo keeps open. */
#define PMB_REDO_HANDLES 256

/* Work on an index's pool, or on its loaded tree. */
typedef void (*PmbRedoAction)(PmbHandle *handle, XLogReaderState *record);

/* redo.c */
extern void pmb_register_rmgr(void);

/* conflict.c */
extern void pmb_redo_conflict(const PmbWalConflict *conflict);
extern void pmb_redo_wait_for_scans(const PmbFileId *id);

/* standby.c */
extern void pmb_redo_in_tree(PmbHandle *handle, const PmbRecord *record);

/* damage.c */
extern void pmb_damage_note(const PmbFileId *id, const ErrorData *error);
extern void pmb_damage_forget(const PmbFileId *id);
extern void pmb_damage_report(bool at_end);

/* guard.c */
extern void pmb_redo_exclusively(const RelFileLocator *locator, XLogReaderState *record,
								 void (*on_pages)(XLogReaderState *record),
								 PmbRedoAction on_pool, bool only_if_loaded);

#endif /* PMB_REDO_REDO_H */
