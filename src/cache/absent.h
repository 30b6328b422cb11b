/*
 * absent.h
 *	  Waiting for leaves that are on disk, with no node held.
 */
#ifndef PMB_CACHE_ABSENT_H
#define PMB_CACHE_ABSENT_H

#include "cache/access.h"
#include "cache/buffer.h"

/* What a leaf had in its page.  Those slots stay as they are for as long as its node has no other leaves. */
typedef struct PmbSighting
{
	PmbBookmark bookmark;
	uint32 page;
	int written;
} PmbSighting;

extern bool pmb_note_absent(PmbHandle *handle, PmbNode *node, uint64 leaves);
extern bool pmb_expect_leaf(PmbHandle *handle, PmbPlace place);
extern int pmb_await_absent(PmbHandle *handle);
extern void pmb_stage_leaf(PmbHandle *handle, const PmbSighting *sighting, bool from_device);
extern const char *pmb_staged_page(const PmbHandle *handle, PmbPlace place);
extern bool pmb_take_staged(PmbHandle *handle, PmbPlace place, char *page, bool *from_device);

static inline PmbSighting
pmb_sight_leaf(const PmbHandle *handle, PmbPlace place)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);

	return (PmbSighting){pmb_bookmark(handle, place), leaf->shape.page, leaf->fill.count - leaf->nbuffered};
}

/* For a reader: is it worth a system call to ask whether a leaf is cached? */
static inline bool
pmb_may_be_absent(const PmbHandle *handle, const PmbLeaf *leaf)
{
	return unlikely(handle->pool.wary > 0 || (leaf->flags & PMB_LEAF_AWAITED));
}

/* A writer touches few pages and keeps everyone else out meanwhile, so it asks sooner. */
static inline bool
pmb_expects_disk(const PmbHandle *handle)
{
	return unlikely(handle->pool.wary > 0 || handle->tree->pace.is_on_disk);
}

/* If this returns true, the writer must unlock, call pmb_await_absent, and start over. */
static inline bool
pmb_writer_must_wait(PmbHandle *handle, PmbPlace place)
{
	return (pmb_expects_disk(handle) || pmb_may_be_absent(handle, pmb_leaf_at(place))) &&
		   pmb_note_absent(handle, place.node, pmb_leaf_bit(place.position));
}

/* Likewise, for the leaves that adding an item to a leaf would flush. */
static inline bool
pmb_flush_must_wait(PmbHandle *handle, PmbPlace place, int len)
{
	uint64 leaves = pmb_expects_disk(handle) ? pmb_buffer_would_flush(handle, place, len) : 0;

	return leaves != 0 && pmb_note_absent(handle, place.node, leaves);
}

#endif /* PMB_CACHE_ABSENT_H */
