/*
 * retire.h
 *	  Retiring versions of the log.
 */
#ifndef PMB_RETIRE_RETIRE_H
#define PMB_RETIRE_RETIRE_H

#include "cache/handle.h"

/* The caller is in a transaction, has locked the index and entered its tree, and holds no node. */
extern void pmb_retire_again(PmbHandle *handle, PmbTree *tree, const PmbVersion *version, const PmbMeta *meta, uint32 published_pages);
extern bool pmb_retire_oldest(PmbHandle *handle);
extern void pmb_retire_all(PmbHandle *handle);
extern void pmb_retire_for_room(PmbHandle *handle);

#endif /* PMB_RETIRE_RETIRE_H */
