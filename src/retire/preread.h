/*
 * preread.h
 *	  Reading from disk, ahead of need, the pages that will soon be written.
 */
#ifndef PMB_RETIRE_PREREAD_H
#define PMB_RETIRE_PREREAD_H

#include "cache/handle.h"

extern bool pmb_preread_is_due(const PmbTree *tree);
extern void pmb_preread(PmbHandle *handle);

#endif /* PMB_RETIRE_PREREAD_H */
