/*
 * check.h
 *	  The parts of pmbtree_check.  None of them shows a key.
 */
#ifndef PMB_INSPECT_CHECK_H
#define PMB_INSPECT_CHECK_H

#include "cache/handle.h"

extern void pmb_check_index(Relation rel, bool heap_all_indexed);

/* The caller of these has entered the tree. */
extern void pmb_check_structure(PmbHandle *handle);
extern void pmb_check_stored(PmbHandle *handle);

#endif /* PMB_INSPECT_CHECK_H */
