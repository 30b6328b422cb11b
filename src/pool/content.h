/*
 * content.h
 *	  Reading and writing the slots, fences and labels of a pool.
 */
#ifndef PMB_POOL_CONTENT_H
#define PMB_POOL_CONTENT_H

#include "pool/pool.h"

extern void pmb_slot_write(PmbPool *pool, uint32 page, const PmbSlot *slot);
extern void pmb_read_fence(PmbPool *pool, uint32 id, const PmbShapePart *part, PmbFence *fence);
extern void pmb_labels_write(PmbPool *pool, PmbLayout layout, uint64 build_id, uint32 from_page, uint32 to_page);
extern void pmb_label_verify(PmbPool *pool, PmbLayout layout, uint32 page, uint64 build_id);
extern void pmb_labels_verify(PmbPool *pool, PmbLayout layout, uint64 build_id, uint32 from_page, uint32 to_page);
extern void pmb_pool_invalidate(const PmbFileId *id);

/* A leaf's directory entry as the last retirement left it.  Its checksums are unchecked. */
static inline const PmbDirEntry *
pmb_published_entry(PmbPool *pool, PmbLayout layout, uint32 id)
{
	return (const PmbDirEntry *) (pmb_pool_page(pool, pmb_entry_page(layout, id)) + pmb_entry_offset(layout, id));
}

#endif /* PMB_POOL_CONTENT_H */
