/*
 * directory.c
 *	  The published headers of the leaves.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"

#include "format/directory.h"

#define LABEL_MAGIC	  0x504d4250 /* "PMBP" */
#define INVALID_MAGIC 0x504d4258

typedef struct Label
{
	uint32 magic;
	uint32 format;
	uint32 page;
	uint32 zero; /* see pool.h */
	uint64 build_id;
} Label;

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
shape_is_sound(const PmbShapePart *part, uint32 npages)
{
	const PmbLeafShape *shape = &part->shape;

	if (part->fence_size > PMB_INLINE_FENCE ? !pmb_is_leaf_number(shape->fence_page, npages) : shape->fence_page != 0)
		return false;
	return pmb_is_leaf_number(shape->page, npages) &&
		   (shape->next == 0 || pmb_is_leaf_number(shape->next, npages)) &&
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
pmb_dir_entry_is_sound(uint32 id, const PmbDirEntry *entry, uint32 npages)
{
	return entry->fill.crc == pmb_fill_part(id, &entry->fill.fill).crc &&
		   entry->dead.crc == pmb_crc(id, entry->dead.bits, sizeof(entry->dead.bits)) &&
		   entry->shape.crc == shape_crc(id, &entry->shape) &&
		   shape_is_sound(&entry->shape, npages) &&
		   fill_is_sound(&entry->shape.shape, &entry->fill.fill) && !has_unused_dead_slot(entry);
}

/* Copy a leaf's fence, of part->fence_size bytes, from wherever it is. */
void
pmb_read_fence(PmbPool *pool, uint32 id, const PmbShapePart *part, PmbFence *fence)
{
	Size size = part->fence_size;
	bool sound = true;

	if (size <= PMB_INLINE_FENCE)
		memcpy(fence, part->fence, size);
	else
	{
		uint32 crc;

		memcpy(fence, pmb_pool_page(pool, part->shape.fence_page) + PMB_PAGE_SIZE - size, size);
		crc = pmb_crc(id, fence, size);
		sound = memcmp(&crc, part->fence, sizeof(crc)) == 0;
	}
	if (!sound || !pmb_fence_is_sane(fence, size) || part->shape.prefix > fence->ordered_len)
		pmb_corrupt(pool->storage, "The fence of leaf %u is damaged.", id);
}

static Label
make_label(uint32 page, uint64 build_id)
{
	return (Label){LABEL_MAGIC, PMB_FORMAT, page, 0, build_id};
}

/* Label a directory page in private memory. */
void
pmb_label_put(char *page_data, uint32 page, uint64 build_id)
{
	Label label = make_label(page, build_id);

	memcpy(page_data, &label, sizeof(label));
}

/* Label the directory pages among those that the pool has grown by. */
void
pmb_labels_write(PmbPool *pool, uint64 build_id, uint32 from_page, uint32 to_page)
{
	for (uint32 page = from_page; page < to_page; page++)
	{
		Label label = make_label(page, build_id);
		bool is_directory = page % PMB_GROUP_PAGES < PMB_DIRECTORY_PAGES;

		if (is_directory)
			pmb_pool_write(pool, page, 0, &label, sizeof(label));

		/* Even with no label in it, a segment's new size must become durable. */
		pmb_pool_persist(pool, page, 0, is_directory ? sizeof(label) : 0);
	}
}

static void
verify_label(PmbPool *pool, uint32 page, uint64 build_id)
{
	Label expected = make_label(page, build_id);
	const Label *found = (const Label *) pmb_pool_page(pool, page);

	if (found->magic == INVALID_MAGIC)
		pmb_corrupt(pool->storage, "Some of its WAL records were not replayed.");
	if (memcmp(found, &expected, sizeof(Label)) != 0)
		pmb_corrupt(pool->storage, "Directory page %u of the pool is damaged, or belongs to another index.", page);
}

void
pmb_labels_verify(PmbPool *pool, uint64 build_id, uint32 npages)
{
	for (uint32 group = 0; group < npages; group += PMB_GROUP_PAGES)
		pmb_pool_prefetch(pool, group, PMB_DIRECTORY_PAGES);
	for (uint32 group = 0; group < npages; group += PMB_GROUP_PAGES)
	{
		for (uint32 page = group; page < group + PMB_DIRECTORY_PAGES; page++)
			verify_label(pool, page, build_id);
	}
}

/*
 * Durably mark an index as needing REINDEX.  It does without the mapping, which
 * may be what failed.  A pool whose first file is gone or empty needs no mark.
 */
void
pmb_pool_invalidate(const PmbFileId *id)
{
	char *path = pmb_segment_path(id, 0);
	uint32 magic = INVALID_MAGIC;
	uint32 found = 0;
	int fd = OpenTransientFile(path, O_RDWR | PG_BINARY);
	ssize_t got = fd < 0 ? -1 : pread(fd, &found, sizeof(found), 0);
	bool marked = fd < 0 ? errno == ENOENT : got == 0 || found == magic;

	if (!marked && fd >= 0)
		marked = pwrite(fd, &magic, sizeof(magic), 0) == sizeof(magic) && pg_fsync(fd) == 0;
	if (!marked)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not mark file \"%s\" as damaged: %m", path),
				 errhint("Remove the file, and REINDEX its index once the server is up.")));
	if (fd >= 0)
		CloseTransientFile(fd);
	pfree(path);
}
