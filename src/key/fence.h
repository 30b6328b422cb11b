/*
 * fence.h
 *	  Separators between leaves.
 *
 * A leaf holds the entries from its own fence up to the next leaf's.  A fence
 * has only the columns that it needs, and a TID only among equal keys.  What
 * it lacks counts as less than any value, so the first leaf's has nothing.
 */
#ifndef PMB_KEY_FENCE_H
#define PMB_KEY_FENCE_H

#include "base/vector.h"
#include "key/probe.h"

/* The same bytes in the pool and in memory. */
typedef struct PmbFence
{
	uint16 size; /* of it all */
	uint16 ordered_len;
	uint8 natts;
	uint8 has_tid;
	char data[FLEXIBLE_ARRAY_MEMBER]; /* the columns, then the TID */
} PmbFence;

#define PMB_FENCE_HEADER   offsetof(PmbFence, data)
#define PMB_MAX_FENCE_SIZE (PMB_FENCE_HEADER + PMB_MAX_KEY_SIZE + PMB_TID_SIZE)

/* Room for any fence. */
typedef union PmbFenceBuffer
{
	PmbFence fence;
	char bytes[PMB_MAX_FENCE_SIZE + PMB_KEY_SLACK];
} PmbFenceBuffer;

/*
 * Fences in order, with their heads after the bytes that all the keys between
 * them share.  The pointers to the fences lie a stride apart.
 */
typedef struct PmbFenceArray
{
	const uint64 *heads;
	const char *fences;
	Size stride;
	int n;
	int skip;
} PmbFenceArray;

extern void pmb_fence_lowest(PmbFence *fence);
extern void pmb_fence_between(const PmbKeyDesc *desc, const PmbEntry *left,
							  const PmbEntry *right, PmbFence *fence);
extern bool pmb_fence_is_sane(const PmbFence *fence, Size size);
extern int pmb_compare_fence(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbFence *fence);
extern bool pmb_fence_precedes(const PmbKeyDesc *desc, const PmbFence *low, const PmbFence *high);
extern int pmb_compare_entry_with_fence(const PmbKeyDesc *desc, const PmbEntry *entry, const PmbFence *fence);
extern int pmb_break_tie(const PmbKeyDesc *desc, const PmbFenceArray *array,
						 const PmbProbe *probe, bool backward, int from, int to);
extern void pmb_probe_from_fence(const PmbKeyDesc *desc, const PmbFence *fence,
								 PmbProbeSpace *space, PmbProbe *probe);

static inline PmbKey
pmb_fence_key(const PmbFence *fence)
{
	int len = fence->size - PMB_FENCE_HEADER - (fence->has_tid ? PMB_TID_SIZE : 0);

	return (PmbKey){fence->data, len, fence->ordered_len, fence->natts};
}

static inline uint64
pmb_fence_head(const PmbFence *fence, int skip)
{
	return pmb_head(fence->data + skip, fence->ordered_len - skip);
}

static inline void
pmb_fence_copy(PmbFence *to, const PmbFence *from)
{
	memcpy(to, from, from->size);
}

/* The ordered bytes that all keys between two fences share.  NULL is the end. */
static inline int
pmb_fences_share(const PmbFence *low, const PmbFence *high)
{
	if (high == NULL)
		return 0;
	return pmb_common_prefix(low->data, high->data, Min(low->ordered_len, high->ordered_len));
}

/*
 * The last fence that is not right of the probe, which must not be left of
 * the first.  Going backward, a fence exactly at the probe does not count.
 */
static inline int
pmb_search_fences(const PmbKeyDesc *desc, const PmbFenceArray *array,
				  const PmbProbe *probe, bool backward)
{
	uint64 low;
	uint64 high;
	int from;
	int to;

	pmb_probe_heads(probe, array->skip, &low, &high);
	from = low > 0 ? pmb_count_below(array->heads, array->n, low) : 0;
	from = Max(from, 1);
	if (likely(from == array->n || array->heads[from] > high))
		return from - 1;
	to = high == PG_UINT64_MAX ? array->n : pmb_count_below(array->heads, array->n, high + 1);
	return pmb_break_tie(desc, array, probe, backward, from, to);
}

#endif /* PMB_KEY_FENCE_H */
