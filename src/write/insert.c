/*
 * insert.c
 *	  Adding an entry to a tree.
 *
 * A unique insert holds the first node that could have its key from before it
 * looks for duplicates until its own entry is in.  Any rival needs that node too.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/predicate.h"

#include "cache/absent.h"
#include "cache/buffer.h"
#include "cache/extras.h"
#include "cache/upper.h"
#include "retire/pace.h"
#include "write/bundling.h"
#include "write/insert.h"
#include "write/newness.h"
#include "write/presplit.h"
#include "write/rewrite.h"

/* A wait makes a unique check start over, so it reads any further leaves of one key under the lock. */
#define AWAITED_LEAVES 2

typedef enum Outcome
{
	INSERTED,
	REFUSED,
	TRY_AGAIN
} Outcome;

/* Append the entry to a leaf with room.  It reads nothing of the pool. */
static inline PmbNeed
append_item(PmbHandle *handle, PmbPlace place, const PmbInsertion *insertion, int len)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const char *item = insertion->key.data + leaf->shape.prefix;
	int width = leaf->shape.width;
	int number = leaf->fill.count;
	PmbRecord record = {
		.type = PMB_RECORD_INSERT,
		.id = leaf->id,
		.page = leaf->shape.page,
		.checksum = leaf->fill.checksum + pmb_slot_checksum(item, len, number, insertion->key.fingerprint),
		.slot = {.item = item,
				 .len = len,
				 .number = number,
				 .offset = width > 0 ? pmb_packed_offset(width, number) : leaf->fill.low - len,
				 .fingerprint = insertion->key.fingerprint,
				 .packed = width > 0}};

	Assert(width == 0 || width == len);
	return pmb_change(handle, place, &record, 1);
}

static inline Outcome
insert_at(PmbHandle *handle, PmbPlace place, PmbInsertion *insertion, PmbNeed *need)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	const PmbKeyBuffer *key = &insertion->key;
	int len = key->key.len - leaf->shape.prefix + PMB_TID_SIZE;

	if (unlikely(!pmb_leaf_has_room(&leaf->shape, &leaf->fill, len, pmb_handle_options(handle)->t_split)))
	{
		PmbEntry entry = {key->key, insertion->tid, key->fingerprint};

		if (pmb_writer_must_wait(handle, place))
			*need = PMB_NEED_LEAVES;
		else
			*need = pmb_make_room(handle, place, &entry, insertion->heap, insertion->churning);
		return TRY_AGAIN;
	}
	if (pmb_flush_must_wait(handle, place, len))
	{
		*need = PMB_NEED_LEAVES;
		return TRY_AGAIN;
	}
	CheckForSerializableConflictIn(handle->storage.rel, NULL, leaf->id);
	if (pmb_has_filter(leaf) && key->match_len > 0)
		pmb_filter_add(leaf, key);
	*need = append_item(handle, place, insertion, len);
	if (unlikely(*need != PMB_NEED_NOTHING))
		return TRY_AGAIN;

	/* Among new versions of rows, a full leaf is better pruned than split. */
	if (unlikely(handle->tree->pace.is_on_disk) && !insertion->churning &&
		!pmb_leaf_has_room(&leaf->shape, &leaf->fill, len, pmb_handle_options(handle)->t_split) && pmb_expect_leaf(handle, place))
		insertion->filled = pmb_sight_leaf(handle, place);
	return INSERTED;
}

static inline bool
can_match(const PmbHandle *handle, const PmbInsertion *insertion)
{
	return likely(insertion->key.match_len > 0 && handle->desc->matchable);
}

/* Will the check for duplicates need a leaf that is on disk? */
static bool
must_wait_to_judge(PmbHandle *handle, PmbPlace place, const PmbInsertion *insertion)
{
	const PmbLeaf *leaf = pmb_leaf_at(place);
	bool learns = can_match(handle, insertion) && !pmb_has_filter(leaf);

	if ((can_match(handle, insertion) && !learns && !pmb_filter_has(leaf, &insertion->key)) || !pmb_writer_must_wait(handle, place))
		return false;
	if (learns && handle->tree->pace.is_on_disk)
		pmb_filters_ask(handle, place.node);
	return true;
}

static PmbVerdict
judge_leaf(PmbHandle *handle, PmbPlace place, PmbInsertion *insertion, const PmbProbe *before,
		   const PmbProbe *after)
{
	PmbVerdict verdict = PMB_DUPLICATE_HARMLESS;
	PmbLeafCopy copy;
	bool is_dead[PMB_MAX_ENTRIES];
	bool any_dead = false;

	if (can_match(handle, insertion))
	{
		if (!pmb_has_filter(pmb_leaf_at(place)))
			pmb_filter_consider(handle, place);
		if (pmb_has_filter(pmb_leaf_at(place)) && !pmb_filter_has(pmb_leaf_at(place), &insertion->key))
			return verdict;
		pmb_leaf_match(handle, place, &insertion->key, true, &copy);
	}
	else
	{
		pmb_leaf_copy(handle, place, true, &copy);
		pmb_copy_select(handle->desc, &copy, before, after);
		if (copy.order_is_news)
			pmb_keep_order(place, copy.order, copy.nordered);
	}

	for (int i = 0; i < copy.nrefs; i++)
	{
		ItemPointerData tid;

		pmb_tid_to_pointer(pmb_ref_tid(&copy, &copy.refs[i]), &tid);
		if (verdict < PMB_DUPLICATE_ACCEPT)
			verdict = insertion->judge(insertion->arg, &tid);
		is_dead[i] = verdict == PMB_DUPLICATE_DEAD;
		any_dead |= is_dead[i];
		insertion->churning = true;
	}
	if (any_dead)
		pmb_leaf_hint(place, &copy, is_dead);
	return verdict;
}

/* Lock the next node, and unlock this one unless it is the first. */
static PmbNode *
step_right(PmbNode *node, const PmbNode *first)
{
	PmbNode *next = pmb_lock_next(node, LW_EXCLUSIVE);

	Assert(next != NULL);
	if (node != first)
		pmb_unlock(node);
	return next;
}

/* Judge the key's entries from a leaf on.  Returns how many leaves that has come to, or 0 if one must first be read from disk. */
static int
judge_duplicates(PmbHandle *handle, PmbPlace first, PmbInsertion *insertion, const PmbProbe *before,
				 PmbVerdict *verdict)
{
	PmbPlace place = first;
	PmbProbe after = *before;
	int nleaves = 1;

	after.side = PMB_AFTER;
	for (;;)
	{
		if (pmb_expects_disk(handle) && nleaves <= AWAITED_LEAVES && must_wait_to_judge(handle, place, insertion))
		{
			nleaves = 0;
			break;
		}
		*verdict = judge_leaf(handle, place, insertion, before, &after);
		if (likely(!pmb_key_continues(handle->desc, place, &after)))
			break;
		nleaves++;
		if (*verdict >= PMB_DUPLICATE_ACCEPT)
			break;
		if (++place.position == place.node->nleaves)
			place = (PmbPlace){step_right(place.node, first.node), 0};
	}
	if (place.node != first.node)
		pmb_unlock(place.node);
	return nleaves;
}

static Outcome
try_unique(PmbHandle *handle, PmbInsertion *insertion, const PmbProbe *probe, PmbNeed *need)
{
	PmbProbe before = *probe;
	PmbPlace first;
	PmbPlace place;
	PmbVerdict verdict = PMB_DUPLICATE_HARMLESS;
	Outcome outcome;
	int nleaves;

	before.side = PMB_BEFORE;
	place = first = pmb_lock_by_key(handle, &before, false, LW_EXCLUSIVE);
	nleaves = judge_duplicates(handle, first, insertion, &before, &verdict);
	if (unlikely(nleaves == 0))
	{
		pmb_unlock(first.node);
		*need = PMB_NEED_LEAVES;
		return TRY_AGAIN;
	}
	if (unlikely(nleaves > 1))
	{
		while (pmb_beyond_node(handle->desc, place.node, probe, false))
			place.node = step_right(place.node, first.node);
		place.position = pmb_node_search(handle->desc, place.node, probe, false);
	}

	if (verdict == PMB_DUPLICATE_REFUSE)
	{
		insertion->refused_in = pmb_leaf_at(place)->id;
		outcome = REFUSED;
	}
	else
		outcome = insertion->check_only ? INSERTED : insert_at(handle, place, insertion, need);

	if (outcome == INSERTED && !insertion->check_only && !insertion->churning)
		pmb_buffer_mark_sole(handle->tree, place);

	if (place.node != first.node)
		pmb_unlock(place.node);
	pmb_unlock(first.node);
	return outcome;
}

static inline Outcome
try_plain(PmbHandle *handle, PmbInsertion *insertion, const PmbProbe *probe, PmbNeed *need)
{
	PmbPlace place = pmb_lock_by_key(handle, probe, false, LW_EXCLUSIVE);
	Outcome outcome = insert_at(handle, place, insertion, need);

	pmb_unlock(place.node);
	return outcome;
}

/* Add an entry, after judging any duplicates.  The caller is not inside the tree. */
bool
pmb_insert_entry(PmbHandle *handle, PmbInsertion *insertion)
{
	PmbKeyBuffer *key = &insertion->key;
	PmbProbeSpace space;
	PmbProbe probe;
	Outcome outcome;

	/* With the TID after it, any suffix of the key is an item. */
	pmb_tid_write(key->data + key->key.len, insertion->tid);
	pmb_probe_from_key(handle->desc, &key->key, PMB_AT_TID, insertion->tid, &space, &probe);

	insertion->filled.page = 0;
	pmb_enter(handle);
	if (!insertion->check_only)
		pmb_bundling_consider(handle);
	for (;;)
	{
		PmbNeed need = PMB_NEED_NOTHING;

		if (insertion->judge != NULL)
			outcome = try_unique(handle, insertion, &probe, &need);
		else
			outcome = try_plain(handle, insertion, &probe, &need);
		if (likely(outcome != TRY_AGAIN))
			break;
		CHECK_FOR_INTERRUPTS();
		pmb_provide(handle, need, false);
		if (PMB_WITHOUT(PMB_LAGGING_UPPER) && pmb_upper_lags(handle->tree, false))
			pmb_upper_rebuild(handle->tree);
	}
	if (unlikely(insertion->filled.page != 0))
		pmb_presplit(handle, insertion->heap, &insertion->filled);
	if (unlikely(handle->opened_page))
		pmb_pace_writer(handle);
	pmb_leave(handle);
	return outcome == INSERTED;
}
