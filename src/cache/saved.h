/*
 * saved.h
 *	  Trees that outlast their memory, and a clean restart.
 */
#ifndef PMB_CACHE_SAVED_H
#define PMB_CACHE_SAVED_H

#include "base/crashpoint.h"
#include "cache/handle.h"

/* Raise this with any change to what a node file holds.  Files of another are then not used. */
#define PMB_NODE_FILE_FORMAT 5

/* A pool of fewer pages loads in about a millisecond, and so its tree is saved only for its hints. */
#define PMB_LARGE_POOL 512

/* From this size on, a process of its own does the load, and on a standby does not wait to be asked. */
#define PMB_SLOW_POOL PMB_SCALED(4096, 16)

/* saved.c */
extern void pmb_tree_save(PmbTree *tree);
extern void pmb_tree_save_at_shutdown(PmbTree *tree);
extern bool pmb_saved_has_pool(const PmbFileId *id);
extern bool pmb_tree_restore(PmbHandle *handle);

/* restart.c */
extern bool pmb_restart_init(void);
extern XLogRecPtr pmb_standby_saved_at(void);
extern void pmb_restart_note_replayed(XLogRecPtr end);

#endif /* PMB_CACHE_SAVED_H */
