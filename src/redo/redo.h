/*
 * redo.h
 *	  The resource manager.
 */
#ifndef PMB_REDO_REDO_H
#define PMB_REDO_REDO_H

#include "cache/handle.h"

/* Handles, and so mappings, that redo keeps open. */
#define PMB_REDO_HANDLES 256

/* The handle's tree is the index's if it is loaded or being loaded, and otherwise NULL. */
typedef void (*PmbRedoAction)(PmbHandle *handle, XLogReaderState *record);

/* What a record changes, in this order.  Any may be NULL. */
typedef struct PmbRedoSteps
{
	void (*on_pages)(XLogReaderState *record); /* of the main fork */
	PmbRedoAction on_free_pages;			   /* of the pool, which neither a load nor a query reads */
	PmbRedoAction on_tree;
	PmbRedoAction on_pool;
} PmbRedoSteps;

/* redo.c */
extern void pmb_register_rmgr(void);

/* conflict.c */
extern void pmb_redo_conflict(const PmbWalConflict *conflict);
extern void pmb_redo_wait_for_scans(const PmbFileId *id);

/* damage.c */
extern void pmb_damage_note(const PmbFileId *id, const ErrorData *error);
extern void pmb_damage_forget(const PmbFileId *id);
extern void pmb_damage_report(bool at_end);

/* resume.c */
extern void pmb_resume_begin(void);
extern void pmb_resume_before(const XLogReaderState *record);

/* guard.c */
extern bool pmb_redo_read_tree(const PmbFileId *id, PmbRedoAction action);
extern void pmb_redo_exclusively(const RelFileLocator *locator, XLogReaderState *record, const PmbRedoSteps *steps);

#endif /* PMB_REDO_REDO_H */
