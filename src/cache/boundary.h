/*
 * boundary.h
 *	  Finding a boundary between leaves again, whatever the comparison function does.
 */
#ifndef PMB_CACHE_BOUNDARY_H
#define PMB_CACHE_BOUNDARY_H

#include "cache/access.h"

/* Where a leaf begins.  It lasts, through splits and reloads, until a merge removes it. */
typedef struct PmbBoundary
{
	uint32 id; /* of the leaf on its right */
	PmbFenceBuffer fence;
} PmbBoundary;

extern bool pmb_lock_boundary(PmbHandle *handle, const PmbBoundary *boundary, const PmbBookmark *near,
							  LWLockMode mode, PmbPlace *place);
extern bool pmb_fences_are_in_order(PmbHandle *handle);

static inline void
pmb_boundary_set(PmbBoundary *boundary, uint32 id, const PmbFence *fence)
{
	boundary->id = id;
	pmb_fence_copy(&boundary->fence.fence, fence);
}

static inline void
pmb_boundary_copy(PmbBoundary *to, const PmbBoundary *from)
{
	pmb_boundary_set(to, from->id, &from->fence.fence);
}

#endif /* PMB_CACHE_BOUNDARY_H */
