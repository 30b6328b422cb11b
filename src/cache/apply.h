/*
 * apply.h
 *	  What a log record does to a loaded tree.
 */
#ifndef PMB_CACHE_APPLY_H
#define PMB_CACHE_APPLY_H

#include "cache/node.h"

extern void pmb_prepare_record(PmbHandle *handle, PmbPlace place, const PmbRecord *record, PmbBody *body);
extern void pmb_apply_record(PmbTree *tree, PmbPlace place, const PmbRecord *record, uint64 version, PmbBody body);
extern void pmb_apply_logged(PmbHandle *handle, PmbPlace place, const PmbRecord *record, uint64 version);

#endif /* PMB_CACHE_APPLY_H */
