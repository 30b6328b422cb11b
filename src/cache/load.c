/*
 * load.c
 *	  Making a tree from the pool and the live log.
 *
 * A load reads the directory and the log, and compares no keys.  The first
 * pass over the log brings the headers up to date, in private memory.  The
 * nodes are built from those.  The second pass is in refill.c.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/crashpoint.h"
#include "cache/access.h"
#include "cache/apply.h"
#include "cache/leaf_map.h"
#include "cache/load.h"
#include "cache/upper.h"
#include "log/pages.h"

/* More pages than the records of one block can take, and than errors can waste. */
#define PAGES_PER_LOG_BLOCK (BLCKSZ / 32)
#define GROWTH_SLACK		(64 * 1024 * 1024 / PMB_PAGE_SIZE)

/* How many leaves ahead the directory is prefetched. */
#define LOOKAHEAD 8

/* What the load knows of one leaf id.  Each live insert touches one, so it is small. */
typedef struct LeafState
{
	PmbDirEntry *logged; /* its entry, if a live record other than an insert changes it */
	PmbLeafFill fill;	 /* after the last live insert since, else zeros */
} LeafState;

typedef struct Load
{
	PmbHandle *handle;
	PmbTree *tree;
	uint64 page_limit; /* more than the pool can have grown to */
	uint32 capacity;
	LeafState *leaves;
	PmbPlace *places; /* by id too */
	List *replacements;
} Load;

/* Read the metapage, and check that the keys are in the format that it names. */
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
	if (meta.signature != handle->desc->signature)
		pmb_corrupt(storage, "Its keys are not in the format that its definition calls for.");
	return meta;
}

/*
 * Live records may name pages that a crash or a backup left out.  And a copy of
 * the files may have holes, so even what exists is allocated.
 */
static void
cover_pages(Load *load, uint32 npages)
{
	PmbSpace *space = &load->tree->space;

	pmb_space_reserve(space, &load->tree->arena, npages);
	pmb_pool_extend(&load->handle->storage, space->npages, npages);
	pmb_space_extend(space, npages);

	if (npages > load->capacity)
	{
		uint32 capacity = npages + npages / 8;
		LeafState *leaves = palloc_extended(capacity * sizeof(LeafState), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

		if (load->leaves != NULL)
		{
			memcpy(leaves, load->leaves, load->capacity * sizeof(LeafState));
			pfree(load->leaves);
		}
		load->leaves = leaves;
		load->capacity = capacity;
	}
}

/* Check that the pool is whole and is this build's.  Returns its size. */
uint32
pmb_check_pool_files(PmbHandle *handle, const PmbMeta *meta)
{
	uint32 npages = pmb_pool_require(&handle->storage, meta->pool_pages);

	pmb_labels_verify(&handle->pool, pmb_meta_layout(meta), meta->build_id, meta->pool_pages);
	return npages;
}

static void
overlay_part(void *arg, uint32 id, Size offset, const void *part, Size len)
{
	Load *load = arg;
	LeafState *state = &load->leaves[id];

	if (state->logged == NULL)
	{
		state->logged = palloc(sizeof(PmbDirEntry));
		if (len < sizeof(PmbDirEntry))
			*state->logged = *pmb_published_entry(&load->handle->pool, load->tree->space.layout, id);
	}
	if (offset == offsetof(PmbDirEntry, fill))
		state->fill = (PmbLeafFill){0};
	memcpy((char *) state->logged + offset, part, len);
}

static void
take_headers(void *arg, const PmbRecord *record, uint64 version)
{
	Load *load = arg;

	if (unlikely(pmb_record_extent(load->tree->space.layout, record) > load->tree->space.npages))
	{
		if (pmb_record_extent(load->tree->space.layout, record) > load->page_limit)
			pmb_corrupt(&load->handle->storage, "The log names a page far beyond the end of the pool.");
		cover_pages(load, pmb_record_extent(load->tree->space.layout, record));
	}
	if (likely(record->type == PMB_RECORD_INSERT))
	{
		load->leaves[record->id].fill = pmb_fill_after(record);
		return;
	}
	pmb_record_headers(record, overlay_part, load);

	if (pmb_is_image(record))
	{
		pmb_record_write_data(&load->handle->pool, record);
		PMB_CRASH_POINT("load-after-image");
	}
	else if (record->type == PMB_RECORD_REPLACE)
	{
		PmbReplacement *change = palloc(sizeof(PmbReplacement));

		pmb_record_replacement(record, change);
		load->replacements = lappend(load->replacements, change);
	}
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

	foreach(lc, load->replacements)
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

/* A leaf's directory entry after the live log.  Its fill may be stale, and its checksums are unchecked. */
static inline const PmbDirEntry *
current_entry(Load *load, uint32 id)
{
	const PmbDirEntry *logged = load->leaves[id].logged;

	return logged != NULL ? logged : pmb_published_entry(&load->handle->pool, load->tree->space.layout, id);
}

static void
read_leaf(Load *load, uint32 id, PmbLeaf *leaf)
{
	static const uint8 none[PMB_BITMAP_BYTES];
	PmbHandle *handle = load->handle;
	PmbDirEntry entry = *current_entry(load, id);
	const PmbLeafShape *shape = &entry.shape.shape;

	if (load->leaves[id].fill.count > 0)
		entry.fill = pmb_fill_part(id, &load->leaves[id].fill);
	if (!pmb_dir_entry_is_sound(load->tree->space.layout, id, &entry, load->tree->space.npages))
		pmb_corrupt(&handle->storage, "The directory entry of leaf %u is damaged.", id);
	claim_id(load, id);
	claim_pages(load, shape->page, shape->fence_page);

	*leaf = (PmbLeaf){.fence = pmb_load_fence(handle, id, &entry.shape),
					  .id = id,
					  .shape = *shape,
					  .fill = entry.fill.fill,
					  .flags = memcmp(entry.dead.bits, none, sizeof(none)) != 0 ? PMB_LEAF_HAS_DEAD : 0};
	memcpy(leaf->dead, entry.dead.bits, sizeof(leaf->dead));
}

/* Searches and inserts take for granted that a leaf agrees with its fences and the keys. */
static void
verify_shape(PmbHandle *handle, const PmbLeaf *leaf, const PmbFence *high)
{
	const PmbKeyDesc *desc = handle->desc;
	const PmbLeafShape *shape = &leaf->shape;
	const PmbFence *low = leaf->fence;

	if (low->natts > desc->nkeys || (leaf->id == pmb_first_leaf(handle->tree->space.layout)) != (low->natts == 0) ||
		(low->natts == 0 && low->size != PMB_FENCE_HEADER) ||
		(high != NULL && memcmp(low->data, high->data, Min(low->ordered_len, high->ordered_len)) > 0) ||
		shape->prefix != pmb_leaf_prefix(low, high) ||
		(shape->width > 0 && (desc->fixed_len == 0 || shape->prefix + shape->width != desc->fixed_len + PMB_TID_SIZE)))
		pmb_corrupt(&handle->storage, "The directory entry of leaf %u does not fit its fences or its keys.", leaf->id);
}

/*
 * The sibling links lead through the directory at random.  A dense copy of them,
 * read in the order of the pages, says what to prefetch.  Id 0 leads to itself.
 */
static uint32 *
read_links(Load *load)
{
	uint32 npages = load->tree->space.npages;
	uint32 *links = palloc_extended(npages * sizeof(uint32), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (uint32 id = pmb_first_leaf(load->tree->space.layout); id < npages; id++)
	{
		uint32 next = pmb_is_leaf_number(load->tree->space.layout, id, npages) ? current_entry(load, id)->shape.shape.next : 0;

		links[id] = pmb_is_leaf_number(load->tree->space.layout, next, npages) ? next : 0;
	}
	return links;
}

static void
finish_node(PmbTree *tree, PmbNode *node, PmbFence *high)
{
	node->high = high;
	node->stub.thinned_at = tree->log.loaded_lsn;
	pmb_node_refresh(tree, node);
	pmb_leaf_map_note_node(tree, node);
	pmb_unlock(node);
}

static void
build_nodes(Load *load)
{
	PmbTree *tree = load->tree;
	const uint32 *links = read_links(load);
	uint32 ahead = pmb_first_leaf(load->tree->space.layout);
	PmbNode *node = tree->chain.first = pmb_node_new(tree, true);

	pmb_leaf_map_reserve(tree, tree->space.npages);
	load->places = palloc_extended(tree->space.npages * sizeof(PmbPlace), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (int i = 0; i < LOOKAHEAD; i++)
		ahead = links[ahead];

	for (uint32 id = pmb_first_leaf(load->tree->space.layout); id != 0;)
	{
		PmbLeaf leaf;

		if (ahead != 0)
			pmb_prefetch(current_entry(load, ahead), sizeof(PmbDirEntry));
		ahead = links[ahead];
		read_leaf(load, id, &leaf);
		if (node->nleaves > 0)
			verify_shape(load->handle, &node->leaves[node->nleaves - 1], leaf.fence);
		if (node->nleaves == PMB_LOADED_LEAVES)
		{
			PmbNode *full = node;

			finish_node(tree, full, leaf.fence);
			CHECK_FOR_INTERRUPTS();
			node = full->stub.next = pmb_node_new(tree, true);
			node->stub.prev = full;
		}
		load->places[id] = (PmbPlace){node, node->nleaves};
		node->leaves[node->nleaves++] = leaf;
		id = leaf.shape.next;
	}
	verify_shape(load->handle, &node->leaves[node->nleaves - 1], NULL);
	finish_node(tree, node, NULL);
}

/* Fill the handle's tree.  The caller is in its load gate, and no other process can use it. */
void
pmb_load(PmbHandle *handle)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pmbtree load", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Load load = {.handle = handle, .tree = handle->tree};
	PmbMeta meta = pmb_checked_meta(handle);

	Assert(pmb_gate_is_mine(&load.tree->load_gate));
	if (meta.build_id == PMB_NOT_BUILT)
	{
		pmb_pages_create_empty(&handle->pool, handle->desc);
		meta = pmb_checked_meta(handle);
	}

	/* An earlier load may have failed. */
	pmb_tree_reset(load.tree);
	load.tree->space.layout = pmb_meta_layout(&meta);
	load.tree->standby = RecoveryInProgress();
	cover_pages(&load, pmb_check_pool_files(handle, &meta));
	load.page_limit = 2 * (uint64) load.tree->space.npages + (uint64) meta.nblocks * PAGES_PER_LOG_BLOCK + GROWTH_SLACK;
	load.tree->is_pmem = handle->pool.segments[0].is_pmem;
	pmb_log_load(&load.tree->log, &load.tree->arena, &handle->storage, &meta);

	pmb_log_for_each(&load.tree->log, &handle->storage, PG_UINT64_MAX, take_headers, &load);
	pmb_region_use_huge_pages((Size) meta.pool_pages / PMB_LOADED_LEAVES * PMB_NODE_SIZE);
	build_nodes(&load);
	claim_pending(&load);
	pmb_refill_buffers(handle, load.places);
	PMB_CRASH_POINT("load-after-inserts");

	load.tree->preread.pool_pages = load.tree->space.npages;
	pmb_log_size_versions(&load.tree->log, load.tree->space.npages);
	pmb_upper_rebuild(load.tree);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
