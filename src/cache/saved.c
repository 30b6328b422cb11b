/*
 * saved.c
 *	  Putting a whole tree into its node file, and taking it up again.
 *
 * A saved tree is one span, with the state of its log and its free space.  It is
 * exact, since an index changes only through its tree, each load first claims the saved
 * file, and redo takes up or removes them all (see redo/resume.c).  Restoring it
 * reads neither the directory nor the log.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "libpq/pqformat.h"
#include "storage/fd.h"

#include "cache/evict.h"
#include "cache/leaf_map.h"
#include "cache/load.h"
#include "cache/saved.h"
#include "cache/upper.h"

/* So many mostly hinted leaves make a small tree worth the two syncs of saving it. */
#define DEAD_STRETCH_LEAVES 4

/* Tells a pool from one that redo has since put in its place, or changed. */
typedef struct PoolStamp
{
	uint64 inode;
	int64 seconds;
	int64 nanoseconds;
} PoolStamp;

/* In unit 0 of the file. */
typedef struct Saved
{
	uint32 crc; /* of the rest */
	uint32 nblocks;
	uint64 build_id;
	uint64 retired;
	uint64 stamps;
	uint64 age;
	uint64 last_merge;
	PmbKeyFacts keys;
	char persistence;
	bool keeps_cells;
	bool standby;
	PoolStamp pool; /* only for a standby's */
	PmbStoredStub root;
	PmbExtent rest; /* the log, the space, and a standby's leaf map */
	uint32 rest_len;
	PmbExtentLists lists;
} Saved;

StaticAssertDecl(sizeof(Saved) <= PMB_EXTENT_UNIT, "a saved tree's header fits unit 0");

static uint32
crc_of(const Saved *saved)
{
	return pmb_crc(PMB_NODE_FILE_FORMAT, &saved->nblocks, sizeof(Saved) - offsetof(Saved, nblocks));
}

/* Returns false, with errno set, if there is no pool. */
static bool
stamp_pool(const PmbFileId *id, PoolStamp *stamp)
{
	char *path = pmb_segment_path(id, 0);
	struct stat status;

	if (stat(path, &status) != 0)
		return false;
	pfree(path);
	*stamp = (PoolStamp){status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
	return true;
}

static bool
has_same_pool(const PmbFileId *id, const Saved *saved)
{
	PoolStamp stamp;

	return stamp_pool(id, &stamp) && memcmp(&stamp, &saved->pool, sizeof(stamp)) == 0;
}

typedef bool (*StubAction)(PmbNode *node, int arg);

/* Returns false as soon as the action does. */
static bool
for_each_stub(PmbTree *tree, StubAction action, int arg)
{
	PmbNode *node = tree->chain.first;

	pmb_lock_stub(node, LW_EXCLUSIVE);
	while (node != NULL)
	{
		bool succeeded = action(node, arg);
		PmbNode *next = succeeded ? node->stub.next : NULL;

		if (next != NULL)
			pmb_lock_stub(next, LW_EXCLUSIVE);
		pmb_unlock_stub(node);
		if (!succeeded)
			return false;
		node = next;
	}
	return true;
}

static bool
evict_as_warm(PmbNode *node, int unused)
{
	int flags = PMB_STUB_WARM | (pmb_node_temperature(node) > 0 ? PMB_STUB_IN_USE : 0);

	if (!pmb_node_evict_cells(node))
		return false;
	if (node->leaves == NULL)
		return true;
	if (!pmb_node_evict(node))
		return false;
	node->stub.flags = flags;
	return true;
}

/* A negative level stands for any, balanced or not. */
static bool
join_at_level(PmbNode *node, int level)
{
	return (level >= 0 && node->stub.level != level) || pmb_span_make(node, level >= 0) || errno == 0;
}

/* Make the chain one evicted stub. */
static bool
shrink_to_root(PmbTree *tree)
{
	pg_atomic_uint32 *nstubs = &tree->chain.nstubs;
	bool succeeded = for_each_stub(tree, evict_as_warm, 0);

	for (int level = 0; succeeded && level < 32 && pg_atomic_read_u32(nstubs) > PMB_SPAN_STUBS; level++)
		succeeded = for_each_stub(tree, join_at_level, level);
	while (succeeded && pg_atomic_read_u32(nstubs) > 1)
		succeeded = for_each_stub(tree, join_at_level, -1);
	return succeeded;
}

static bool
write_saved(PmbTree *tree)
{
	Saved saved;
	StringInfoData rest;
	bool written;

	memset(&saved, 0, sizeof(saved));
	saved.standby = tree->standby;
	if (saved.standby && !stamp_pool(&tree->registration.id, &saved.pool))
		return false;
	saved.nblocks = tree->log.nblocks;
	saved.build_id = tree->log.build_id;
	saved.retired = tree->log.retired;
	saved.stamps = pmb_last_stamp(tree);
	saved.age = pg_atomic_read_u64(&tree->chain.age);
	saved.last_merge = tree->chain.last_merge;
	saved.keys = tree->keys;
	saved.keeps_cells = tree->keeps_cells;
	saved.persistence = tree->registration.persistence;
	pmb_lock_stub(tree->chain.first, LW_SHARED);
	saved.root = pmb_stub_store(tree->chain.first);
	pmb_unlock_stub(tree->chain.first);

	initStringInfo(&rest);
	pmb_log_save(&tree->log, &rest);
	pmb_space_save(&tree->space, &rest);
	if (saved.standby)
		pmb_leaf_map_save(tree, &rest);
	saved.rest_len = rest.len;
	written = pmb_extent_write(&tree->file, &saved.rest, rest.data, rest.len);
	saved.lists = tree->file.lists;
	saved.crc = crc_of(&saved);
	written = written && pmb_node_file_keep(&tree->file, &saved, sizeof(saved));
	pfree(rest.data);
	return written;
}

/* Would forgetting a tree's hints send a scan, such as that for a queue's first row, to thousands of dead rows? */
static bool
has_dead_stretch(PmbTree *tree)
{
	int nleaves = 0;

	for (PmbNode *node = tree->chain.first, *next; node != NULL; node = next)
	{
		pmb_lock_stub(node, LW_SHARED);
		for (int i = 0; node->leaves != NULL && i < node->nleaves; i++)
			nleaves += 2 * pmb_count_slots(pmb_hinted_slots(&node->leaves[i])) > node->leaves[i].fill.count;
		next = node->stub.next;
		pmb_unlock_stub(node);
	}
	return nleaves >= DEAD_STRETCH_LEAVES;
}

/* A PmbSaver for when redo has stopped.  The tree is of no further use, and if this fails, the next use of its index loads it. */
void
pmb_tree_save_at_shutdown(PmbTree *tree)
{
	if (tree->registration.persistence == RELPERSISTENCE_TEMP || (tree->space.npages < PMB_LARGE_POOL && !has_dead_stretch(tree)))
		return;
	pmb_registry_note_saved();
	if (!shrink_to_root(tree) || !write_saved(tree))
		ereport(LOG,
				(errcode_for_file_access(),
				 errmsg("could not save the nodes of pmbtree index \"%s\": %m",
						pmb_storage_name(&(PmbStorage){.id = tree->registration.id}))));
}

/* A PmbSaver for any time.  Redo would leave a standby's saved tree behind. */
void
pmb_tree_save(PmbTree *tree)
{
	if (!tree->standby)
		pmb_tree_save_at_shutdown(tree);
}

static bool
read_header(const char *path, Saved *saved)
{
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	bool is_whole;

	if (fd < 0)
		return false;
	(void) posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	is_whole = pread(fd, saved, sizeof(Saved), 0) == sizeof(Saved) && saved->crc == crc_of(saved);
	CloseTransientFile(fd);
	return is_whole;
}

/* For redo: is an index's pool as it was when this standby saved its tree?  If not, it has no saved file any more. */
bool
pmb_saved_has_pool(const PmbFileId *id)
{
	char path[MAXPGPATH];
	Saved saved;

	pmb_node_file_path(id, PMB_SAVED_SUFFIX, path);
	if (read_header(path, &saved) && saved.standby && has_same_pool(id, &saved))
		return true;
	pmb_node_file_remove_saved(id);
	return false;
}

/* Take a saved file back as the tree's own.  From then on the index can change, so the old name must be gone. */
static bool
claim_file(PmbTree *tree, Saved *saved)
{
	char from[MAXPGPATH];
	char to[MAXPGPATH];

	pmb_node_file_path(&tree->file.id, PMB_SAVED_SUFFIX, from);
	pmb_node_file_path(&tree->file.id, "", to);
	if (rename(from, to) != 0)
	{
		if (errno == ENOENT)
			return false;
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not rename file \"%s\" to \"%s\": %m", from, to)));
	}
	tree->file.exists = true;
	return read_header(to, saved);
}

static void
restore_root(PmbTree *tree, const Saved *saved)
{
	PmbFenceBuffer lowest;
	PmbFence *low;
	PmbNode *root;

	pg_atomic_write_u64(&tree->chain.stamps, saved->stamps);
	pg_atomic_write_u64(&tree->chain.age, saved->age);
	tree->chain.last_merge = saved->last_merge;

	pmb_fence_lowest(&lowest.fence);
	low = pmb_stub_fence(tree, &lowest.fence);
	pmb_stubs_take(tree, &root, 1);
	pmb_stub_link(NULL, root, low, NULL);
	pmb_stub_restore(root, &saved->root);
	pmb_unlock_stub(root);
}

static bool
restore_rest(PmbTree *tree, Saved *saved, const PmbMeta *meta)
{
	StringInfoData rest = {.data = palloc(saved->rest_len), .len = (int) saved->rest_len};
	bool is_whole = pmb_extent_read(&tree->file, &saved->rest, rest.data, rest.len);

	if (is_whole)
	{
		pmb_log_restore(&tree->log, &tree->arena, meta, &rest);
		tree->space.layout = pmb_meta_layout(meta);
		pmb_space_restore(&tree->space, &tree->arena, &rest);
		restore_root(tree, saved);
		if (saved->standby)
			pmb_leaf_map_restore(tree, &rest);
		pmb_extent_free(&tree->file, &saved->rest);
	}
	pfree(rest.data);
	return is_whole;
}

static bool
restore(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	Saved saved;
	PmbMeta meta;

	pmb_tree_reset(tree);
	if (!claim_file(tree, &saved) || (saved.standby ? !has_same_pool(&tree->file.id, &saved) : RecoveryInProgress()))
		return false;

	/* The loader can only have guessed this. */
	if (handle->storage.rel == NULL)
		handle->storage.persistence = saved.persistence;
	meta = pmb_checked_meta(handle);

	/* A standby's tree knows only the log blocks that have had records. */
	if (meta.build_id != saved.build_id || meta.retired != saved.retired ||
		(!saved.standby && meta.nblocks != saved.nblocks))
		return false;
	tree->file.lists = saved.lists;
	tree->file.lists.epoch++;
	if (!restore_rest(tree, &saved, &meta))
		return false;

	pmb_pool_require(&handle->storage, tree->space.npages);

	/* The tree is all that can write a lost directory page anew. */
	pmb_pool_map(&handle->pool, 1);
	if (pmb_pool_is_readable(&handle->pool, 0))
		pmb_label_verify(&handle->pool, tree->space.layout, 0, meta.build_id);
	tree->standby = saved.standby;
	tree->keys = saved.keys;
	tree->keeps_cells = saved.keeps_cells;
	tree->registration.persistence = saved.persistence;
	pmb_load_finish(handle);
	pmb_registry_mark_loaded(tree);
	return true;
}

/* Fill the handle's tree from its saved file, and mark it as loaded.  Returns false if there is no good one. */
bool
pmb_tree_restore(PmbHandle *handle)
{
	PmbTree *tree = handle->tree;
	bool restored;

	Assert(pmb_gate_is_mine(&tree->load_gate));
	if (handle->storage.persistence == RELPERSISTENCE_TEMP)
		return false;

	/* Redo must find either the saved file or the tree. */
	pmb_gate_enter(&tree->redo_gate, PMB_WAIT_LOAD);
	restored = restore(handle);
	pmb_gate_leave(&tree->redo_gate);
	return restored;
}
