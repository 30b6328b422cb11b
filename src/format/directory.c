/*
 * directory.c
 *	  The published headers of the leaves.
 */
#include "postgres.h"

#include "format/directory.h"

StaticAssertDecl(sizeof(PmbDirEntry) == 128, "an entry is two cache lines, without padding");
StaticAssertDecl(PMB_DIRECTORY_PAGES *(PMB_ENTRIES_PER_PAGE + 1) == PMB_GROUP_PAGES,
				 "a group has an entry for each of its leaf pages");

PmbFillPart
pmb_fill_part(uint32 id, const PmbLeafFill *fill)
{
	return (PmbFillPart){*fill, (uint16) pmb_crc(id, fill, sizeof(*fill))};
}

/* NULL stands for no dead slots. */
PmbDeadPart
pmb_dead_part(uint32 id, const uint8 *bits)
{
	PmbDeadPart part = {0};

	if (bits != NULL)
		memcpy(part.bits, bits, sizeof(part.bits));
	part.crc = pmb_crc(id, part.bits, sizeof(part.bits));
	return part;
}

static uint32
shape_crc(uint32 id, const PmbShapePart *part)
{
	return pmb_crc(id, &part->shape, sizeof(*part) - offsetof(PmbShapePart, shape));
}

PmbShapePart
pmb_shape_part(uint32 id, const PmbLeafShape *shape, const PmbFence *fence)
{
	PmbShapePart part = {.shape = *shape, .fence_size = fence->size};

	if (fence->size <= PMB_INLINE_FENCE)
		memcpy(part.fence, fence, fence->size);
	else
	{
		uint32 crc = pmb_crc(id, fence, fence->size);

		memcpy(part.fence, &crc, sizeof(crc));
	}
	part.crc = shape_crc(id, &part);
	return part;
}

/* The entry of a leaf that has just been written. */
PmbDirEntry
pmb_dir_entry(uint32 id, const PmbShapePart *shape, const PmbLeafFill *fill)
{
	return (PmbDirEntry){pmb_fill_part(id, fill), pmb_dead_part(id, NULL), *shape};
}

static bool
shape_is_sound(PmbLayout layout, const PmbShapePart *part, uint32 npages)
{
	const PmbLeafShape *shape = &part->shape;

	if (part->fence_size > PMB_INLINE_FENCE ? !pmb_is_leaf_number(layout, shape->fence_page, npages) : shape->fence_page != 0)
		return false;
	return pmb_is_leaf_number(layout, shape->page, npages) &&
		   (shape->next == 0 || pmb_is_leaf_number(layout, shape->next, npages)) &&
		   (shape->width == 0 || (shape->width >= PMB_TID_SIZE && shape->width <= PMB_MAX_WIDTH)) &&
		   shape->prefix <= PMB_MAX_PREFIX &&
		   part->fence_size >= PMB_FENCE_HEADER && part->fence_size <= PMB_MAX_FENCE_SIZE;
}

static bool
fill_is_sound(const PmbLeafShape *shape, const PmbLeafFill *fill)
{
	if (fill->count < shape->nsorted)
		return false;
	if (shape->width > 0)
		return fill->count <= pmb_packed_slots[shape->width];
	return fill->count <= PMB_MAX_SLOTS && fill->low <= PMB_PAGE_SIZE &&
		   pmb_groups_end(fill->count) <= fill->low;
}

/* An insert would take such a slot, and be dead at once. */
static bool
has_unused_dead_slot(const PmbDirEntry *entry)
{
	int count = entry->fill.fill.count;
	uint8 found = count % 8 != 0 ? entry->dead.bits[count / 8] >> count % 8 : 0;

	for (int i = (count + 7) / 8; i < PMB_BITMAP_BYTES; i++)
		found |= entry->dead.bits[i];
	return found != 0;
}

bool
pmb_dir_entry_is_sound(PmbLayout layout, uint32 id, const PmbDirEntry *entry, uint32 npages)
{
	return entry->fill.crc == pmb_fill_part(id, &entry->fill.fill).crc &&
		   entry->dead.crc == pmb_crc(id, entry->dead.bits, sizeof(entry->dead.bits)) &&
		   entry->shape.crc == shape_crc(id, &entry->shape) &&
		   shape_is_sound(layout, &entry->shape, npages) &&
		   fill_is_sound(&entry->shape.shape, &entry->fill.fill) && !has_unused_dead_slot(entry);
}
