/*
 * pages.c
 *	  Writing and logging whole pages of a pool that is being built or cloned.
 *
 * All of it is dead space until the metapage is written, so it goes to the pool
 * and to WAL as plain pages, and not through the version log.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "common/pg_prng.h"

#include "base/crashpoint.h"
#include "format/run.h"
#include "format/sparse.h"
#include "log/log.h"
#include "log/pages.h"

/* So many pages are written in one call.  More could make a folio so large that later stores would pay for it. */
#define SMALL_POOL 32

static bool
must_log(const PmbPool *pool)
{
	return pmb_needs_wal(pool->storage) && !InRecovery;
}

/* Empty a pool, which has no loaded tree.  Also for redo. */
void
pmb_pages_reset(PmbPool *pool)
{
	const PmbStorage *storage = pool->storage;

	/* ON COMMIT DELETE ROWS builds again and again, and every build overwrites the first block. */
	if (storage->persistence == RELPERSISTENCE_TEMP && pmb_pool_file_pages(storage) == PMB_BLOCK_PAGES)
	{
		pmb_pool_unmap_if_replaced(pool);
		return;
	}

	pmb_pool_unmap(pool);

	/* After a crash the files have the space that the build will need again, and the disk may be full. */
	if (!InRecovery || InArchiveRecovery)
		pmb_pool_truncate(storage);
	PMB_CRASH_POINT("build-after-reset");
	if (must_log(pool))
		pmb_wal_insert(PMB_WAL_RESET_POOL, &storage->id.locator, sizeof(RelFileLocator));
}

static void
log_pages(const PmbStorage *storage, uint32 first, uint32 npages, const char *pages)
{
	PmbWalPoolPages header = {storage->id.locator, first, npages};
	char *sparse = palloc(npages * PMB_MAX_SPARSE_PAGE);

	XLogBeginInsert();
	XLogRegisterData((char *) &header, sizeof(header));
	XLogRegisterData(sparse, pmb_sparse_encode(pages, npages, sparse));
	XLogInsert(PMB_RMGR_ID, PMB_WAL_SPARSE_PAGES);
	pfree(sparse);
}

static void
store_pages(PmbPool *pool, uint32 first, uint32 npages, const char *pages)
{
	const PmbStorage *storage = pool->storage;

	if (first == 0 && npages <= SMALL_POOL)
	{
		pmb_pool_put_first_pages(storage, pages, npages);
		return;
	}
	pmb_pool_extend(storage, Min(first, pmb_pool_file_pages(storage)), first + npages);
	for (uint32 i = 0; i < npages; i++)
	{
		pmb_pool_insist(pool, first + i);
		pmb_pool_write(pool, first + i, 0, pages + (Size) i * PMB_PAGE_SIZE, PMB_PAGE_SIZE);
		pmb_pool_relent(pool);
	}
}

static void
persist_pages(PmbPool *pool, uint32 first, uint32 npages)
{
	pmb_persist_begin();
	for (uint32 i = 0; i < npages; i++)
		pmb_pool_persist(pool, first + i, 0, PMB_PAGE_SIZE);
	pmb_pool_sync(pool);
}

/*
 * Write whole blocks, up to a group of pages.  Also for redo.  The sync is
 * requested before the record is logged, so a checkpoint that lets go of the
 * record has synced the pages.
 */
void
pmb_pages_write(PmbPool *pool, uint32 first, uint32 npages, const char *pages)
{
	const PmbStorage *storage = pool->storage;

	store_pages(pool, first, npages, pages);
	if (storage->persistence != RELPERSISTENCE_TEMP)
		persist_pages(pool, first, npages);
	PMB_CRASH_POINT("build-after-group");

	if (must_log(pool))
		log_pages(storage, first, npages, pages);
}

/* Put a leaf, with its directory entry, into a private copy of its group.  Its id is its page. */
void
pmb_group_put_leaf(char *group, const PmbLeafImage *image)
{
	uint32 id = image->shape.page;
	PmbShapePart shape = pmb_shape_part(id, &image->shape, image->fence);
	PmbDirEntry entry = pmb_dir_entry(id, &shape, &image->fill);

	for (const PmbRange *range = image->ranges; range < image->ranges + image->nranges; range++)
		memcpy(pmb_group_page(group, id) + range->offset, image->page + range->offset, range->len);
	memcpy(pmb_group_page(group, pmb_entry_page(PMB_NEW_LAYOUT, id)) + pmb_entry_offset(PMB_NEW_LAYOUT, id), &entry, sizeof(entry));
}

/* Label and write a private copy of the group in which the pages in use end. */
void
pmb_group_write(PmbPool *pool, char *group, uint64 build_id, uint32 end)
{
	uint32 first = TYPEALIGN_DOWN(PMB_GROUP_PAGES, end - 1);

	for (uint32 page = first; page < end; page++)
	{
		PmbLabel label = pmb_label(PMB_NEW_LAYOUT, page, build_id);

		if (pmb_is_directory_page(PMB_NEW_LAYOUT, page))
			memcpy(pmb_group_page(group, page), &label, sizeof(label));
	}
	pmb_pages_write(pool, first, pmb_pool_size(PMB_NEW_LAYOUT, end) - first, group);
}

/* Empty a pool, which has no loaded tree, and return the id of its next build. */
uint64
pmb_pages_begin(PmbPool *pool)
{
	pmb_pages_reset(pool);
	return pg_prng_uint64_range(&pg_global_prng_state, PMB_NOT_BUILT + 1, PG_UINT64_MAX);
}

/* Write the metapage, which makes the pages before the end an index. */
void
pmb_pages_finish(PmbPool *pool, const PmbKeyDesc *desc, uint64 build_id, uint32 end)
{
	PmbMeta meta = pmb_meta_new(desc, build_id);

	meta.pool_pages = pmb_pool_size(PMB_NEW_LAYOUT, end);
	PMB_CRASH_POINT("build-before-metapage");
	pmb_fork_create(pool->storage, &meta);
	PMB_CRASH_POINT("build-after-metapage");
}

/* Give an unlogged index that a crash has reset a pool with one empty leaf. */
void
pmb_pages_create_empty(PmbPool *pool, const PmbKeyDesc *desc)
{
	uint64 build_id = pmb_pages_begin(pool);
	uint32 id = pmb_first_leaf(PMB_NEW_LAYOUT);
	char *group = palloc0((Size) pmb_pool_size(PMB_NEW_LAYOUT, id + 1) * PMB_PAGE_SIZE);
	PmbFenceBuffer low;
	PmbLeafImage image;

	pmb_fence_lowest(&low.fence);
	pmb_image_build(&image, pmb_run_size(desc, pmb_options(pool->storage->rel), PMB_NEW_LAYOUT), NULL, 0, &low.fence, NULL, 0);
	pmb_image_place(&image, build_id, id, 0);
	pmb_group_put_leaf(group, &image);
	pmb_group_write(pool, group, build_id, id + 1);
	pmb_pages_finish(pool, desc, build_id, id + 1);
	pfree(group);
}
