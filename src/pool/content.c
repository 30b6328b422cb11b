/*
 * content.c
 *	  Reading and writing the slots, fences and labels of a pool.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"

#include "pool/content.h"

/* Store a slot in the pool, touching no byte of another. */
void
pmb_slot_write(PmbPool *pool, uint32 page, const PmbSlot *slot)
{
	const void *sources[] = {slot->item, &slot->fingerprint, &slot->offset};
	PmbRange ranges[PMB_MAX_RANGES];
	int n = pmb_slot_ranges(slot, ranges);

	Assert(n <= lengthof(sources));
	for (int i = 0; i < n; i++)
		pmb_pool_write(pool, page, ranges[i].offset, sources[i], ranges[i].len);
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
		pmb_checksum_failed(pool->storage, "The fence of leaf %u is damaged.", id);
}

/* Label the directory pages among those that the pool has grown by. */
void
pmb_labels_write(PmbPool *pool, PmbLayout layout, uint64 build_id, uint32 from_page, uint32 to_page)
{
	for (uint32 page = from_page; page < to_page; page++)
	{
		PmbLabel label = pmb_label(layout, page, build_id);
		bool is_directory = pmb_is_directory_page(layout, page);

		if (is_directory)
			pmb_pool_write(pool, page, 0, &label, sizeof(label));

		/* Even with no label in it, a segment's new size must become durable. */
		pmb_pool_persist(pool, page, 0, is_directory ? sizeof(label) : 0);
	}
}

/* Check that a directory page belongs to a build.  That of page 0 also says whether the index needs REINDEX. */
void
pmb_label_verify(PmbPool *pool, PmbLayout layout, uint32 page, uint64 build_id)
{
	PmbLabel expected = pmb_label(layout, page, build_id);
	const PmbLabel *found = (const PmbLabel *) pmb_pool_page(pool, page);

	if (found->magic == PMB_INVALID_MAGIC)
		pmb_corrupt(pool->storage, "Some of its WAL records were not replayed.");
	if (memcmp(found, &expected, sizeof(PmbLabel)) != 0)
		pmb_checksum_failed(pool->storage, "Directory page %u of the pool is damaged, or belongs to another index.", page);
}

/* Check that the directory of some pages, from the beginning of a group on, belongs to a build. */
void
pmb_labels_verify(PmbPool *pool, PmbLayout layout, uint64 build_id, uint32 from_page, uint32 to_page)
{
	for (uint32 group = pmb_is_spread(layout, from_page) ? PMB_GROUP_PAGES : from_page; group < to_page; group += PMB_GROUP_PAGES)
		pmb_pool_prefetch(pool, group, PMB_DIRECTORY_PAGES);
	for (uint32 group = from_page; group < to_page; group += PMB_GROUP_PAGES)
	{
		for (uint32 n = 0; n < PMB_DIRECTORY_PAGES && pmb_directory_page(layout, group, n) < to_page; n++)
			pmb_label_verify(pool, layout, pmb_directory_page(layout, group, n), build_id);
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
	uint32 magic = PMB_INVALID_MAGIC;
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
