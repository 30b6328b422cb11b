/*
 * overlay.c
 *	  What a load takes from the live log.
 *
 * Header changes are laid over the directory.  Entries are gathered by leaf, so
 * that each node can take all of its own as it is made, and be evicted after that.
 * Usually that takes one pass.  A log that is too large for memory is read again
 * for each portion of the leaves.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/crashpoint.h"
#include "cache/apply.h"
#include "cache/buffer.h"
#include "cache/overlay.h"

/* More pages than the records of one block can take, and than errors can waste. */
#define PAGES_PER_LOG_BLOCK (BLCKSZ / 32)
#define GROWTH_SLACK		(64 * 1024 * 1024 / PMB_PAGE_SIZE)

#define CHUNK_SIZE ((Size) 64 * 1024)

/* Gathered entries may take half of pmbtree.max_memory, in private memory, or else this share of the log. */
#define MAX_PORTIONS 8

typedef struct LiveInsert
{
	struct LiveInsert *older;
	uint16 number;
	uint16 offset;
	uint16 checksum;
	uint8 len;
	uint8 fingerprint;
	bool packed;
	char item[FLEXIBLE_ARRAY_MEMBER];
} LiveInsert;

/* What the live log does to one leaf id. */
typedef struct LeafState
{
	PmbDirEntry *logged; /* its entry, if a record other than an insert changes it */
	LiveInsert *newest;	 /* of the entries that are not in the pool */
	uint32 page;		 /* that those are for */
	uint32 bytes;		 /* that they take as cells, or until their portion, as LiveInserts */
	PmbLeafFill fill;	 /* after the last insert since it was replaced, else zeros */
	uint8 ninserts;
	uint8 portion; /* in which its entries are gathered, counting from 1, if there are several */
} LeafState;

/* The states of a group's ids exist only if the log names one. */
struct PmbOverlay
{
	PmbHandle *handle;
	PmbTree *tree;
	uint64 page_limit; /* more than the pool can have grown to */
	uint64 oldest;	   /* live version */
	uint32 ngroups;
	LeafState **groups;
	List *replacements;
	const PmbLogSurvey *survey;
	Size portion_bytes; /* 0 if there is only one */
	uint8 portion;
	MemoryContext inserts;
	char *chunk;
	Size chunk_room;
};

/* Live records may name pages that a crash or a backup left out.  And a copy of the files may have holes. */
void
pmb_cover_pages(PmbHandle *handle, uint32 npages)
{
	PmbSpace *space = &handle->tree->space;

	if (npages <= space->npages)
		return;
	pmb_space_reserve(space, &handle->tree->arena, npages);
	pmb_pool_extend(&handle->storage, space->npages, npages);
	pmb_space_extend(space, npages);
}

static inline LeafState *
find_state(const PmbOverlay *overlay, uint32 id)
{
	uint32 group = id / PMB_GROUP_PAGES;

	return group < overlay->ngroups && overlay->groups[group] != NULL ? &overlay->groups[group][id % PMB_GROUP_PAGES] : NULL;
}

static inline LeafState *
state_of(PmbOverlay *overlay, uint32 id)
{
	uint32 group = id / PMB_GROUP_PAGES;

	if (unlikely(group >= overlay->ngroups))
	{
		uint32 ngroups = group + group / 2 + 1;
		LeafState **groups = palloc0(ngroups * sizeof(LeafState *));

		for (uint32 i = 0; i < overlay->ngroups; i++)
			groups[i] = overlay->groups[i];
		overlay->groups = groups;
		overlay->ngroups = ngroups;
	}
	if (unlikely(overlay->groups[group] == NULL))
		overlay->groups[group] = palloc0(PMB_GROUP_PAGES * sizeof(LeafState));
	return &overlay->groups[group][id % PMB_GROUP_PAGES];
}

static inline PmbRecord
as_record(const LiveInsert *insert, uint32 id, uint32 page)
{
	return (PmbRecord){.type = PMB_RECORD_INSERT,
					   .id = id,
					   .page = page,
					   .checksum = insert->checksum,
					   .slot = {insert->item, insert->len, insert->number, insert->offset, insert->fingerprint, insert->packed}};
}

static void
forget_inserts(LeafState *state)
{
	state->newest = NULL;
	state->bytes = 0;
	state->ninserts = 0;
}

/* Write a leaf's gathered entries to the pool, because they cannot all be cells. */
static void
write_out(PmbOverlay *overlay, LeafState *state)
{
	for (const LiveInsert *insert = state->newest; insert != NULL; insert = insert->older)
	{
		PmbRecord record = as_record(insert, 0, state->page);

		pmb_record_write_data(&overlay->handle->pool, &record);
	}
	forget_inserts(state);
}

static inline Size
size_of(const PmbSlot *slot)
{
	return MAXALIGN(offsetof(LiveInsert, item) + slot->len);
}

static inline void
gather(PmbOverlay *overlay, LeafState *state, const PmbRecord *record)
{
	const PmbSlot *slot = &record->slot;
	Size size = size_of(slot);
	LiveInsert *insert;

	if (state->page != record->page || state->ninserts == PG_UINT8_MAX || slot->len > PMB_MAX_BUFFERED)
		write_out(overlay, state);
	state->page = record->page;
	if (slot->len > PMB_MAX_BUFFERED)
	{
		pmb_record_write_data(&overlay->handle->pool, record);
		return;
	}

	if (overlay->chunk_room < size)
		overlay->chunk = MemoryContextAlloc(overlay->inserts, overlay->chunk_room = CHUNK_SIZE);
	insert = (LiveInsert *) (overlay->chunk + (overlay->chunk_room -= size));
	insert->older = state->newest;
	insert->number = slot->number;
	insert->offset = slot->offset;
	insert->checksum = record->checksum;
	insert->len = slot->len;
	insert->fingerprint = slot->fingerprint;
	insert->packed = slot->packed;
	memcpy(insert->item, slot->item, slot->len);
	state->newest = insert;
	state->bytes += pmb_cell_size(slot->len);
	state->ninserts++;
}

static inline void
take_insert(PmbOverlay *overlay, const PmbRecord *record)
{
	LeafState *state = state_of(overlay, record->id);

	state->fill = pmb_fill_after(record);
	if (likely(overlay->portion_bytes == 0))
		gather(overlay, state, record);
	else
		state->bytes += size_of(&record->slot);
}

static void
overlay_part(void *arg, uint32 id, Size offset, const void *part, Size len)
{
	PmbOverlay *overlay = arg;
	LeafState *state = state_of(overlay, id);

	if (state->logged == NULL)
	{
		state->logged = palloc(sizeof(PmbDirEntry));
		if (len < sizeof(PmbDirEntry))
			*state->logged = *pmb_published_entry(&overlay->handle->pool, overlay->tree->space.layout, id);
	}
	if (offset == offsetof(PmbDirEntry, fill))
		state->fill = (PmbLeafFill){0};
	memcpy((char *) state->logged + offset, part, len);
}

static void
take_replacement(PmbOverlay *overlay, const PmbRecord *record)
{
	PmbReplacement change;

	pmb_record_replacement(record, &change);
	for (int i = 0; i < change.nold; i++)
		forget_inserts(state_of(overlay, change.old[i].id));

	/* The new leaves are not needed again. */
	overlay->replacements = lappend(overlay->replacements,
									memcpy(palloc(offsetof(PmbReplacement, old) + change.nold * sizeof(PmbOldLeaf)), &change,
										   offsetof(PmbReplacement, old) + change.nold * sizeof(PmbOldLeaf)));
}

static void
take_record(void *arg, const PmbRecord *record, uint64 version)
{
	PmbOverlay *overlay = arg;
	PmbSpace *space = &overlay->tree->space;
	uint32 extent = pmb_record_extent(space->layout, record);

	/* Whoever has discarded the tree is waiting to change the files. */
	if (unlikely(overlay->tree->registration.discarded))
		return;
	if (unlikely(extent > space->npages))
	{
		if (extent > overlay->page_limit)
			pmb_corrupt(&overlay->handle->storage, "The log names a page far beyond the end of the pool.");
		pmb_cover_pages(overlay->handle, extent);
	}

	if (likely(record->type == PMB_RECORD_INSERT))
		take_insert(overlay, record);
	else if (pmb_is_image(record))
	{
		pmb_record_write_data(&overlay->handle->pool, record);
		PMB_CRASH_POINT("pmem-load-after-image");
	}
	else
	{
		pmb_record_headers(record, overlay_part, overlay);
		if (record->type == PMB_RECORD_REPLACE)
			take_replacement(overlay, record);
	}
}

/* Read the live log of a tree whose log and space are set up.  If the tree is discarded meanwhile, the result is of no use. */
PmbOverlay *
pmb_overlay_read(PmbHandle *handle, const PmbMeta *meta, const PmbLogSurvey *survey)
{
	PmbOverlay *overlay = palloc0(sizeof(PmbOverlay));
	PmbTree *tree = handle->tree;
	Size log_bytes = (Size) tree->log.nlive * BLCKSZ;
	Size most = Max((Size) pmb_max_memory_kb * 1024 / 2, log_bytes / MAX_PORTIONS);

	overlay->handle = handle;
	overlay->tree = tree;
	overlay->page_limit = 2 * (uint64) tree->space.npages + (uint64) meta->nblocks * PAGES_PER_LOG_BLOCK + GROWTH_SLACK;
	overlay->oldest = meta->retired + 1;
	overlay->survey = survey;
	overlay->portion_bytes = log_bytes > most ? most : 0;
	overlay->inserts = AllocSetContextCreate(CurrentMemoryContext, "pmbtree live entries", ALLOCSET_DEFAULT_SIZES);
	pmb_log_for_each(&tree->log, &handle->storage, survey, PG_UINT64_MAX, take_record, overlay);
	return overlay;
}

/* A leaf's directory entry after the live log, but perhaps with an older fill.  Its checksums are unchecked. */
const PmbDirEntry *
pmb_overlay_stale_entry(PmbOverlay *overlay, uint32 id)
{
	const LeafState *state = find_state(overlay, id);

	if (state != NULL && state->logged != NULL)
		return state->logged;
	return pmb_published_entry(&overlay->handle->pool, overlay->tree->space.layout, id);
}

/* A leaf's directory entry after the live log.  Its checksums are unchecked. */
PmbDirEntry
pmb_overlay_entry(PmbOverlay *overlay, uint32 id)
{
	const LeafState *state = find_state(overlay, id);
	PmbDirEntry entry = *pmb_overlay_stale_entry(overlay, id);

	if (state != NULL && state->fill.count > 0)
		entry.fill = pmb_fill_part(id, &state->fill);
	return entry;
}

static void
take_into_portion(void *arg, const PmbRecord *record, uint64 version)
{
	PmbOverlay *overlay = arg;
	PmbReplacement change;

	if (unlikely(overlay->tree->registration.discarded))
		return;
	if (likely(record->type == PMB_RECORD_INSERT))
	{
		LeafState *state = state_of(overlay, record->id);

		if (state->portion == overlay->portion)
			gather(overlay, state, record);
	}
	else if (record->type == PMB_RECORD_REPLACE)
	{
		pmb_record_replacement(record, &change);
		for (int i = 0; i < change.nold; i++)
		{
			if (state_of(overlay, change.old[i].id)->portion == overlay->portion)
				forget_inserts(state_of(overlay, change.old[i].id));
		}
	}
}

/*
 * Gather the entries of a portion of the leaves, from the first of a node on.  Returns how many
 * nodes it covers, of which all but the tree's last have the same number of leaves.
 */
uint32
pmb_overlay_gather(PmbOverlay *overlay, uint32 id, int node_leaves)
{
	PmbTree *tree = overlay->tree;
	uint32 nleaves = 0;
	Size bytes = 0;

	if (overlay->portion_bytes == 0)
		return PG_UINT32_MAX;
	overlay->portion++;
	MemoryContextReset(overlay->inserts);
	overlay->chunk_room = 0;

	/* The links are not checked yet, and may form a ring. */
	for (; pmb_is_leaf_number(tree->space.layout, id, tree->space.npages) && nleaves < tree->space.npages; nleaves++)
	{
		LeafState *state = find_state(overlay, id);

		if (bytes >= overlay->portion_bytes && nleaves % node_leaves == 0)
			break;
		if (state != NULL)
		{
			bytes += state->bytes;
			state->portion = overlay->portion;
			forget_inserts(state);
		}
		id = pmb_overlay_stale_entry(overlay, id)->shape.shape.next;
	}
	pmb_log_for_each(&tree->log, &overlay->handle->storage, overlay->survey, PG_UINT64_MAX, take_into_portion, overlay);
	return (nleaves + node_leaves - 1) / node_leaves;
}

/* A cell has no place of its own: it follows from the leaf's fill and the newer cells. */
static bool
insert_fits(const PmbLeaf *leaf, const PmbRecord *record)
{
	const PmbSlot *slot = &record->slot;

	if (leaf->shape.page != record->page || leaf->shape.width != (slot->packed ? slot->len : 0) || slot->number < leaf->shape.nsorted)
		return false;
	return leaf->nbuffered == 0 ||
		   (slot->number == leaf->fill.count && (slot->packed || slot->offset + slot->len == leaf->fill.low));
}

static void
put_back(PmbOverlay *overlay, PmbPlace place, const LeafState *state)
{
	const LiveInsert *inserts[PG_UINT8_MAX];
	uint32 id = pmb_leaf_at(place)->id;
	int n = 0;

	for (const LiveInsert *insert = state->newest; insert != NULL; insert = insert->older)
		inserts[n++] = insert;
	while (n > 0)
	{
		PmbRecord record = as_record(inserts[--n], id, state->page);

		if (!insert_fits(pmb_leaf_at(place), &record))
			pmb_corrupt(&overlay->handle->storage, "The log does not fit leaf %u.", id);
		pmb_apply_logged(overlay->handle, place, &record, overlay->oldest);
	}
}

/* Put a new node's live entries back in its surrogate buffer, which is far quicker than writing them to their leaves. */
void
pmb_overlay_refill(PmbOverlay *overlay, PmbNode *node)
{
	const LeafState *states[PMB_NODE_LEAVES];
	int nleaves = node->nleaves;
	Size bytes = 0;

	for (int i = 0; i < nleaves; i++)
	{
		states[i] = find_state(overlay, node->leaves[i].id);
		if (states[i] == NULL)
			continue;
		bytes += states[i]->bytes;
		__builtin_prefetch(states[i]->newest);
	}
	if (bytes == 0)
		return;
	pmb_buffer_reserve(node, bytes);
	for (int i = 0; i < nleaves; i++)
	{
		if (states[i] != NULL)
			put_back(overlay, (PmbPlace){node, i}, states[i]);
	}
}

/* The live REPLACE records, as PmbReplacements that end after their old leaves. */
List *
pmb_overlay_replacements(const PmbOverlay *overlay)
{
	return overlay->replacements;
}
