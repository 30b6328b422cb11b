/*
 * segment.c
 *	  Creating, sizing and syncing the files of a pool.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogutils.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/sync.h"
#include "utils/wait_event.h"

#include "base/crashpoint.h"
#include "pool/pool.h"

#define FILL_STEP ((off_t) 1024 * 1024)

/*
 * A temporary pool follows the main fork, whose log never fills a file.  That saves making
 * a third one.  Any other must not, since tools take that fork's changed blocks from the WAL.
 */
static inline ForkNumber
fork_of(const PmbFileId *id)
{
	return id->backend != INVALID_PROC_NUMBER && (Size) RELSEG_SIZE * BLCKSZ >= PMB_SEGMENT_SIZE ? MAIN_FORKNUM : FSM_FORKNUM;
}

/* Segment 0 is the file with the suffix ".1". */
char *
pmb_segment_path(const PmbFileId *id, uint32 segment)
{
	char *fork = pmb_relation_path(id->locator, id->backend, fork_of(id));
	char *path = psprintf("%s.%u", fork, segment + 1);

	pfree(fork);
	return path;
}

/* Returns -1 if there is no such file. */
static off_t
segment_size(const PmbFileId *id, uint32 segment)
{
	char *path = pmb_segment_path(id, segment);
	struct stat status;

	if (stat(path, &status) != 0)
	{
		if (errno != ENOENT)
			ereport(ERROR,
					(errcode_for_file_access(),
					 errmsg("could not stat file \"%s\": %m", path)));
		status.st_size = -1;
	}
	pfree(path);
	return status.st_size;
}

bool
pmb_pool_exists(const PmbFileId *id)
{
	return segment_size(id, 0) >= 0;
}

/* The pages that the files hold without a gap. */
uint32
pmb_pool_file_pages(const PmbStorage *storage)
{
	uint32 npages = 0;
	off_t size;

	do
	{
		size = segment_size(&storage->id, npages / PMB_SEGMENT_PAGES);
		npages += Min(Max(size, 0), PMB_SEGMENT_SIZE) / PMB_PAGE_SIZE;
	} while (size >= (off_t) PMB_SEGMENT_SIZE && npages < PMB_MAX_PAGES);
	return npages - npages % (npages < PMB_GROUP_PAGES ? PMB_BLOCK_PAGES : PMB_GROWTH_PAGES);
}

/* Likewise, where fewer than npages means damage. */
uint32
pmb_pool_require(const PmbStorage *storage, uint32 npages)
{
	uint32 found = pmb_pool_file_pages(storage);

	if (found < npages)
		pmb_corrupt(storage, "Its pool should have %u pages, but has %u.", npages, found);
	return found;
}

/* Core finds the segments only behind a first file that is not empty. */
static void
create_fork(const PmbStorage *storage)
{
	static const PGIOAlignedBlock zeros;
	SMgrRelation smgr;

	if (fork_of(&storage->id) == MAIN_FORKNUM)
		return;
	smgr = smgropen(storage->id.locator, storage->id.backend);
	if (!pmb_smgr_exists(smgr, FSM_FORKNUM))
		smgrcreate(smgr, FSM_FORKNUM, InRecovery);
	if (smgrnblocks(smgr, FSM_FORKNUM) == 0)
		smgrextend(smgr, FSM_FORKNUM, 0, (char *) zeros.data, false);
}

/*
 * A store into a hole on a full disk is a SIGBUS, so space is allocated
 * beforehand.  posix_fallocate will not do: where the file system cannot, it
 * writes to the file, which would race with stores to the mapping.
 */
static bool
allocate(int fd, off_t from, off_t to)
{
	int result;

	do
		result = fallocate(fd, 0, from, to - from);
	while (result != 0 && errno == EINTR);
	if (result == 0 || errno != EOPNOTSUPP)
		return result == 0;
	return lseek(fd, 0, SEEK_END) >= to || ftruncate(fd, to) == 0;
}

/*
 * XFS wants as much space free as a call covers, even if all of it is allocated.
 * So only a file that has holes is asked, in small steps.  Reading needs none of
 * this, and so goes on without.
 */
static void
fill_holes(int fd, const struct stat *status, off_t from, off_t to)
{
	if (status->st_blocks * S_BLKSIZE >= status->st_size)
		return;
	while (from < to && allocate(fd, from, Min(from + FILL_STEP, to)))
		from += FILL_STEP;
}

/* Only ever true under test. */
static inline bool
pretend_disk_full(void)
{
	if (!PMB_INJECT_FAULT("extend"))
		return false;
	errno = ENOSPC;
	return true;
}

static int
open_segment(const char *path, int flags)
{
	int fd = OpenTransientFile(path, O_RDWR | PG_BINARY | flags);

	if (fd < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open file \"%s\": %m", path)));
	return fd;
}

/* A standby's loader has no lock on the index, and must not bring back files that redo has just removed. */
static inline bool
may_create_files(const PmbStorage *storage)
{
	return storage->rel != NULL || InRecovery || !RecoveryInProgress();
}

static void
extend_segment(const PmbStorage *storage, uint32 segment, off_t from, off_t to)
{
	char *path = pmb_segment_path(&storage->id, segment);
	int fd = open_segment(path, may_create_files(storage) ? O_CREAT : 0);
	struct stat status;
	bool allocated;
	int error;

	if (fstat(fd, &status) != 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not stat file \"%s\": %m", path)));

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_EXTEND);
	fill_holes(fd, &status, from, Min(to, status.st_size));
	allocated = !pretend_disk_full() && (to <= status.st_size || allocate(fd, Max(from, status.st_size), to));
	error = errno;
	pgstat_report_wait_end();

	/* Give back a part, which would hold the last free space and be no whole block.  But redo may have extended the file beside a load. */
	if (!allocated && to > status.st_size && (InRecovery || !RecoveryInProgress()) && ftruncate(fd, status.st_size) != 0)
		elog(LOG, "could not truncate file \"%s\": %m", path);
	CloseTransientFile(fd);

	errno = error;
	if (!allocated)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not extend file \"%s\": %m", path),
				 errhint("Check free disk space.")));
	pfree(path);
}

/* See to it that these pages exist and have their space.  Changes no data. */
void
pmb_pool_extend(const PmbStorage *storage, uint32 from_page, uint32 to_page)
{
	if (to_page > PMB_MAX_PAGES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("cannot extend index \"%s\" beyond %u pages",
						pmb_storage_name(storage), PMB_MAX_PAGES)));
	if (from_page == 0 && may_create_files(storage))
		create_fork(storage);

	while (from_page < to_page)
	{
		uint32 segment = from_page / PMB_SEGMENT_PAGES;
		uint32 first = segment * PMB_SEGMENT_PAGES;
		uint32 end = Min(to_page, first + PMB_SEGMENT_PAGES);

		extend_segment(storage, segment, (off_t) (from_page - first) * PMB_PAGE_SIZE,
					   (off_t) (end - first) * PMB_PAGE_SIZE);
		from_page = end;
	}
}

/* The bytes that are free on a pool's file system.  Where that cannot be told, all. */
uint64
pmb_pool_disk_room(const PmbStorage *storage)
{
	char *path = pmb_segment_path(&storage->id, 0);
	struct statvfs status;
	bool known = statvfs(path, &status) == 0 && status.f_blocks > 0;

	pfree(path);
	return known ? (uint64) status.f_bavail * status.f_frsize : PG_UINT64_MAX;
}

/* Empty every segment.  The files stay, since a sync of one may be pending. */
void
pmb_pool_truncate(const PmbStorage *storage)
{
	for (uint32 segment = 0; segment_size(&storage->id, segment) >= 0; segment++)
	{
		char *path = pmb_segment_path(&storage->id, segment);

		CloseTransientFile(open_segment(path, O_TRUNC));
		pfree(path);
	}
}

/*
 * Write the first pages of a pool, whose files need not exist.  For a small pool
 * this is cheaper than allocating and mapping it, and so is its removal.
 */
void
pmb_pool_put_first_pages(const PmbStorage *storage, const char *pages, uint32 npages)
{
	const ssize_t len = (ssize_t) npages * PMB_PAGE_SIZE;
	char *path = pmb_segment_path(&storage->id, 0);
	int fd;

	create_fork(storage);
	fd = open_segment(path, O_CREAT);
	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_EXTEND);
	errno = ENOSPC; /* a short write sets none */
	if (pretend_disk_full() || pwrite(fd, pages, len, 0) != len)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not extend file \"%s\": %m", path),
				 errhint("Check free disk space.")));
	pgstat_report_wait_end();
	CloseTransientFile(fd);
	pfree(path);
}

static void
sync_now(const PmbStorage *storage, uint32 segment)
{
	char *path = pmb_segment_path(&storage->id, segment);
	int fd = open_segment(path, 0);

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_SYNC);
	if (pg_fsync(fd) != 0)
		ereport(data_sync_elevel(ERROR),
				(errcode_for_file_access(),
				 errmsg("could not fsync file \"%s\": %m", path)));
	pgstat_report_wait_end();
	CloseTransientFile(fd);
	pfree(path);
}

/*
 * Incremental backup tools skip a file whose size and time are unchanged, and a
 * store to a mapped page that is writable already changes neither.
 */
static void
mark_modified(const PmbStorage *storage, uint32 segment)
{
	char *path = pmb_segment_path(&storage->id, segment);

	if (utimensat(AT_FDCWD, path, NULL, 0) != 0)
	{
		if (errno == ENOENT)
			pmb_corrupt(storage, "File \"%s\" is missing.", path);
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not set the time of file \"%s\": %m", path)));
	}
	pfree(path);
}

/* Make what was written to a segment durable by the end of the next checkpoint. */
void
pmb_segment_request_sync(const PmbStorage *storage, uint32 segment)
{
	FileTag tag;

	Assert(storage->persistence != RELPERSISTENCE_TEMP);
	memset(&tag, 0, sizeof(tag));
	tag.handler = SYNC_HANDLER_MD;
	tag.forknum = FSM_FORKNUM;
	tag.segno = segment + 1;
	pmb_file_tag_locator(tag) = storage->id.locator;
	if (PMB_INJECT_FAULT("sync-request") || !RegisterSyncRequest(&tag, SYNC_REQUEST, false))
		sync_now(storage, segment);
}

/* Likewise, and see to it that the next backup takes it. */
void
pmb_segment_sync(const PmbStorage *storage, uint32 segment)
{
	if (storage->persistence == RELPERSISTENCE_TEMP)
		return;
	mark_modified(storage, segment);
	pmb_segment_request_sync(storage, segment);
}
