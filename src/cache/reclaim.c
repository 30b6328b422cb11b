/*
 * reclaim.c
 *	  Choosing what leaves memory: the coldest of the next few nodes of a sweep over all trees.
 *
 * A node first gives up its extras, then the larger of its body and its buffer, then
 * the other, and at last its stub goes into a span.  A tiny tree goes whole, and so does
 * one that has nothing left in memory.  Whoever needs memory does this, perhaps holding
 * nodes of its own, so it waits for no node.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cache/evict.h"
#include "cache/extras.h"
#include "cache/reclaim.h"
#include "cache/saved.h"

/* A choice is among so many resident nodes, or else among all that so many stubs include. */
#define SAMPLE_NODES 4
#define SAMPLE_STUBS 64

/* So many choices may prove locked before the caller exceeds the limit instead. */
#define MAX_CHOICES 16

/* Stubs go into spans when they take this share of the limit. */
#define STUBS_DIVISOR 2

/* Loading a tree of so few nodes costs less than a file for it. */
#define TINY_TREE 2

/* What has not been used for so many ticks makes way for others' buffers and extras. */
#define IDLE_TICKS 10

/* The most steps of the sweep that one tick takes for that. */
#define IDLE_STEPS 256

/* A node that has only cells in memory takes about this share of what one with a body does. */
#define CELLS_DIVISOR 8

#define REPORT_TICKS 300

typedef struct Choice
{
	PmbNode *resident;
	PmbNode *with_cells; /* but no body */
	PmbNode *evicted;
} Choice;

/* After a failed write, none is tried within the same tick. */
static int64 failed_tick = -1;

static void
note_failure(void)
{
	static int64 reported_tick = -REPORT_TICKS;

	failed_tick = *pmb_tick;
	if (failed_tick - reported_tick < REPORT_TICKS)
		return;
	reported_tick = failed_tick;
	ereport(LOG,
			(errcode_for_file_access(),
			 errmsg("could not write to a file in \"%s\": %m", PMB_NODE_DIRECTORY),
			 errdetail("Until that is possible, pmbtree may exceed \"pmbtree.max_memory\".")));
}

static inline PmbNode *
colder(PmbNode *best, PmbNode *node)
{
	return (best == NULL || pmb_node_temperature(node) < pmb_node_temperature(best)) && !pmb_is_locked(node) ? node : best;
}

/* It takes no lock, so the result is only a guess. */
static Choice
choose(void)
{
	Choice choice = {0};
	int nresident = 0;
	int nused = 0;

	for (uint64 seen = 0; seen < pmb_stubs_count() && nresident < SAMPLE_NODES && nused < SAMPLE_STUBS; seen += PMB_SWEEP_STEP)
	{
		PmbNode *nodes = pmb_stubs_sweep();

		for (PmbNode *node = nodes; node < nodes + PMB_SWEEP_STEP; node++)
		{
			if (node->latch.tree == NULL)
				continue;
			nused++;
			nresident += node->leaves != NULL;
			if (node->leaves != NULL)
				choice.resident = colder(choice.resident, node);
			else if (node->cells != NULL)
				choice.with_cells = colder(choice.with_cells, node);
			else
				choice.evicted = colder(choice.evicted, node);
		}
	}
	return choice;
}

/* Returns its tree, or NULL, holding nothing, if a stub is in use or is not as it was guessed to be. */
static PmbTree *
try_to_lock(PmbNode *node, bool holds_memory)
{
	if (node == NULL || !pmb_try_lock_stub(node))
		return NULL;
	if (node->latch.tree != NULL && pmb_holds_memory(node) == holds_memory)
		return node->latch.tree;
	pmb_unlock_stub(node);
	return NULL;
}

/* Evict a node's body, its cells, or both.  A few cells stay for as long as may be: while they do, inserts into the node write nothing. */
static bool
evict_part(PmbNode *node, bool whole)
{
	bool cells_go = node->cells != NULL && (whole || node->leaves == NULL || node->buf_size > node->stub.size);
	bool body_goes = node->leaves != NULL && (whole || !cells_go);
	bool writes = (cells_go && node->buf_end > node->buf_spilled) || (body_goes && node->dirty);

	if (writes && failed_tick == *pmb_tick)
		return false;
	if ((!cells_go || pmb_node_evict_cells(node)) && (!body_goes || pmb_node_evict(node)))
		return true;
	note_failure();
	return false;
}

static bool
shrink_node(PmbNode *node, bool whole)
{
	PmbTree *tree = try_to_lock(node, true);
	bool shrunk = true;

	if (tree == NULL)
		return false;
	if (node->stub.flags & PMB_STUB_EXTRAS)
		pmb_node_drop_extras(node, false);
	else if (pg_atomic_read_u32(&tree->chain.nstubs) <= TINY_TREE && !tree->file.exists)
	{
		pmb_unlock_stub(node);
		return pmb_registry_put_away(tree, NULL);
	}
	else
		shrunk = evict_part(node, whole);
	pmb_unlock_stub(node);
	return shrunk;
}

/* The node whose memory is used least for its size. */
static PmbNode *
least_useful(const Choice *choice)
{
	if (choice->resident == NULL || choice->with_cells == NULL)
		return choice->resident != NULL ? choice->resident : choice->with_cells;
	return pmb_node_temperature(choice->with_cells) < pmb_node_temperature(choice->resident) / CELLS_DIVISOR ? choice->with_cells : choice->resident;
}

/* A running standby saves nothing, so it keeps the last stub of a tree that would be slow to load. */
static bool
has_left_memory(PmbTree *tree)
{
	return pg_atomic_read_u32(&tree->chain.nresident) == 0 && *pmb_tick - tree->registration.last_used > 1 &&
		   (!tree->standby || tree->space.npages < PMB_LARGE_POOL);
}

static bool
shrink_stubs(PmbNode *node, bool pressed)
{
	PmbTree *tree = failed_tick != *pmb_tick ? try_to_lock(node, false) : NULL;
	bool shrunk = false;

	if (tree == NULL)
		return false;
	if (has_left_memory(tree) && pg_atomic_read_u32(&tree->chain.nstubs) <= SAMPLE_STUBS)
	{
		pmb_unlock_stub(node);
		return pmb_registry_put_away(tree, pmb_tree_save);
	}
	if (pressed)
	{
		shrunk = pmb_span_make(node, true);
		if (!shrunk && errno != 0)
			note_failure();
	}
	pmb_unlock_stub(node);
	return shrunk;
}

/* The arena's PmbReclaimer. */
bool
pmb_reclaim(void)
{
	PmbTree *tree;

	for (int i = 0; i < MAX_CHOICES; i++)
	{
		Choice choice = choose();
		PmbNode *holder = least_useful(&choice);
		bool pressed = holder == NULL || pmb_stubs_bytes() > (Size) pmb_max_memory_kb * 1024 / STUBS_DIVISOR;

		/* Cells in memory keep their stubs out of spans. */
		if (shrink_stubs(choice.evicted, pressed) || (pressed && shrink_node(choice.with_cells, true)) || shrink_node(holder, pressed))
			return true;
	}
	tree = failed_tick != *pmb_tick ? pmb_registry_least_used() : NULL;
	return tree != NULL && pmb_registry_put_away(tree, pmb_tree_save);
}

/* For the worker, once a second: if buffers or extras have been refused memory, take some from idle nodes. */
void
pmb_reclaim_idle(void)
{
	if (!pmb_region_is_wanted())
		return;
	for (int step = 0; step < IDLE_STEPS && pmb_region_exceeds(PMB_SPARE_LIMIT - 1); step++)
	{
		PmbNode *nodes = pmb_stubs_sweep();

		CHECK_FOR_INTERRUPTS();
		for (PmbNode *node = nodes; nodes != NULL && node < nodes + PMB_SWEEP_STEP; node++)
		{
			if (pmb_holds_memory(node) && (uint16) (*pmb_tick - node->tick) > IDLE_TICKS)
				shrink_node(node, true);
		}
	}
}
