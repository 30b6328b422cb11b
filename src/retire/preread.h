/*
 * preread.h
 *	  Reading from disk, ahead of need, the pages that will soon be written.
 */
#ifndef PMB_RETIRE_PREREAD_H
#define PMB_RETIRE_PREREAD_H

#include "cache/access.h"

extern bool pmb_preread_is_due(const PmbTree *tree);
extern void pmb_preread(PmbHandle *handle);
extern void pmb_preread_node(PmbHandle *handle, const PmbWaiting *waiting, int i);
extern void pmb_write_in_stretches(PmbHandle *handle, const PmbVersion *version, const PmbMeta *meta);

#endif /* PMB_RETIRE_PREREAD_H */
