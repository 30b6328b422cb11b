/*
 * clone.c
 *	  Giving a copy of an index its pool.
 *
 * Core copies a fork block by block, and sees one block in the pool's.  It does
 * copy the metapage and the version log.  Those fit any later image of the pool:
 * with writers locked out, a flush, a load or a retirement writes only what the
 * live log repairs.  So cloning needs no loaded tree.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"

#include "base/arena.h"
#include "build/clone.h"
#include "cache/registry.h"
#include "log/pages.h"

/* Write the bundles that open transactions have in an index.  Under its exclusive lock they can begin no more. */
void
pmb_clone_settle(const PmbStorage *storage)
{
	PmbTree *tree;

	pmb_visit_begin();
	tree = pmb_registry_visit_or_exclude(&storage->id);
	if (tree == NULL)
		pmb_registry_end_exclusion();
	else if (pmb_tree_is_held(tree))
		pmb_log_drain(&tree->log, storage);
	pmb_visit_end();
}

/* The copy has its own LSN and checksum, which come before what is compared. */
static void
update_block(const PmbStorage *from, const PmbStorage *to, BlockNumber block)
{
	const Size start = offsetof(PageHeaderData, pd_lower);
	Buffer source = pmb_read_block(from, block);
	Buffer target = pmb_read_block(to, block);

	LockBuffer(source, BUFFER_LOCK_SHARE);
	LockBuffer(target, BUFFER_LOCK_EXCLUSIVE);
	if (memcmp(BufferGetPage(target) + start, BufferGetPage(source) + start, BLCKSZ - start) != 0)
	{
		START_CRIT_SECTION();
		memcpy(BufferGetPage(target), BufferGetPage(source), BLCKSZ);
		MarkBufferDirty(target);
		log_newpage_buffer(target, false);
		END_CRIT_SECTION();
	}
	UnlockReleaseBuffer(target);
	UnlockReleaseBuffer(source);
}

/*
 * Complete the log that core has copied.  If an extension has begun the move without
 * a statement, open transactions may have bundles, or have written them during the copy.
 */
void
pmb_clone_bundles(const PmbStorage *from, const PmbStorage *to)
{
	PmbStorage copy = {to->id, to->persistence, NULL}; /* the relation still has the old files */
	uint32 nblocks;

	if (!pmb_needs_wal(from))
		return;
	pmb_clone_settle(from);
	nblocks = pmb_fork_blocks(&copy);
	for (BlockNumber block = 0; block < nblocks; block++)
	{
		CHECK_FOR_INTERRUPTS();
		update_block(from, &copy, block);
	}
}

/* By way of private memory, so that no fault of the source can hit XLogInsert. */
static void
copy_pages(PmbPool *from, PmbPool *to)
{
	uint32 total = pmb_pool_file_pages(from->storage);
	char *group = palloc((Size) PMB_GROUP_PAGES * PMB_PAGE_SIZE);

	pmb_pages_reset(to);
	for (uint32 first = 0; first < total; first += PMB_GROUP_PAGES)
	{
		uint32 npages = Min(total - first, PMB_GROUP_PAGES);

		CHECK_FOR_INTERRUPTS();
		pmb_pool_prefetch(from, first, npages);
		memcpy(group, pmb_pool_page(from, first), (Size) npages * PMB_PAGE_SIZE);
		pmb_pages_write(to, first, npages, group);
	}
	pfree(group);
}

/*
 * The copy is logged and synced as a build is.  Nothing is verified: a damaged
 * index can be moved, and its next load reports the damage.
 */
void
pmb_clone_pool(const PmbStorage *from, const PmbStorage *to)
{
	PmbPool *pools = palloc0(2 * sizeof(PmbPool));

	pmb_require_preload();
	pools[0].storage = from;
	pools[1].storage = to;
	PG_TRY();
	{
		copy_pages(&pools[0], &pools[1]);
	}
	PG_FINALLY();
	{
		pmb_pool_unmap(&pools[0]);
		pmb_pool_unmap(&pools[1]);
	}
	PG_END_TRY();
	pfree(pools);
}
