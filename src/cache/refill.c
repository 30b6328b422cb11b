/*
 * refill.c
 *	  Putting the live log's entries back in the surrogate buffers.
 *
 * That is far quicker than writing them to their leaves.  Each still takes
 * three cache misses in turn, so they go in groups whose misses overlap.
 */
#include "postgres.h"

#include "cache/access.h"
#include "cache/apply.h"
#include "cache/buffer.h"
#include "cache/load.h"

#define GROUP_SIZE 32

/* A copy, since a record is valid only until the next is read. */
typedef struct LiveInsert
{
	PmbRecord record;
	uint64 version;
	char item[PMB_MAX_BUFFERED];
} LiveInsert;

typedef struct Refill
{
	PmbHandle *handle;
	const PmbPlace *places;
	int ngrouped;
	LiveInsert group[GROUP_SIZE];
} Refill;

/* A cell has no place of its own: it follows from the leaf's fill and the newer cells. */
static bool
insert_fits(const PmbLeaf *leaf, const PmbSlot *slot)
{
	if (leaf->shape.width != (slot->packed ? slot->len : 0) || slot->number < leaf->shape.nsorted)
		return false;
	return leaf->nbuffered == 0 ||
		   (slot->number == leaf->fill.count && (slot->packed || slot->offset + slot->len == leaf->fill.low));
}

static void
put_back(const Refill *refill, const PmbRecord *record, uint64 version)
{
	PmbHandle *handle = refill->handle;
	PmbPlace place = refill->places[record->id];
	const PmbLeaf *leaf = place.node != NULL ? &place.node->leaves[place.position] : NULL;

	/* Its leaf has been replaced, but may yet be published. */
	if (leaf == NULL || leaf->shape.page != record->page)
	{
		pmb_record_write_data(&handle->pool, record);
		return;
	}

	if (!insert_fits(leaf, &record->slot))
		pmb_corrupt(&handle->storage, "The log does not fit leaf %u.", leaf->id);
	LWLockAcquire(&place.node->stub.lock, LW_EXCLUSIVE);
	pmb_apply_logged(handle, place, record, version);
	pmb_unlock(place.node);
}

static void
put_back_group(Refill *refill)
{
	const LiveInsert *end = refill->group + refill->ngrouped;

	for (const LiveInsert *insert = refill->group; insert < end; insert++)
	{
		PmbPlace place = refill->places[insert->record.id];

		if (place.node == NULL)
			continue;
		__builtin_prefetch(&place.node->stub.lock, 1);
		__builtin_prefetch(&place.node->leaves[place.position], 1);
	}
	for (const LiveInsert *insert = refill->group; insert < end; insert++)
		put_back(refill, &insert->record, insert->version);
	refill->ngrouped = 0;
}

static void
take_insert(void *arg, const PmbRecord *record, uint64 version)
{
	Refill *refill = arg;
	LiveInsert *insert = &refill->group[refill->ngrouped];

	if (record->type != PMB_RECORD_INSERT)
		return;
	if (record->slot.len > sizeof(insert->item))
	{
		put_back_group(refill);
		put_back(refill, record, version);
		return;
	}

	__builtin_prefetch(&refill->places[record->id]);
	insert->record = *record;
	insert->record.slot.item = memcpy(insert->item, record->slot.item, record->slot.len);
	insert->version = version;
	if (++refill->ngrouped == GROUP_SIZE)
		put_back_group(refill);
}

/* The second pass of a load.  The places are those of the tree's leaves, by id. */
void
pmb_refill_buffers(PmbHandle *handle, const PmbPlace *places)
{
	Refill refill = {.handle = handle, .places = places};

	pmb_log_for_each(&handle->tree->log, &handle->storage, PG_UINT64_MAX, take_insert, &refill);
	put_back_group(&refill);
}
