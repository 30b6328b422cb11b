/*
 * overlay.h
 *	  The directory as the live log changes it, in the private memory of a load.
 */
#ifndef PMB_CACHE_OVERLAY_H
#define PMB_CACHE_OVERLAY_H

#include "cache/node.h"

typedef struct PmbOverlay PmbOverlay;

extern PmbOverlay *pmb_overlay_read(PmbHandle *handle, const PmbMeta *meta, const PmbLogSurvey *survey);
extern const PmbDirEntry *pmb_overlay_stale_entry(PmbOverlay *overlay, uint32 id);
extern PmbDirEntry pmb_overlay_entry(PmbOverlay *overlay, uint32 id);
extern uint32 pmb_overlay_gather(PmbOverlay *overlay, uint32 id, int node_leaves);
extern void pmb_overlay_refill(PmbOverlay *overlay, PmbNode *node);
extern List *pmb_overlay_replacements(const PmbOverlay *overlay);
extern void pmb_cover_pages(PmbHandle *handle, uint32 npages);

#endif /* PMB_CACHE_OVERLAY_H */
