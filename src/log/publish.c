/*
 * publish.c
 *	  What a record does to the pool.
 *
 * A record has data, which goes to dead space and may be written at any time,
 * and header changes, which only the retiring of its version may publish.
 */
#include "postgres.h"

#include "format/squeeze.h"
#include "log/publish.h"

/* The bytes of its page that a record's data fills.  Returns how many ranges. */
int
pmb_record_ranges(const PmbRecord *record, PmbRange *ranges)
{
	switch (record->type)
	{
		case PMB_RECORD_INSERT:
			return pmb_slot_ranges(&record->slot, ranges);
		case PMB_RECORD_IMAGE:
			ranges[0] = (PmbRange){record->slot.offset, record->slot.len};
			return 1;
		case PMB_RECORD_RUN:
			pmb_squeezed_ranges(record->slot.item, ranges);
			return 2;
		default:
			return 0;
	}
}

static void
write_run(PmbPool *pool, const PmbRecord *record)
{
	char buffer[PMB_PAGE_SIZE];
	const char *page = record->unsqueezed != NULL ? record->unsqueezed : buffer;
	PmbRange ranges[PMB_MAX_RANGES];
	int nranges = pmb_record_ranges(record, ranges);

	if (record->unsqueezed == NULL)
		pmb_unsqueeze(record->slot.item, record->slot.len, buffer);
	for (const PmbRange *range = ranges; range < ranges + nranges; range++)
		pmb_pool_write(pool, record->page, range->offset, page + range->offset, range->len);
}

/*
 * Store a record's data in the pool.  It lands in dead space, or repeats what is
 * there.  The callers have nowhere else to keep it, so they insist.
 */
void
pmb_record_write_data(PmbPool *pool, const PmbRecord *record)
{
	const PmbSlot *slot = &record->slot;

	if (record->type != PMB_RECORD_INSERT && !pmb_is_image(record))
		return;
	pmb_pool_insist(pool, record->page);
	if (record->type == PMB_RECORD_INSERT)
		pmb_slot_write(pool, record->page, slot);
	else if (record->type == PMB_RECORD_IMAGE)
		pmb_pool_write(pool, record->page, slot->offset, slot->item, slot->len);
	else
		write_run(pool, record);
	pmb_pool_relent(pool);
}

/* Hand the sink each part of a directory entry that the record sets. */
void
pmb_record_headers(const PmbRecord *record, PmbHeaderSink sink, void *arg)
{
	if (record->type == PMB_RECORD_INSERT)
	{
		PmbLeafFill fill = pmb_fill_after(record);
		PmbFillPart part = pmb_fill_part(record->id, &fill);

		sink(arg, record->id, offsetof(PmbDirEntry, fill), &part, sizeof(part));
	}
	else if (record->type == PMB_RECORD_DELETE)
	{
		PmbDeadPart part = pmb_dead_part(record->id, (const uint8 *) record->slot.item);

		sink(arg, record->id, offsetof(PmbDirEntry, dead), &part, sizeof(part));
	}
	else if (record->type == PMB_RECORD_REPLACE)
	{
		PmbReplacement change;

		pmb_record_replacement(record, &change);
		for (int i = 0; i < change.nnew; i++)
		{
			const PmbNewLeaf *leaf = &change.new[i];
			PmbDirEntry entry = pmb_dir_entry(leaf->id, &leaf->shape, &leaf->fill);

			sink(arg, leaf->id, 0, &entry, sizeof(entry));
		}
	}
}

/* Store a part of a leaf's directory entry, and have the next pmb_pool_sync cover it. */
void
pmb_publish_part(PmbPool *pool, PmbLayout layout, uint32 id, Size offset, const void *part, Size len)
{
	uint32 page = pmb_entry_page(layout, id);

	offset += pmb_entry_offset(layout, id);
	pmb_pool_write(pool, page, offset, part, len);
	pmb_pool_persist(pool, page, offset, len);
}

/* Have the next pmb_pool_sync cover a record's data, which is in the pool. */
void
pmb_record_persist_data(PmbPool *pool, const PmbRecord *record)
{
	PmbRange ranges[PMB_MAX_RANGES];
	int nranges = pmb_record_ranges(record, ranges);

	for (int i = 0; i < nranges; i++)
		pmb_pool_persist(pool, record->page, ranges[i].offset, ranges[i].len);
}
