/*
 * absent.c
 *	  Waiting for leaves that are on disk, with no node held.
 *
 * Whoever finds that it needs such a leaf unlocks, reads the page, and starts over.  The
 * bytes are staged in private memory, so that the next attempt needs no second read.
 * All of this is only to spare others a wait: an attempt that finds the page missing after
 * all reads it under the lock, and only such a read reports an error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "base/crashpoint.h"
#include "cache/absent.h"
#include "pool/request.h"
#include "pool/usage.h"

/* More than one attempt needs: an insert may judge two leaves, split one, and flush a node's. */
#define MAX_AWAITED (PMB_NODE_LEAVES + 8)

/* The leaves that were last found absent. */
static struct
{
	int n;
	uint32 pages[PMB_NODE_LEAVES];
	PmbSighting last;
} absent;

/* The page that was last read ahead of its lock.  Its handle has is_staged set. */
static struct
{
	PmbSighting sighting;
	bool from_device;
	char bytes[PMB_PAGE_SIZE];
} staged;

/*
 * The latest pages that this statement has waited for.  None is waited for again, or one
 * that cannot be read, or that the kernel will not keep, would have a caller start over for ever.
 */
static struct
{
	TimestampTz statement;
	uint64 count;
	uint64 pages[MAX_AWAITED];
} awaited;

static inline uint64
name_of(const PmbHandle *handle, uint32 page)
{
	return (uint64) pmb_locator_number(handle->storage.id.locator) << 32 | page;
}

static bool
was_awaited(const PmbHandle *handle, uint32 page)
{
	if (awaited.statement != GetCurrentStatementStartTimestamp())
	{
		awaited.statement = GetCurrentStatementStartTimestamp();
		awaited.count = 0;
	}
	for (int i = 0; i < Min(awaited.count, MAX_AWAITED); i++)
	{
		if (awaited.pages[i] == name_of(handle, page))
			return true;
	}
	return false;
}

/* Is any of the leaves that a mask names not cached?  If so the caller unlocks their node and calls pmb_await_absent. */
bool
pmb_note_absent(PmbHandle *handle, PmbNode *node, uint64 leaves)
{
	int last = 0;
	int n = 0;

	Assert(pmb_is_locked(node));
	for (int i = 0; i < node->nleaves && !handle->tree->is_pmem; i++)
	{
		const PmbLeaf *leaf = &node->leaves[i];

		if (!(leaves >> i & 1) || was_awaited(handle, leaf->shape.page) ||
			(handle->is_staged && staged.sighting.page == leaf->shape.page) || pmb_pool_has_cached(&handle->pool, leaf->shape.page))
			continue;
		pmb_leaf_doubt(node, leaf);
		absent.pages[n++] = leaf->shape.page;
		last = i;
	}
	if (n == 0)
		return false;
	absent.n = n;
	for (int i = 0; i < n; i++)
		awaited.pages[awaited.count++ % MAX_AWAITED] = name_of(handle, absent.pages[i]);
	absent.last = pmb_sight_leaf(handle, (PmbPlace){node, last});
	return true;
}

/* Is a leaf not cached?  If so the caller asks for its page, and whoever reads that next counts and verifies it. */
bool
pmb_expect_leaf(PmbHandle *handle, PmbPlace place)
{
	PmbLeaf *leaf = pmb_leaf_at(place);

	Assert(pmb_is_locked(place.node));
	if (pmb_pool_is_cached(&handle->pool, leaf->shape.page))
		return false;
	pmb_leaf_doubt(place.node, leaf);
	leaf->flags |= PMB_LEAF_AWAITED;
	return true;
}

/* Read a leaf's page for the next pmb_take_staged.  The caller holds no node, and need not be inside the tree. */
void
pmb_stage_leaf(PmbHandle *handle, const PmbSighting *sighting, bool from_device)
{
	handle->is_staged = false;
	staged.sighting = (PmbSighting){0};
	if (!pmb_pool_try_to_get(&handle->pool, sighting->page, staged.bytes, from_device))
		return;
	staged.sighting = *sighting;
	staged.from_device = from_device;
	handle->is_staged = true;
}

/* Wait for the leaves of the last pmb_note_absent, and return their number.  The caller holds no node. */
int
pmb_await_absent(PmbHandle *handle)
{
	PmbRequest request = {&handle->pool};
	char page[PMB_PAGE_SIZE];

	Assert(absent.n > 0);
	for (int i = 0; i < absent.n && absent.n > 1; i++)
		pmb_request_add(&request, absent.pages[i]);
	pmb_request_send(&request);
	for (int i = 0; i < absent.n - 1; i++)
	{
		CHECK_FOR_INTERRUPTS();
		(void) pmb_pool_try_to_get(&handle->pool, absent.pages[i], page, true);
	}
	CHECK_FOR_INTERRUPTS();
	pmb_stage_leaf(handle, &absent.last, true);
	PMB_CRASH_POINT("large-staged");
	return absent.n;
}

/* The staged page, if it still has all that was written of a leaf, or NULL. */
const char *
pmb_staged_page(const PmbHandle *handle, PmbPlace place)
{
	const PmbSighting *then = &staged.sighting;
	PmbSighting now = pmb_sight_leaf(handle, place);

	if (!handle->is_staged || !pmb_is_current(handle, &then->bookmark) || now.page != then->page || now.written != then->written ||
		place.node->stub.changed > then->bookmark.stamp)
		return NULL;
	return staged.bytes;
}

/* Copy that page, which is offered only once.  Returns false if there is none. */
bool
pmb_take_staged(PmbHandle *handle, PmbPlace place, char *page, bool *from_device)
{
	bool serves = pmb_staged_page(handle, place) != NULL;

	handle->is_staged = false;
	if (!serves)
		return false;
	memcpy(page, staged.bytes, PMB_PAGE_SIZE);
	*from_device = staged.from_device;
	return true;
}
