/*
 * span.c
 *	  Evicting stubs: a run of them goes to the node file, and its first stands for them all.
 *
 * Such a span is an evicted stub like any other, and can be part of a wider one.
 * So spans form the upper levels of the node file, and a tree of any size can
 * shrink to one stub.  To a search, making a span is a join and opening one a split.
 */
#include "postgres.h"

#include "cache/evict.h"
#include "cache/leaf_map.h"

#define KEPT_FLAGS (PMB_STUB_WARM | PMB_STUB_IN_USE)

/* What the node file must hold of an evicted stub. */
PmbStoredStub
pmb_stub_store(const PmbNode *node)
{
	PmbStoredStub stored;

	Assert(pmb_is_locked(node) && !pmb_holds_memory(node));
	memset(&stored, 0, sizeof(stored));
	stored.oldest = node->stub.oldest;
	stored.extent = node->stub.extent;
	stored.totals = pmb_stub_totals(node);
	stored.size = node->stub.size;
	stored.number = node->stub.number;
	stored.spill = node->stub.spill;
	stored.buf_end = node->buf_end;
	stored.buf_flushed = node->buf_flushed;
	stored.bundle = node->bundle;
	stored.turn = node->turn;
	stored.level = node->stub.level;
	stored.dirty = node->dirty;
	stored.flags = node->stub.flags & KEPT_FLAGS;
	return stored;
}

/* Make a stub the evicted one that was stored. */
void
pmb_stub_restore(PmbNode *node, const PmbStoredStub *stored)
{
	Assert(pmb_is_write_locked(node) && !pmb_holds_memory(node));
	node->stub.extent = stored->extent;
	node->stub.totals = stored->totals;
	node->nleaves = stored->level == 0 ? stored->totals.leaves : 0;
	node->nbuffered = stored->level == 0 ? stored->totals.buffered : 0;
	node->stub.size = stored->size;
	node->stub.number = stored->number;
	node->stub.spill = stored->spill;
	node->buf_end = node->buf_spilled = stored->buf_end;
	node->buf_flushed = stored->buf_flushed;
	node->bundle = stored->bundle;
	node->turn = stored->turn;
	node->stub.level = stored->level;
	node->dirty = stored->dirty;
	node->stub.flags = stored->flags;
	pmb_stub_set_oldest(node, stored->oldest);
}

/* The last stub of a load in progress has a high fence, but no neighbour yet. */
static inline bool
can_join(const PmbNode *node)
{
	return !pmb_holds_memory(node) && (node->stub.next != NULL || node->high == NULL);
}

/*
 * Lock the run that begins with a stub, and the stub after it too, without
 * waiting.  Returns the length of the run, and in *nlocked how many are locked.
 */
static int
lock_run(PmbNode **nodes, bool balanced, int *nlocked)
{
	int n = 1;

	for (*nlocked = 1; nodes[n - 1]->stub.next != NULL; n++)
	{
		nodes[n] = nodes[n - 1]->stub.next;
		if (!pmb_try_lock_stub(nodes[n]))
			return n - 1;
		++*nlocked;
		if (n == PMB_SPAN_STUBS || !can_join(nodes[n]) || (balanced && nodes[n]->stub.level > nodes[0]->stub.level))
			break;
	}
	return n;
}

/* A span of level n stands for at least 2^n nodes, if two of its stubs have the level below. */
static bool
is_balanced(PmbNode *const *nodes, int n)
{
	for (int i = 1; i < n; i++)
	{
		if (nodes[i]->stub.level == nodes[0]->stub.level)
			return true;
	}
	return false;
}

/* Write the list of a run, and describe the span that stands for it. */
static bool
write_list(PmbNode *const *nodes, int n, PmbStoredStub *span)
{
	PmbNodeFile *file = &nodes[0]->latch.tree->file;
	static char list[PMB_SPAN_STUBS * (sizeof(PmbStoredStub) + SHORTALIGN(PMB_MAX_FENCE_SIZE))];
	int error;

	*span = (PmbStoredStub){0};
	for (int i = 0; i < n; i++)
	{
		PmbStoredStub stored = pmb_stub_store(nodes[i]);

		memcpy(list + span->size, &stored, sizeof(stored));
		memcpy(list + span->size + sizeof(stored), nodes[i]->stub.low, nodes[i]->stub.low->size);
		span->size += sizeof(stored) + SHORTALIGN(nodes[i]->stub.low->size);
		span->level = Max(span->level, stored.level + 1);
		span->flags |= stored.flags;
		if (stored.oldest != 0 && (span->oldest == 0 || stored.oldest < span->oldest))
			span->oldest = stored.oldest;
		pmb_totals_add(&span->totals, stored.totals);
	}
	if (pmb_extent_write(file, &span->extent, list, span->size))
		return true;
	error = errno;
	pmb_extent_free(file, &span->extent);
	errno = error;
	return false;
}

/*
 * Make an evicted stub the span of itself and those that follow.  This waits for
 * no lock and allocates nothing.  Returns false if there is no such run, with errno
 * zero, or if it cannot be written.  A tree's last span need not be balanced.
 */
bool
pmb_span_make(PmbNode *first, bool balanced)
{
	PmbNode *nodes[PMB_SPAN_STUBS + 1] = {first};
	PmbStoredStub span;
	int nlocked = 1;
	int n = can_join(first) ? lock_run(nodes, balanced, &nlocked) : 0;
	bool made;
	int error;

	Assert(pmb_is_write_locked(first));
	errno = 0;
	made = n > 1 && (!balanced || is_balanced(nodes, n)) && write_list(nodes, n, &span);
	error = errno;
	if (made)
	{
		span.number = pmb_leaf_map_note_span(nodes, n);
		pmb_stub_restore(first, &span);
		first->high = nodes[n - 1]->high;
		first->stub.next = nodes[n - 1]->stub.next;
		if (first->stub.next != NULL)
			first->stub.next->stub.prev = first;
		pmb_stub_note_resized(first, n - 1);
	}
	for (int i = 1; i < nlocked; i++)
	{
		if (made && i < n)
			pmb_stub_free(nodes[i]);
		else
			pmb_unlock_stub(nodes[i]);
	}
	errno = error;
	return made;
}

/* Read a span's list, and copy its fences but the first to shared memory.  Returns its length. */
static int
read_list(PmbNode *span, PmbStoredStub *stored, PmbFence **fences)
{
	PmbTree *tree = span->latch.tree;
	char *list = palloc(span->stub.size);
	const char *next = list;
	int n = 0;

	if (!pmb_extent_read(&tree->file, &span->stub.extent, list, span->stub.size))
		pmb_node_file_failed(tree);
	for (; next < list + span->stub.size; n++)
	{
		const PmbFence *fence = (const PmbFence *) (next + sizeof(PmbStoredStub));

		memcpy(&stored[n], next, sizeof(PmbStoredStub));
		fences[n] = n > 0 ? pmb_stub_fence(tree, fence) : span->stub.low;
		next += sizeof(PmbStoredStub) + SHORTALIGN(fence->size);
	}
	pfree(list);
	return n;
}

/* Put a span's stubs back in the chain.  Returns the first, which is the span's own, or the last; only that stays locked. */
PmbNode *
pmb_span_open(PmbNode *span, bool to_last)
{
	PmbTree *tree = span->latch.tree;
	PmbStoredStub stored[PMB_SPAN_STUBS];
	PmbFence *fences[PMB_SPAN_STUBS + 1];
	PmbNode *nodes[PMB_SPAN_STUBS] = {span};
	PmbNode *kept;
	uint32 number;
	int n;

	Assert(pmb_is_write_locked(span) && span->stub.level > 0);
	n = read_list(span, stored, fences);
	pmb_stubs_take(tree, nodes + 1, n - 1);

	fences[n] = span->high;
	pmb_extent_free(&tree->file, &span->stub.extent);
	number = span->stub.number;

	/* From the right, so that the stub which is listed as waiting stays so until the others are. */
	for (int i = n - 1; i >= 0; i--)
	{
		pmb_stub_restore(nodes[i], &stored[i]);
		nodes[i]->temperature = Max(pmb_node_temperature(nodes[i]), 1);
		nodes[i]->tick = *pmb_tick;
	}
	for (int i = 1; i < n; i++)
		pmb_stub_link(nodes[i - 1], nodes[i], fences[i], fences[i + 1]);
	pmb_stub_link_back(nodes[n - 1]);
	pmb_leaf_map_note_opened(nodes, n, number);
	pmb_stub_note_resized(span, n - 1);

	kept = nodes[to_last ? n - 1 : 0];
	for (int i = 0; i < n; i++)
	{
		if (nodes[i] != kept)
			pmb_unlock_stub(nodes[i]);
	}
	return kept;
}
