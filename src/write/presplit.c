/*
 * presplit.c
 *	  Splitting a full leaf that is on disk before an entry has to wait for it.
 *
 * The insert that fills such a leaf asks for its page.  The leaf's next entry may be
 * many seconds away, and the page gone again by then.  So the process splits the leaf
 * when it next fills one.  Whatever stands in the way is left to that entry.
 */
#include "postgres.h"

#include "write/presplit.h"
#include "write/rewrite.h"

/* The leaf that this process last filled in each of a few indexes. */
static PmbSighting last_filled[16];

/* The leaf's damage must not fail an insert that has nothing to do with it. */
static void
split_if_sound(PmbHandle *handle, Relation heap, const PmbSighting *leaf)
{
	PmbPlace place;

	pmb_stage_leaf(handle, leaf, true);
	if (!handle->is_staged || !pmb_lock_by_bookmark(handle, &leaf->bookmark, LW_EXCLUSIVE, &place))
		return;
	if (pmb_leaf_is_sound(handle, place))
		(void) pmb_make_room(handle, place, NULL, heap, false);
	pmb_unlock(place.node);
}

/* After an insert has filled a leaf, and pmb_expect_leaf has found it uncached.  The caller holds no node. */
void
pmb_presplit(PmbHandle *handle, Relation heap, const PmbSighting *filled)
{
	PmbSighting *last = &last_filled[pmb_locator_number(handle->storage.id.locator) % lengthof(last_filled)];
	PmbSighting earlier = *last;

	Assert(pmb_is_inside(handle->tree));
	*last = *filled;
	pmb_pool_prefetch(&handle->pool, filled->page, 1);
	if (pmb_is_current(handle, &earlier.bookmark))
		split_if_sound(handle, heap, &earlier);
	handle->is_staged = false;
}
