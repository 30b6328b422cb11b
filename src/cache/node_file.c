/*
 * node_file.c
 *	  Reading, writing and reusing the extents of a tree's node file.
 *
 * The postmaster comes here too, at shutdown, and has no virtual descriptors.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/string.h"
#include "port/pg_bitutils.h"
#include "storage/fd.h"

#include "base/bits.h"
#include "base/crashpoint.h"
#include "cache/node_file.h"

#define MAX_OPEN 16

typedef struct OpenFile
{
	const PmbNodeFile *file; /* NULL if none */
	uint64 serial;
	int fd;
} OpenFile;

static OpenFile open_files[MAX_OPEN];

/* The path needs MAXPGPATH bytes. */
void
pmb_node_file_path(const PmbFileId *id, const char *suffix, char *path)
{
	snprintf(path, MAXPGPATH, PMB_NODE_DIRECTORY "/%u_%u_%u_%d%s", pmb_locator_db(id->locator),
			 pmb_locator_spc(id->locator), pmb_locator_number(id->locator), id->backend + 1, suffix);
}

void
pmb_node_file_init(PmbNodeFile *file)
{
	LWLockInitialize(&file->lock, pmb_tranche(PMB_LOCK_NODE_FILE));
}

/* Remove a file that nobody uses any more, and begin one for an index.  Its first write creates it. */
void
pmb_node_file_reset(PmbNodeFile *file, const PmbFileId *id)
{
	char path[MAXPGPATH];

	if (file->exists)
	{
		/* Truncating frees the space even while idle processes have it open. */
		pmb_node_file_path(&file->id, "", path);
		if ((truncate(path, 0) != 0 || unlink(path) != 0) && errno != ENOENT)
			ereport(LOG,
					(errcode_for_file_access(),
					 errmsg("could not remove file \"%s\": %m", path)));
	}
	file->id = *id;
	file->serial++;
	file->exists = false;
	file->lists = (PmbExtentLists){.end = 1};
}

/* The ids of the indexes whose trees are saved, as a list of palloc'd PmbFileIds. */
List *
pmb_node_files_saved(void)
{
	DIR *directory = AllocateDir(PMB_NODE_DIRECTORY);
	const struct dirent *entry;
	List *ids = NIL;

	if (directory == NULL && errno == ENOENT)
		return NIL;
	while ((entry = ReadDirExtended(directory, PMB_NODE_DIRECTORY, LOG)) != NULL)
	{
		PmbFileId id = {.backend = INVALID_PROC_NUMBER};

		if (pg_str_endswith(entry->d_name, PMB_SAVED_SUFFIX) &&
			sscanf(entry->d_name, "%u_%u_%u", &pmb_locator_db(id.locator), &pmb_locator_spc(id.locator), /* NOLINT(cert-err34-c) */
				   &pmb_locator_number(id.locator)) == 3)
			ids = lappend(ids, memcpy(palloc(sizeof(id)), &id, sizeof(id)));
	}
	FreeDir(directory);
	return ids;
}

/* This may run in an abort.  A file that stays is of another build than any that follows, and so does no harm. */
void
pmb_node_file_remove_saved(const PmbFileId *id)
{
	char path[MAXPGPATH];

	pmb_node_file_path(id, PMB_SAVED_SUFFIX, path);
	if (unlink(path) != 0 && errno != ENOENT)
		ereport(LOG,
				(errcode_for_file_access(),
				 errmsg("could not remove file \"%s\": %m", path)));
}

/* Remove the saved trees of a database, or of all. */
void
pmb_node_files_remove_saved(Oid database)
{
	List *ids = pmb_node_files_saved();
	ListCell *lc;

	foreach(lc, ids)
	{
		const PmbFileId *id = lfirst(lc);

		if (!OidIsValid(database) || pmb_locator_db(id->locator) == database)
			pmb_node_file_remove_saved(id);
	}
	list_free_deep(ids);
}

static void
close_file(OpenFile *open)
{
	close(open->fd);
	ReleaseExternalFD();
	open->file = NULL;
}

/* Close this process's descriptors of files that are gone. */
void
pmb_node_file_close_stale(void)
{
	for (OpenFile *open = open_files; open < open_files + MAX_OPEN; open++)
	{
		if (open->file != NULL && open->file->serial != open->serial)
			close_file(open);
	}
}

/* Returns -1, with errno set, if the file cannot be opened. */
static int
descriptor_of(PmbNodeFile *file)
{
	static int turn;
	OpenFile *open;
	char path[MAXPGPATH];

	for (open = open_files; open < open_files + MAX_OPEN; open++)
	{
		if (open->file == file && open->serial == file->serial)
			return open->fd;
	}
	turn = (turn + 1) % MAX_OPEN;
	open = &open_files[turn];
	if (open->file != NULL)
		close_file(open);

	if (!file->exists)
		(void) MakePGDirectory(PMB_NODE_DIRECTORY);
	pmb_node_file_path(&file->id, "", path);
	open->fd = BasicOpenFile(path, O_RDWR | O_CLOEXEC | O_NOATIME | PG_BINARY | (file->exists ? 0 : O_CREAT));
	if (open->fd < 0)
		return -1;
	ReserveExternalFD();
	(void) posix_fadvise(open->fd, 0, 0, POSIX_FADV_RANDOM);
	file->exists = true;
	open->file = file;
	open->serial = file->serial;
	return open->fd;
}

static inline off_t
offset_of(uint32 unit)
{
	return (off_t) unit * PMB_EXTENT_UNIT;
}

/* Write unit 0, and give the file the name of a saved one, so that it outlasts its tree. */
bool
pmb_node_file_keep(PmbNodeFile *file, const void *header, Size len)
{
	int fd = descriptor_of(file);
	char from[MAXPGPATH];
	char to[MAXPGPATH];

	Assert(len <= PMB_EXTENT_UNIT);
	if (fd < 0)
		return false;
	pmb_node_file_path(&file->id, "", from);
	pmb_node_file_path(&file->id, PMB_SAVED_SUFFIX, to);
	errno = ENOSPC;
	if (pwrite(fd, header, len, 0) != (ssize_t) len || rename(from, to) != 0)
		return false;
	file->exists = false;
	return true;
}

/* A CRC takes as long as the read itself, since each word waits for the last.  Four sums do not. */
static uint32
checksum(uint32 seed, const char *bytes, Size len)
{
	uint64 sums[4] = {0};

	for (; len >= sizeof(sums); len -= sizeof(sums), bytes += sizeof(sums))
	{
		for (int i = 0; i < lengthof(sums); i++)
		{
			uint64 word;

			memcpy(&word, bytes + i * sizeof(word), sizeof(word));
			sums[i] = (sums[i] ^ sums[i] >> 29 ^ word) * UINT64CONST(0x9e3779b97f4a7c15);
		}
	}
	return pmb_crc(pmb_crc(seed, sums, sizeof(sums)), bytes, len);
}

/* Returns the length of the parts. */
static Size
measure(const struct iovec *parts, int nparts, uint32 *crc)
{
	Size len = 0;

	*crc = 0;
	for (const struct iovec *part = parts; part < parts + nparts; part++)
	{
		*crc = checksum(*crc, part->iov_base, part->iov_len);
		len += part->iov_len;
	}
	return len;
}

/* A free list that cannot be read is given up.  Returns 0 if the file can grow no more. */
static uint32
take_extent(PmbNodeFile *file, int fd, int class)
{
	PmbExtentLists *lists = &file->lists;
	uint32 units = (uint32) 1 << (class - 1);
	uint32 link[2];
	uint32 unit;

	LWLockAcquire(&file->lock, LW_EXCLUSIVE);
	unit = lists->free[class];
	if (unit != 0)
		lists->free[class] = pread(fd, link, sizeof(link), offset_of(unit)) == sizeof(link) && link[1] == ~link[0] ? link[0] : 0;
	else if (lists->end <= PG_UINT32_MAX - units)
	{
		unit = lists->end;
		lists->end += units;
	}
	LWLockRelease(&file->lock);
	return unit;
}

/* Give up an extent, if there is one.  Should that fail, its space stays unused. */
void
pmb_extent_free(PmbNodeFile *file, PmbExtent *extent)
{
	int fd = extent->class != 0 ? descriptor_of(file) : -1;

	if (fd >= 0)
	{
		uint32 *first = &file->lists.free[extent->class];
		uint32 link[2];

		LWLockAcquire(&file->lock, LW_EXCLUSIVE);
		link[0] = *first;
		link[1] = ~*first;
		if (pwrite(fd, link, sizeof(link), offset_of(extent->unit)) == sizeof(link))
			*first = extent->unit;
		LWLockRelease(&file->lock);
	}
	*extent = (PmbExtent){0};
}

/* Write to an extent, which is exchanged if it is too small.  After a failure it holds nothing. */
bool
pmb_extent_write(PmbNodeFile *file, PmbExtent *extent, const struct iovec *parts, int nparts)
{
	uint32 crc;
	Size len = measure(parts, nparts, &crc);
	int class = 1 + (int) pg_ceil_log2_64((len + PMB_EXTENT_UNIT - 1) / PMB_EXTENT_UNIT);
	int fd;
	bool written;

	if (class > extent->class)
		pmb_extent_free(file, extent);
	fd = descriptor_of(file);
	if (fd < 0)
		return false;
	errno = ENOSPC;
	if (extent->class == 0)
	{
		if (class >= PMB_EXTENT_CLASSES || (extent->unit = take_extent(file, fd, class)) == 0)
			return false;
		extent->class = class;
	}
	extent->crc = crc;

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_WRITE);
	written = !PMB_INJECT_FAULT("evict") && pwritev(fd, parts, nparts, offset_of(extent->unit)) == (ssize_t) len;
	pgstat_report_wait_end();
	return written;
}

/* Read what was written, into parts of the same lengths.  Other bytes count as EBADMSG. */
bool
pmb_extent_read(PmbNodeFile *file, const PmbExtent *extent, const struct iovec *parts, int nparts)
{
	int fd = descriptor_of(file);
	ssize_t got;
	uint32 crc;

	if (fd < 0)
		return false;
	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
	if (nparts == 1)
		got = pread(fd, parts->iov_base, parts->iov_len, offset_of(extent->unit));
	else
		got = preadv(fd, parts, nparts, offset_of(extent->unit));
	pgstat_report_wait_end();
	if (got < 0)
		return false;
	errno = EBADMSG;
	return (Size) got == measure(parts, nparts, &crc) && crc == extent->crc;
}
