/*
 * load.c
 *	  Making a tree from the pool and the live log.
 *
 * A load reads the log and then the directory, and compares no keys.  It makes the
 * nodes from left to right, and those that it has finished can be evicted, so it
 * needs no more shared memory than there is.  Nor does it need the catalogs.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/crashpoint.h"
#include "cache/leaf_map.h"
#include "cache/load.h"
#include "cache/overlay.h"
#include "cache/standby.h"
#include "cache/stub.h"
#include "cache/upper.h"
#include "log/pages.h"

/* How many leaves ahead the directory is prefetched. */
#define LOOKAHEAD 8

/* The labels of so many pages are read at a time. */
#define VERIFY_STEP (256 * PMB_GROUP_PAGES)

/* About what a leaf takes in shared memory. */
#define BYTES_PER_LEAF 100

/* A leaf's bitmap and fence, as a body has them. */
typedef struct LeafRest
{
	uint8 dead[PMB_BITMAP_BYTES];
	PmbFenceBuffer fence;
} LeafRest;

typedef struct Load
{
	PmbHandle *handle;
	PmbTree *tree;
	PmbOverlay *overlay;

	/* The leaves of the next node, and the one after them. */
	PmbLeaf leaves[PMB_LOADED_LEAVES + 1];
	LeafRest rests[PMB_LOADED_LEAVES + 1];
	PmbNode *last;	  /* that has been made */
	uint32 ngathered; /* nodes to come, whose entries the overlay has at hand */
} Load;

/* Read the metapage, and check that the keys are in the format that it names, if the handle knows theirs. */
PmbMeta
pmb_checked_meta(PmbHandle *handle)
{
	const PmbStorage *storage = &handle->storage;
	PmbMeta meta = pmb_meta_read(storage);

	if (meta.build_id == PMB_NOT_BUILT)
		return meta;
	if (meta.nblocks <= PMB_FIRST_LOG_BLOCK || meta.pool_pages <= pmb_first_leaf(pmb_meta_layout(&meta)) ||
		meta.pool_pages != pmb_pool_size(pmb_meta_layout(&meta), meta.pool_pages) || meta.retired >= PMB_MAX_VERSION)
		pmb_corrupt(storage, "The metapage has impossible values.");
	if (pmb_fork_blocks(storage) < meta.nblocks)
		pmb_corrupt(storage, "The log should have %u blocks, but has fewer.", meta.nblocks);
	if (storage->rel != NULL && meta.signature != handle->desc->signature)
		pmb_corrupt(storage, "Its keys are not in the format that its definition calls for.");
	return meta;
}

/* Check that the pool is whole and is this build's.  Returns its size. */
uint32
pmb_check_pool_files(PmbHandle *handle, const PmbMeta *meta)
{
	uint32 npages = pmb_pool_require(&handle->storage, meta->pool_pages);

	for (uint32 from = 0; from < meta->pool_pages && !handle->tree->registration.discarded; from += VERIFY_STEP)
	{
		CHECK_FOR_INTERRUPTS();
		pmb_labels_verify(&handle->pool, pmb_meta_layout(meta), meta->build_id, from, Min(from + VERIFY_STEP, meta->pool_pages));
	}
	return npages;
}

static void
claim_page(Load *load, uint32 page)
{
	if (!pmb_space_claim(&load->tree->space.pages, page))
		pmb_corrupt(&load->handle->storage, "Page %u of the pool is used twice.", page);
}

static void
claim_id(Load *load, uint32 id)
{
	if (!pmb_space_claim(&load->tree->space.ids, id))
		pmb_corrupt(&load->handle->storage, "Leaf %u is reached twice.", id);
}

/* Returns how many pages the leaf has. */
static int
claim_pages(Load *load, uint32 page, uint32 fence_page)
{
	claim_page(load, page);
	if (!pmb_has_fence_page(page, fence_page))
		return 1;
	claim_page(load, fence_page);
	return 2;
}

/* What a live record freed stays in use until its version is retired. */
static void
claim_pending(Load *load)
{
	ListCell *lc;

	foreach(lc, pmb_overlay_replacements(load->overlay))
	{
		const PmbReplacement *change = lfirst(lc);

		for (int i = 0; i < change->nold; i++)
		{
			const PmbOldLeaf *old = &change->old[i];

			pg_atomic_fetch_add_u32(&load->tree->space.pending, claim_pages(load, old->page, old->fence_page));
			if (i > 0)
				claim_id(load, old->id);
		}
	}
}

static void
read_leaf(Load *load, uint32 id, int position)
{
	PmbHandle *handle = load->handle;
	PmbDirEntry entry = pmb_overlay_entry(load->overlay, id);
	const PmbLeafShape *shape = &entry.shape.shape;
	LeafRest *rest = &load->rests[position];

	if (!pmb_dir_entry_is_sound(load->tree->space.layout, id, &entry, load->tree->space.npages))
		pmb_checksum_failed(&handle->storage, "The directory entry of leaf %u is damaged.", id);
	claim_id(load, id);
	claim_pages(load, shape->page, shape->fence_page);

	memcpy(rest->dead, entry.dead.bits, PMB_BITMAP_BYTES);
	pmb_read_fence(&handle->pool, id, &entry.shape, &rest->fence.fence);
	load->leaves[position] = (PmbLeaf){.fence = &rest->fence.fence,
									   .id = id,
									   .shape = *shape,
									   .fill = entry.fill.fill,
									   .flags = memcmp(rest->dead, pmb_no_slots, PMB_BITMAP_BYTES) != 0 ? PMB_LEAF_HAS_DEAD : 0};
}

/* Searches and inserts take for granted that a leaf agrees with its fences and the keys. */
static void
verify_shape(Load *load, const PmbLeaf *leaf, const PmbFence *high)
{
	PmbKeyFacts *keys = &load->tree->keys;
	const PmbLeafShape *shape = &leaf->shape;
	const PmbFence *low = leaf->fence;

	keys->fence_columns = Max(keys->fence_columns, low->natts);
	if (keys->item_len == 0 && shape->width > 0)
		keys->item_len = shape->prefix + shape->width;
	if ((leaf->id == pmb_first_leaf(load->tree->space.layout)) != (low->natts == 0) ||
		(low->natts == 0 && low->size != PMB_FENCE_HEADER) ||
		(high != NULL && memcmp(low->data, high->data, Min(low->ordered_len, high->ordered_len)) > 0) ||
		shape->prefix != pmb_leaf_prefix(low, high) || (shape->width > 0 && shape->prefix + shape->width != keys->item_len))
		pmb_corrupt(&load->handle->storage, "The directory entry of leaf %u does not fit its fences or its keys.", leaf->id);
}

/* The rest of that check, for a process that knows the keys. */
void
pmb_check_key_facts(PmbHandle *handle)
{
	const PmbKeyDesc *desc = handle->desc;
	const PmbKeyFacts *keys = &handle->tree->keys;

	if (keys->fence_columns > desc->nkeys || (keys->item_len > 0 && (desc->fixed_len == 0 || keys->item_len != desc->fixed_len + PMB_TID_SIZE)))
		pmb_corrupt(&handle->storage, "Its directory does not fit its keys.");
}

/*
 * The sibling links lead through the directory at random.  A dense copy of them,
 * read in the order of the pages, says what to prefetch.  Id 0 leads to itself.
 */
static uint32 *
read_links(Load *load)
{
	PmbLayout layout = load->tree->space.layout;
	uint32 npages = load->tree->space.npages;
	uint32 *links = palloc_extended(npages * sizeof(uint32), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (uint32 id = pmb_first_leaf(layout); id < npages && !load->tree->registration.discarded; id++)
	{
		uint32 next = pmb_is_leaf_number(layout, id, npages) ? pmb_overlay_stale_entry(load->overlay, id)->shape.shape.next : 0;

		links[id] = pmb_is_leaf_number(layout, next, npages) ? next : 0;
	}
	return links;
}

/* Make a node of the leaves that have been read.  The high fence is NULL for the last. */
static void
add_node(Load *load, int nleaves, const PmbFence *high)
{
	PmbTree *tree = load->tree;
	PmbNode *left = load->last;
	PmbBodyHeader header = {.hotness.fanout = 2, .thinned_at = tree->log.loaded_lsn};
	PmbFence *low = left != NULL ? left->high : pmb_stub_fence(tree, load->leaves->fence);
	PmbFence *next_low = high != NULL ? pmb_stub_fence(tree, high) : NULL;
	PmbBody body = pmb_body_make(tree, load->leaves, nleaves, &header);
	PmbNode *node;

	pmb_leaf_map_reserve(tree, tree->space.npages);
	if (load->ngathered == 0)
		load->ngathered = pmb_overlay_gather(load->overlay, load->leaves->id, PMB_LOADED_LEAVES);
	load->ngathered--;

	/* No span takes a stub that lacks its neighbour, so the last one is still there. */
	if (left != NULL)
		pmb_lock_stub(left, LW_EXCLUSIVE);
	pmb_stubs_take(tree, &node, 1);
	pmb_stub_link(left, node, low, next_low);
	pmb_node_take_body(node, body);
	if (left != NULL)
		pmb_unlock_stub(left);

	pmb_leaf_map_note_node(node);

	/* A discard cuts the gathering short. */
	if (!tree->registration.discarded)
		pmb_overlay_refill(load->overlay, node);
	pmb_unlock_stub(node);
	load->last = node;
}

/* Returns false if the tree has been discarded. */
static bool
build_nodes(Load *load)
{
	PmbLeaf *leaves = load->leaves;
	const uint32 *links = read_links(load);
	uint32 id = pmb_first_leaf(load->tree->space.layout);
	uint32 ahead = id;
	int n = 0;

	for (int i = 0; i < LOOKAHEAD; i++)
		ahead = links[ahead];
	for (; id != 0; id = leaves[n++].shape.next)
	{
		if (load->tree->registration.discarded)
			return false;
		if (ahead != 0)
			pmb_prefetch(pmb_overlay_stale_entry(load->overlay, ahead), sizeof(PmbDirEntry));
		ahead = links[ahead];

		read_leaf(load, id, n);
		if (n > 0)
			verify_shape(load, &leaves[n - 1], leaves[n].fence);
		if (n < PMB_LOADED_LEAVES)
			continue;
		add_node(load, n, leaves[n].fence);
		CHECK_FOR_INTERRUPTS();
		memcpy(load->rests, &load->rests[n], offsetof(LeafRest, fence) + leaves[n].fence->size);
		leaves[0] = leaves[n];
		leaves[0].fence = &load->rests->fence.fence;
		n = 0;
	}
	verify_shape(load, &leaves[n - 1], NULL);
	add_node(load, n, NULL);
	return true;
}

/* Set up the tree's log from its blocks, and return the metapage that goes with them. */
static PmbMeta
load_log(PmbHandle *handle, PmbLogSurvey *survey)
{
	PmbTree *tree = handle->tree;
	PmbMeta meta = pmb_checked_meta(handle);

	if (meta.build_id == PMB_NOT_BUILT && handle->storage.rel != NULL)
	{
		pmb_pages_create_empty(&handle->pool, handle->desc);
		meta = pmb_checked_meta(handle);
	}
	tree->space.layout = pmb_meta_layout(&meta);
	pmb_cover_pages(handle, pmb_check_pool_files(handle, &meta));

	for (BlockNumber block = PMB_FIRST_LOG_BLOCK; block < meta.nblocks && !tree->registration.discarded; block++)
	{
		CHECK_FOR_INTERRUPTS();
		pmb_log_survey_block(survey, &handle->storage, meta.build_id, block);
	}
	if (tree->standby)
		meta.nblocks = pmb_backlog_settle(handle, meta.build_id, survey);
	pmb_log_load(&tree->log, &tree->arena, &meta, survey);
	return meta;
}

/* The last steps of a load or a restore, before the tree is marked as loaded. */
void
pmb_load_finish(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;

	tree->is_pmem = handle->pool.segments[0].is_pmem;
	tree->pace.pool_pages = tree->space.npages;
	pmb_log_size_versions(&tree->log, tree->space.npages);
	pmb_upper_rebuild(tree);
}

/*
 * Fill the handle's tree and mark it as loaded, unless it is discarded meanwhile.
 * The caller is in its load gate, and no query can use it.
 */
void
pmb_load(PmbHandle *handle)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pmbtree load", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	PmbTree *tree = handle->tree;
	Load *load = palloc(sizeof(Load));
	PmbLogSurvey survey = {0};
	PmbMeta meta;

	Assert(pmb_gate_is_mine(&tree->load_gate));
	pmb_backlog_begin(tree);
	meta = load_log(handle, &survey);
	load->handle = handle;
	load->tree = tree;
	load->last = NULL;
	load->ngathered = 0;

	/* A discard cuts the survey short, and the log would then seem damaged. */
	load->overlay = tree->registration.discarded ? NULL : pmb_overlay_read(handle, &meta, &survey);
	pmb_region_use_huge_pages((Size) meta.pool_pages * BYTES_PER_LEAF);
	if (load->overlay != NULL && build_nodes(load))
	{
		claim_pending(load);
		PMB_CRASH_POINT("load-after-inserts");
		pmb_load_finish(handle);
		pmb_backlog_end(handle);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
