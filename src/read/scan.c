/*
 * scan.c
 *	  The scan callbacks: stepping through batches, entry by entry.
 */
#include "postgres.h"

#include "nodes/tidbitmap.h"
#include "storage/bufmgr.h"

#include "read/scan.h"

IndexScanDesc
pmb_begin_scan(Relation rel, int nkeys, int norderbys)
{
	PmbHandle *handle = pmb_handle_open(rel);
	IndexScanDesc scan = RelationGetIndexScan(rel, nkeys, norderbys);
	PmbScan *state = palloc(sizeof(PmbScan));

	/* The rest is large, and is written before it is read. */
	memset(state, 0, offsetof(PmbScan, is_dead));
	state->cursor.handle = handle;
	state->cursor.steps = 0;
	state->cursor.lines_ahead = 0;
	state->cursor.pin = NULL;
	state->cursor.bookmark = (PmbBookmark){0};
	state->conditions = pmb_conditions_create(rel, handle->desc);
	scan->xs_itupdesc = RelationGetDescr(rel);
	scan->opaque = state;
	return scan;
}

static inline void
release_pin(PmbCursor *cursor)
{
	if (cursor->pin != NULL)
		pmb_pin_release(cursor->pin);
	cursor->pin = NULL;
}

static inline void
forget_mark(PmbMark *mark)
{
	if (unlikely(mark->state == PMB_MARK_SAVED))
		release_pin(mark->cursor);
	mark->state = PMB_MARK_NONE;
}

static inline void
send_hints(PmbScan *state)
{
	if (unlikely(state->any_dead))
		pmb_cursor_hint(&state->cursor, state->is_dead);
	state->any_dead = false;
}

void
pmb_rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderbys, int norderbys)
{
	PmbScan *state = scan->opaque;

	send_hints(state);
	release_pin(&state->cursor);
	state->has_batch = false;
	state->prepared = false;
	state->last_run = state->returned;
	state->returned = 0;
	state->table_ahead.last_run = state->table_ahead.returned;
	state->table_ahead.returned = state->table_ahead.asked = 0;
	forget_mark(&state->mark);
	if (keys != NULL && scan->numberOfKeys > 0)
		memmove(scan->keyData, keys, scan->numberOfKeys * sizeof(ScanKeyData));
}

void
pmb_end_scan(IndexScanDesc scan)
{
	PmbScan *state = scan->opaque;

	send_hints(state);
	release_pin(&state->cursor);
	if (BufferIsValid(state->table_ahead.map))
		ReleaseBuffer(state->table_ahead.map);
	pmb_conditions_free(state->conditions);
	forget_mark(&state->mark);
	if (state->mark.cursor != NULL)
		pfree(state->mark.cursor);
	if (state->tuple_space != NULL)
		pfree(state->tuple_space);
	pfree(state);
}

/* A mark costs nothing until its batch is left. */
static void
save_mark(PmbScan *state)
{
	PmbMark *mark = &state->mark;

	if (mark->cursor == NULL)
		mark->cursor = MemoryContextAlloc(GetMemoryChunkContext(state), sizeof(PmbCursor));
	*mark->cursor = state->cursor;
	state->cursor.pin = NULL;
	mark->state = PMB_MARK_SAVED;
}

/* Move to the nearest end of the next batch that has entries. */
static bool
step_to_batch(IndexScanDesc scan, PmbEnd toward)
{
	PmbScan *state = scan->opaque;

	if (!state->prepared)
	{
		pmb_conditions_set(state->conditions, scan->keyData, scan->numberOfKeys);
		state->range.number = -1;
		state->cursor.more[PMB_LOW] = state->cursor.more[PMB_HIGH] = false;
		state->met_disorder = false;
		state->prepared = true;
	}
	send_hints(state);
	if (unlikely(state->mark.state == PMB_MARK_IN_BATCH))
		save_mark(state);

	do
	{
		if (!pmb_next_batch(scan, toward))
		{
			release_pin(&state->cursor);
			return false;
		}
	} while (state->cursor.copy.nrefs == 0);
	state->ndecoded = 0;
	state->is_indirect = false;
	state->item = toward == PMB_HIGH ? 0 : state->cursor.copy.nrefs - 1;
	return true;
}

static void
note_dead(PmbScan *state)
{
	int nrefs = state->cursor.copy.nrefs;

	if (state->item < 0 || state->item >= nrefs)
		return;
	if (!state->any_dead)
		memset(state->is_dead, 0, nrefs * sizeof(bool));
	state->any_dead = true;
	state->is_dead[state->item] = true;
}

static inline bool
lacks_tuple(IndexScanDesc scan, int item)
{
	const PmbScan *state = scan->opaque;

	return scan->xs_want_itup && (unsigned) (item - state->first_decoded) >= (unsigned) state->ndecoded;
}

/* The caller waits for the TID, so the loads that lead to it come before any store. */
static inline void
return_item(IndexScanDesc scan, PmbScan *state, int item)
{
	const PmbLeafCopy *copy = &state->cursor.copy;
	IndexTuple tuple = scan->xs_want_itup ? state->decoded[item] : NULL;
	ItemPointerData tid;

	pmb_pointer_at(copy->page, copy->refs[item].tid, &tid);
	scan->xs_heaptid = tid;
	scan->xs_itup = tuple;
	scan->xs_recheck = false;
	state->item = item;
	state->returned++;
	pmb_cursor_prefetch(&state->cursor);
}

/* pmb_get_tuple, where that takes a call. */
static pg_noinline bool
get_with_work(IndexScanDesc scan, int step)
{
	PmbScan *state = scan->opaque;

	if (scan->kill_prior_tuple && state->has_batch)
		note_dead(state);
	state->item += step;
	if ((!state->has_batch || state->item < 0 || state->item >= state->cursor.copy.nrefs) &&
		!step_to_batch(scan, step > 0 ? PMB_HIGH : PMB_LOW))
		return false;
	if (unlikely(state->cursor.handle->pool.wary > 0))
		pmb_read_table_ahead(scan, step);
	if (lacks_tuple(scan, state->item))
		pmb_decode_tuples(state, step);
	return_item(scan, state, state->item);
	return true;
}

/* After the end, a call in either direction starts afresh, as with btree. */
bool
pmb_get_tuple(IndexScanDesc scan, ScanDirection direction)
{
	PmbScan *state = scan->opaque;
	int step = ScanDirectionIsForward(direction) ? 1 : -1;
	int item = state->item + step;

	if (unlikely(scan->kill_prior_tuple || !state->has_batch || (unsigned) item >= (unsigned) state->cursor.copy.nrefs ||
				 state->cursor.handle->pool.wary > 0 || lacks_tuple(scan, item)))
		return get_with_work(scan, step);
	return_item(scan, state, item);
	return true;
}

int64
pmb_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	PmbScan *state = scan->opaque;
	const PmbLeafCopy *copy = &state->cursor.copy;
	ItemPointerData tids[PMB_MAX_ENTRIES];
	int64 total = 0;

	state->for_bitmap = true;
	while (step_to_batch(scan, PMB_HIGH))
	{
		for (int i = 0; i < copy->nrefs; i++)
			pmb_pointer_at(copy->page, copy->refs[i].tid, &tids[i]);
		tbm_add_tuples(bitmap, tids, copy->nrefs, false);
		total += copy->nrefs;
	}
	return total;
}

void
pmb_mark_position(IndexScanDesc scan)
{
	PmbScan *state = scan->opaque;

	forget_mark(&state->mark);
	state->mark.state = state->has_batch ? PMB_MARK_IN_BATCH : PMB_MARK_NONE;
	state->mark.item = state->item;
}

static void
restore_batch(PmbScan *state)
{
	PmbMark *mark = &state->mark;

	send_hints(state);
	release_pin(&state->cursor);
	state->cursor = *mark->cursor;
	state->has_batch = true;
	state->ndecoded = 0;
	mark->state = PMB_MARK_IN_BATCH;
}

void
pmb_restore_position(IndexScanDesc scan)
{
	PmbScan *state = scan->opaque;

	if (state->mark.state == PMB_MARK_NONE)
	{
		send_hints(state);
		state->has_batch = false;
		return;
	}
	if (state->mark.state == PMB_MARK_SAVED)
		restore_batch(state);
	state->item = state->mark.item;
}
