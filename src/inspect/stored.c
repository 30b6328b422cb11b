/*
 * stored.c
 *	  Checking that the files would give the loaded tree again.
 *
 * A leaf's published header must equal its working one, unless a live record
 * changes it.  Retiring, or on a standby redo, is held off meanwhile; that is
 * brief, since no leaf is read.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cache/access.h"
#include "cache/load.h"
#include "inspect/check.h"

static bool
is_published(PmbHandle *handle, const PmbLeaf *leaf)
{
	PmbDirEntry entry = pmb_working_entry(leaf);
	PmbFenceBuffer fence;

	pmb_read_fence(&handle->pool, leaf->id, &entry.shape, &fence.fence);
	return memcmp(&entry, pmb_published_entry(&handle->pool, handle->tree->space.layout, leaf->id), sizeof(entry)) == 0;
}

static Bitmapset *
find_unpublished(PmbHandle *handle)
{
	Bitmapset *ids = NULL;

	for (PmbWalk walk = pmb_walk(handle->tree, PMB_ALL_NODES, LW_SHARED); pmb_walk_next(&walk);)
	{
		PmbNode *node = walk.node;

		for (const PmbLeaf *leaf = node->leaves; leaf < node->leaves + node->nleaves; leaf++)
		{
			if (!is_published(handle, leaf))
				ids = bms_add_member(ids, (int) leaf->id);
		}
	}
	return ids;
}

static void
excuse(void *ids, uint32 id, Size offset, const void *part, Size len)
{
	*(Bitmapset **) ids = bms_del_member(*(Bitmapset **) ids, (int) id);
}

static void
excuse_record(void *ids, const PmbRecord *record, uint64 version)
{
	pmb_record_headers(record, excuse, ids);
}

/* The version before which the log's pages will not change. */
static uint64
freeze_log(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	uint64 open = pmb_log_open_version(&tree->log);

	if (tree->standby)
		return PG_UINT64_MAX;
	pmb_log_seal(&tree->log, open);
	pmb_log_drain(&tree->log, &handle->storage);
	return open + 1;
}

/* Hold off retiring.  Returns the gate to leave, which on a standby lies within the load gate, to hold off a promotion too. */
static PmbGate *
hold_off_retiring(PmbTree *tree)
{
	pmb_gate_enter(&tree->load_gate, PMB_WAIT_LOAD);
	if (tree->standby)
	{
		pmb_gate_enter(&tree->redo_gate, PMB_WAIT_LOAD);
		return &tree->redo_gate;
	}
	pmb_gate_leave(&tree->load_gate);
	pmb_gate_enter(&tree->retire_gate, PMB_WAIT_RETIRE);
	return &tree->retire_gate;
}

void
pmb_check_stored(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	PmbGate *gate = hold_off_retiring(tree);
	Bitmapset *unpublished;
	PmbLogSurvey survey = {0};
	PmbLog found;
	PmbMeta meta;
	uint64 before;

	unpublished = find_unpublished(handle);
	before = freeze_log(handle);

	meta = pmb_checked_meta(handle);
	pmb_check_pool_files(handle, &meta);
	for (BlockNumber block = PMB_FIRST_LOG_BLOCK; block < meta.nblocks; block++)
	{
		CHECK_FOR_INTERRUPTS();
		pmb_log_survey_block(&survey, &handle->storage, meta.build_id, block);
	}
	pmb_log_load(&found, NULL, &meta, &survey);
	pmb_log_for_each(&found, &handle->storage, &survey, before, excuse_record, &unpublished);
	pmb_gate_leave(gate);
	if (gate == &tree->redo_gate)
		pmb_gate_leave(&tree->load_gate);

	if (!bms_is_empty(unpublished))
		pmb_checksum_failed(&handle->storage, "The directory entry of leaf %d is damaged or out of date.",
							bms_next_member(unpublished, -1));
	pfree(found.live);
	pfree(survey.blocks);
}
