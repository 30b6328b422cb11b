/*
 * carry.c
 *	  Carrying a version's sparse leftover forward in the log.
 *
 * An entry that is alone in its leaf's buffer would cost a page of the pool.
 * Logged again, as an image of its slot in the open version, it costs 40 bytes
 * and may yet get company.  Its header is published all the same.  That is safe
 * because the image's WAL is flushed first, so every load until the open
 * version is retired writes the slot, and retiring that one persists it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"

#include "tree/buffer.h"
#include "tree/change.h"

/* A leaf with more cells than this is worth its write. */
#define MAX_CARRIED_CELLS 2
#define MAX_CARRIED_LEN	  64

static bool
is_sparse(const PmbNode *node, const PmbLeaf *leaf, uint64 version)
{
	bool due = false;

	if (leaf->nbuffered > MAX_CARRIED_CELLS)
		return false;
	for (PmbCellIterator iter = pmb_cells(node, leaf); pmb_next_cell(&iter);)
	{
		if (!iter.slot.packed || iter.slot.len > MAX_CARRIED_LEN)
			return false;
		due |= iter.cell->version % PMB_LIVE_COUNTS == version % PMB_LIVE_COUNTS;
	}
	return due;
}

static void
retag(PmbLog *log, PmbCell *cell, uint64 version)
{
	pg_atomic_fetch_add_u32(pmb_live_count(log, version), 1);
	pg_atomic_fetch_sub_u32(pmb_live_count(log, cell->version), 1);
	cell->version = (uint8) version;
}

/* Returns the end of the WAL that must be flushed, if it carried anything. */
XLogRecPtr
pmb_carry_forward(PmbIndex *index, PmbNode *node, uint64 version)
{
	PmbRecord records[2 * MAX_CARRIED_CELLS * PMB_NODE_LEAVES];
	PmbCell *cells[MAX_CARRIED_CELLS * PMB_NODE_LEAVES];
	PmbAppend append;
	int n = 0;

	for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
	{
		if (!is_sparse(node, leaf, version))
			continue;
		for (PmbCellIterator iter = pmb_cells(node, leaf); pmb_next_cell(&iter); n++)
		{
			PmbRecord *pair = &records[2 * n];

			cells[n] = (PmbCell *) iter.cell;
			pair[0] = pair[1] = (PmbRecord){.type = PMB_RECORD_IMAGE, .page = leaf->shape.page};
			pair[0].slot = (PmbSlot){.item = iter.slot.item, .len = iter.slot.len, .offset = iter.slot.offset};
			pair[1].slot = (PmbSlot){.item = (const char *) &iter.cell->fingerprint, .len = 1,
									 .offset = pmb_fingerprint_offset(true, iter.slot.number)};
		}
	}
	if (n == 0 || !pmb_append_begin(&append, &index->tree->log, &index->storage, records, 2 * n))
		return InvalidXLogRecPtr;

	START_CRIT_SECTION();
	pmb_append_write(&append);
	for (int i = 0; i < n; i++)
		retag(&index->tree->log, cells[i], append.version);
	END_CRIT_SECTION();
	pmb_append_end(&append);
	return pmb_needs_wal(&index->storage) ? XactLastRecEnd : InvalidXLogRecPtr;
}
