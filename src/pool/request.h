/*
 * request.h
 *	  Asking the kernel for pages, adjacent ones together.
 *
 * A request costs about the same for one page as for many.
 */
#ifndef PMB_POOL_REQUEST_H
#define PMB_POOL_REQUEST_H

#include "pool/pool.h"

/* Reading through so many unwanted pages is cheaper than another request. */
#define PMB_CHEAP_GAP 4

/* The pages that have been gathered, and not asked for yet. */
typedef struct PmbRequest
{
	PmbPool *pool;
	uint32 gap; /* to read through, which must be 0 if a leaf there could pass for verified */
	uint32 first;
	uint32 end;
} PmbRequest;

static inline void
pmb_request_send(PmbRequest *request)
{
	pmb_pool_prefetch(request->pool, request->first, request->end - request->first);
	request->first = request->end = 0;
}

/* Gather a page, in rising or falling order.  The last is followed by pmb_request_send. */
static inline void
pmb_request_add(PmbRequest *request, uint32 page)
{
	if (request->first == request->end || page > request->end + request->gap || page + request->gap + 1 < request->first)
	{
		pmb_request_send(request);
		request->first = page;
	}
	request->first = Min(request->first, page);
	request->end = Max(request->end, page + 1);
}

#endif /* PMB_POOL_REQUEST_H */
