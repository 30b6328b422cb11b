/*
 * restart.c
 *	  Keeping saved trees across a clean restart, and across nothing else.
 *
 * The postmaster saves the trees when its last child has gone.  It then syncs them
 * and their pools, which hold flushed entries that no retirement has synced, and
 * leaves a note that names the shutdown checkpoint, or where a standby's replay has
 * stopped.  A start that does not find that note, for that point, removes all node files.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"

#include "base/crashpoint.h"
#include "cache/node.h"
#include "cache/saved.h"

#define NOTE_PATH PMB_NODE_DIRECTORY "/clean"

typedef struct Note
{
	uint64 system;
	XLogRecPtr checkpoint;
	XLogRecPtr min_recovery_point; /* of a standby, else invalid */
	int64 time;
	uint32 format;
	uint32 sizes; /* of the structs that the files hold as they are */
} Note;

/* From the note that this start has found. */
static XLogRecPtr standby_saved_at;

/* In shared memory: the end of the last record that has changed an index. */
static XLogRecPtr *last_replayed;

/* Returns false unless the cluster is shut down cleanly. */
static bool
describe_shutdown(Note *note)
{
	bool is_whole;
	ControlFileData *control = get_controlfile(DataDir, &is_whole);
	XLogRecPtr stopped_at = control->state == DB_SHUTDOWNED_IN_RECOVERY ? control->minRecoveryPoint : InvalidXLogRecPtr;
	bool is_clean = is_whole && (control->state == DB_SHUTDOWNED || !XLogRecPtrIsInvalid(stopped_at));

	*note = (Note){control->system_identifier, control->checkPoint, stopped_at, control->time, PMB_NODE_FILE_FORMAT,
				   sizeof(PmbLog) << 16 | sizeof(PmbLeaf)};
	pfree(control);
	return is_clean;
}

/* A failure here has nobody left to report it to the next checkpoint, and needs nobody: all that it loses is in the log. */
static bool
sync_tree(const PmbFileId *id)
{
	char path[MAXPGPATH];
	bool synced;

	pmb_node_file_path(id, PMB_SAVED_SUFFIX, path);
	synced = fsync_fname_ext(path, false, false, LOG) == 0;
	for (uint32 segment = 0; synced; segment++)
	{
		char *pool = pmb_segment_path(id, segment);
		bool exists = access(pool, F_OK) == 0;

		synced = exists ? fsync_fname_ext(pool, false, false, LOG) == 0 : segment > 0;
		pfree(pool);
		if (!exists)
			break;
	}
	return synced;
}

static void
write_note(const Note *note)
{
	int fd = OpenTransientFile(NOTE_PATH, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);

	if (fd < 0 || write(fd, note, sizeof(Note)) != sizeof(Note) || pg_fsync(fd) != 0)
		ereport(LOG,
				(errcode_for_file_access(),
				 errmsg("could not write file \"%s\": %m", NOTE_PATH)));
	if (fd >= 0)
		CloseTransientFile(fd);
	(void) fsync_fname_ext(PMB_NODE_DIRECTORY, true, false, LOG);
}

static void
save_at_shutdown(int code, Datum arg)
{
	PmbTreeRef *refs;
	List *saved;
	ListCell *lc;
	Note note;
	int n;

	if (code != 0 || !describe_shutdown(&note))
		return;

	/* The next start may let queries in at that point, and a tree must not be ahead of it. */
	if (!XLogRecPtrIsInvalid(note.min_recovery_point) && *last_replayed > note.min_recovery_point)
		return;
	n = pmb_registry_list(&refs);
	for (int i = 0; i < n; i++)
		pmb_registry_put_away(refs[i].tree, pmb_tree_save_at_shutdown);

	saved = pmb_node_files_saved();
	PMB_CRASH_POINT("save-before-sync");
	foreach(lc, saved)
	{
		if (!sync_tree(lfirst(lc)))
			pmb_node_file_remove_saved(lfirst(lc));
	}

	/* The note must not be durable before the names are. */
	if (saved != NIL && fsync_fname_ext(PMB_NODE_DIRECTORY, true, false, LOG) == 0)
		write_note(&note);
}

static bool
has_note_for(const Note *expected)
{
	int fd = OpenTransientFile(NOTE_PATH, O_RDONLY | PG_BINARY);
	Note found;
	bool matches;

	if (fd < 0)
		return false;
	matches = read(fd, &found, sizeof(found)) == sizeof(found) && memcmp(&found, expected, sizeof(Note)) == 0;
	CloseTransientFile(fd);
	return matches;
}

/*
 * Runs in the postmaster, at startup and again after a crash.  Starting changes the control file, which voids the note.
 * Returns whether there are saved trees.
 */
bool
pmb_restart_init(void)
{
	Note note;
	bool has_saved = describe_shutdown(&note) && has_note_for(&note);

	last_replayed = pmb_alloc_forever(sizeof(XLogRecPtr));
	standby_saved_at = InvalidXLogRecPtr;
	if (has_saved)
	{
		standby_saved_at = note.min_recovery_point;
		pmb_registry_note_saved();
	}
	else if (access(PMB_NODE_DIRECTORY, F_OK) == 0 && !rmtree(PMB_NODE_DIRECTORY, false))
		ereport(FATAL,
				(errcode_for_file_access(),
				 errmsg("could not empty directory \"%s\"", PMB_NODE_DIRECTORY)));
	on_shmem_exit(save_at_shutdown, 0);
	return has_saved;
}

/* How far this server had replayed when it saved its trees, if it stopped as a standby.  Otherwise invalid. */
XLogRecPtr
pmb_standby_saved_at(void)
{
	return standby_saved_at;
}

/* For redo, before each record that changes an index. */
void
pmb_restart_note_replayed(XLogRecPtr end)
{
	*last_replayed = end;
}
