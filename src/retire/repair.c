/*
 * repair.c
 *	  Writing anew a directory page that the device cannot read.
 *
 * The working headers have all that it held, and later changes too.  Once those
 * are durable in the log, a load repairs a directory that is too new, as it does
 * in a backup.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "cache/access.h"
#include "retire/repair.h"

/* The caller is in the retire gate, or is redo, and holds no node. */
void
pmb_repair_directory(PmbHandle *handle, uint32 page)
{
	PmbTree *tree = handle->tree;
	PmbLayout layout = tree->space.layout;
	PmbLabel label = pmb_label(layout, page, tree->log.build_id);
	char bytes[PMB_PAGE_SIZE] = {0};

	Assert(pmb_gate_is_mine(tree->standby ? &tree->redo_gate : &tree->retire_gate) && pmb_is_directory_page(layout, page));
	memcpy(bytes, &label, sizeof(label));
	for (PmbWalk walk = pmb_walk(tree, PMB_ALL_NODES, LW_SHARED); pmb_walk_next(&walk);)
	{
		for (const PmbLeaf *leaf = walk.node->leaves; leaf < walk.node->leaves + walk.node->nleaves; leaf++)
		{
			PmbDirEntry entry;

			if (pmb_entry_page(layout, leaf->id) != page)
				continue;
			entry = pmb_working_entry(leaf);
			memcpy(bytes + pmb_entry_offset(layout, leaf->id), &entry, sizeof(entry));
		}
	}

	/* Redo has made the minimum recovery point cover all that a standby's tree holds. */
	if (!tree->standby)
	{
		pmb_log_drain(&tree->log, &handle->storage);
		if (pmb_needs_wal(&handle->storage))
			XLogFlush(pmb_wal_mark());
	}
	handle->pool.given_up++;
	pmb_pool_overwrite(&handle->pool, page, bytes);
	ereport(LOG,
			(errcode(ERRCODE_IO_ERROR),
			 errmsg("could not read page %u of index \"%s\"; it has been written anew", page, pmb_storage_name(&handle->storage))));
}
