/*
 * apply.h
 *	  What a log record does to a loaded tree.
 */
#ifndef PMB_CACHE_APPLY_H
#define PMB_CACHE_APPLY_H

#include "cache/node.h"

extern PmbFence *pmb_prepare_record(PmbHandle *handle, PmbPlace place, const PmbRecord *record);
extern void pmb_apply_record(PmbTree *tree, PmbPlace place, const PmbRecord *record, uint64 version, PmbFence *fence);
extern void pmb_apply_logged(PmbHandle *handle, PmbPlace place, const PmbRecord *record, uint64 version);
extern PmbFence *pmb_load_fence(PmbHandle *handle, uint32 id, const PmbShapePart *part);

#endif /* PMB_CACHE_APPLY_H */
