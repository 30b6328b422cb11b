/*
 * record.c
 *	  Encoding and decoding the records of the version log.
 *
 * A record is a type byte, the sequence number, the fields that its type has,
 * and its data.  Every byte counts: an insert of a bigint fits the 28 that keep
 * its WAL record at 72.  So numbers are varints, and the type byte of an insert
 * into a packed leaf is the item's width, which implies its length and offset.
 */
#include "postgres.h"

#include "format/record.h"
#include "format/squeeze.h"

#define PACKED_INSERT 0x80

/* Reads never pass the end, and one that would have is remembered. */
typedef struct Input
{
	const char *next;
	const char *end;
	bool failed;
} Input;

static inline char *
put_varint(char *to, uint32 value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = (char) (value | 0x80);
	*to++ = (char) value;
	return to;
}

static inline uint8
get_byte(Input *in)
{
	if (likely(in->next < in->end))
		return *in->next++;
	in->failed = true;
	return 0;
}

static inline uint16
get_uint16(Input *in)
{
	uint16 low = get_byte(in);

	return low | get_byte(in) << 8;
}

static inline char *
put_uint16(char *to, uint16 value)
{
	to[0] = (char) value;
	to[1] = (char) (value >> 8);
	return to + 2;
}

static inline uint32
get_varint(Input *in)
{
	uint32 value = 0;

	for (int shift = 0; shift < 32; shift += 7)
	{
		uint8 byte = get_byte(in);

		value |= (uint32) (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	in->failed = true;
	return 0;
}

static inline bool
has_id(PmbRecordType type)
{
	return type == PMB_RECORD_INSERT || type == PMB_RECORD_DELETE;
}

static inline bool
has_offset(PmbRecordType type)
{
	return type == PMB_RECORD_INSERT || type == PMB_RECORD_IMAGE;
}

static inline bool
has_page(PmbRecordType type)
{
	return has_offset(type) || type == PMB_RECORD_RUN;
}

/* Returns the end of the encoded record. */
char *
pmb_record_encode(const PmbRecord *record, char *to)
{
	const PmbSlot *slot = &record->slot;

	*to++ = (char) (slot->packed ? PACKED_INSERT | slot->len : record->type);
	to = put_varint(to, record->sequence);
	if (has_id(record->type))
		to = put_varint(to, record->id);
	if (has_page(record->type))
		to = put_varint(to, record->page);
	if (record->type == PMB_RECORD_INSERT)
	{
		to = put_varint(to, slot->number);
		*to++ = (char) slot->fingerprint;
		to = put_uint16(to, record->checksum);
	}
	if (!slot->packed)
	{
		if (has_offset(record->type))
			to = put_uint16(to, slot->offset);
		to = put_varint(to, slot->len);
	}
	memcpy(to, slot->item, slot->len);
	return to + slot->len;
}

/* The rest of the inline fence is zeros, which are not logged. */
static Size
new_leaf_size(const PmbNewLeaf *leaf)
{
	Size used = leaf->shape.fence_size <= PMB_INLINE_FENCE ? leaf->shape.fence_size : sizeof(uint32);

	return offsetof(PmbNewLeaf, shape.fence) + used;
}

/* The record refers to the buffer, which is as large as a replacement. */
PmbRecord
pmb_replace_record(const PmbReplacement *change, char *buffer)
{
	Size len = offsetof(PmbReplacement, old) + change->nold * sizeof(PmbOldLeaf);

	memcpy(buffer, change, len);
	for (const PmbNewLeaf *leaf = change->new; leaf < change->new + change->nnew; leaf++)
	{
		memcpy(buffer + len, leaf, new_leaf_size(leaf));
		len += new_leaf_size(leaf);
	}
	return (PmbRecord){.type = PMB_RECORD_REPLACE, .slot = {.item = buffer, .len = len}};
}

static void
get_bytes(Input *in, void *to, Size len)
{
	in->failed |= len > in->end - in->next;
	if (in->failed)
		return;
	memcpy(to, in->next, len);
	in->next += len;
}

/* Returns false if it is malformed, which no record that was decoded is. */
bool
pmb_record_replacement(const PmbRecord *record, PmbReplacement *change)
{
	Input in = {record->slot.item, record->slot.item + record->slot.len, false};

	memset(change, 0, sizeof(*change));
	get_bytes(&in, change, offsetof(PmbReplacement, old));
	if (change->nold < 1 || change->nold > PMB_MAX_OLD_LEAVES || change->nnew < 1 || change->nnew > PMB_MAX_NEW_LEAVES)
		return false;
	get_bytes(&in, change->old, change->nold * sizeof(PmbOldLeaf));
	for (PmbNewLeaf *leaf = change->new; leaf < change->new + change->nnew; leaf++)
	{
		get_bytes(&in, leaf, offsetof(PmbNewLeaf, shape.fence));
		get_bytes(&in, leaf->shape.fence, new_leaf_size(leaf) - offsetof(PmbNewLeaf, shape.fence));
	}
	return !in.failed && in.next == in.end;
}

static inline bool
is_leaf_number(PmbLayout layout, uint32 number)
{
	return pmb_is_leaf_number(layout, number, PMB_MAX_PAGES);
}

static bool
replacement_is_sound(PmbLayout layout, const PmbRecord *record)
{
	PmbReplacement change;
	bool sound = pmb_record_replacement(record, &change) && change.new[0].id == change.old[0].id;

	for (int i = 0; sound && i < change.nold; i++)
		sound = is_leaf_number(layout, change.old[i].id) && is_leaf_number(layout, change.old[i].page) &&
				(change.old[i].fence_page == 0 || is_leaf_number(layout, change.old[i].fence_page));
	for (int i = 0; sound && i < change.nnew; i++)
	{
		const PmbNewLeaf *leaf = &change.new[i];
		PmbDirEntry entry = pmb_dir_entry(leaf->id, &leaf->shape, &leaf->fill);

		sound = is_leaf_number(layout, leaf->id) && pmb_dir_entry_is_sound(layout, leaf->id, &entry, PMB_MAX_PAGES);
	}
	return sound;
}

/* Would applying it stay within the page or entry that it names? */
static inline bool
record_is_sound(PmbLayout layout, const PmbRecord *record)
{
	const PmbSlot *slot = &record->slot;

	if ((has_id(record->type) && !is_leaf_number(layout, record->id)) ||
		(has_page(record->type) && !is_leaf_number(layout, record->page)) ||
		(has_offset(record->type) && slot->offset + slot->len > PMB_PAGE_SIZE))
		return false;

	switch (record->type)
	{
		case PMB_RECORD_INSERT:
			if (slot->len < PMB_TID_SIZE)
				return false;
			if (slot->packed)
				return slot->number < pmb_packed_slots[slot->len];
			return slot->number < PMB_MAX_SLOTS && slot->offset >= pmb_groups_end(slot->number + 1);
		case PMB_RECORD_DELETE:
			return slot->len == PMB_BITMAP_BYTES;
		case PMB_RECORD_IMAGE:
			return true;
		case PMB_RECORD_RUN:
			return pmb_squeezed_is_sound(slot->item, slot->len);
		case PMB_RECORD_REPLACE:
			return replacement_is_sound(layout, record);
	}
	return false;
}

/* Returns the end of the record, which refers to the input, or NULL if it is malformed. */
const char *
pmb_record_decode(PmbLayout layout, const char *from, const char *end, PmbRecord *record)
{
	Input in = {from, end, false};
	PmbSlot *slot = &record->slot;
	uint8 tag = get_byte(&in);

	*record = (PmbRecord){0};
	slot->packed = (tag & PACKED_INSERT) != 0;
	record->type = slot->packed ? PMB_RECORD_INSERT : tag;
	record->sequence = get_varint(&in);
	if (has_id(record->type))
		record->id = get_varint(&in);
	if (has_page(record->type))
		record->page = get_varint(&in);
	if (record->type == PMB_RECORD_INSERT)
	{
		slot->number = get_varint(&in);
		slot->fingerprint = get_byte(&in);
		record->checksum = get_uint16(&in);
	}
	if (slot->packed)
	{
		slot->len = tag & ~PACKED_INSERT;
		slot->offset = pmb_packed_offset(slot->len, slot->number);
	}
	else
	{
		if (has_offset(record->type))
			slot->offset = get_uint16(&in);
		slot->len = get_varint(&in);
	}
	slot->item = in.next;

	if (in.failed || slot->len > end - in.next || !record_is_sound(layout, record))
		return NULL;
	return in.next + slot->len;
}

/* The size of a pool that holds every page and id that the record names. */
uint32
pmb_record_extent(PmbLayout layout, const PmbRecord *record)
{
	uint32 last = Max(record->id, record->page);

	if (record->type == PMB_RECORD_REPLACE)
	{
		PmbReplacement change;

		pmb_record_replacement(record, &change);
		for (int i = 0; i < change.nold; i++)
			last = Max(Max(last, change.old[i].id), Max(change.old[i].page, change.old[i].fence_page));
		for (int i = 0; i < change.nnew; i++)
		{
			const PmbLeafShape *shape = &change.new[i].shape.shape;

			last = Max(Max(last, change.new[i].id), Max(shape->page, shape->fence_page));
		}
	}
	return pmb_pool_size(layout, last + 1);
}
