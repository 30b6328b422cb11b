/*
 * node_file.c
 *	  Reading, writing and reusing the extents of a tree's node file.
 *
 * The postmaster comes here too, at shutdown, and has no virtual descriptors.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/string.h"
#include "port/pg_bitutils.h"
#include "storage/fd.h"

#include "base/bits.h"
#include "base/crashpoint.h"
#include "cache/node_file.h"
#include "pool/pool.h"

#define MAX_OPEN 16

/* An extent that is appended to grows in large steps, since each copies it and unwritten space costs nothing. */
#define APPEND_GROWTH 8
#define MAX_APPENDED  ((Size) 64 * 1024)

/*
 * A process that keeps reading a file maps its beginning, since a system call takes longer than
 * the rest of a lookup.  All its mappings together need at most 512 kB of page tables.
 */
#define READS_TO_MAP 256
#define MAX_MAPPED	 ((Size) 256 * 1024 * 1024)

typedef struct OpenFile
{
	const PmbNodeFile *file; /* NULL if none */
	uint64 serial;
	int fd;
	uint32 nreads; /* beyond the mapping */
	char *mapping;
	Size mapped;
} OpenFile;

static OpenFile open_files[MAX_OPEN];
static Size all_mapped;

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
unmap_file(OpenFile *open)
{
	if (open->mapped > 0)
		munmap(open->mapping, open->mapped);
	all_mapped -= open->mapped;
	open->mapped = open->nreads = 0;
}

static void
close_file(OpenFile *open)
{
	unmap_file(open);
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

/* Returns NULL, with errno set, if the file cannot be opened. */
static OpenFile *
open_file(PmbNodeFile *file)
{
	static int turn;
	OpenFile *open;
	char path[MAXPGPATH];

	for (open = open_files; open < open_files + MAX_OPEN; open++)
	{
		if (open->file == file && open->serial == file->serial)
			return open;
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
		return NULL;
	ReserveExternalFD();
	(void) posix_fadvise(open->fd, 0, 0, POSIX_FADV_RANDOM);
	file->exists = true;
	open->file = file;
	open->serial = file->serial;
	return open;
}

static int
descriptor_of(PmbNodeFile *file)
{
	const OpenFile *open = open_file(file);

	return open != NULL ? open->fd : -1;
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
checksum(const char *bytes, Size len)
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
	return pmb_crc(pmb_crc(0, sums, sizeof(sums)), bytes, len);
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

static inline Size
capacity_of(const PmbExtent *extent)
{
	return extent->class == 0 ? 0 : (Size) PMB_EXTENT_UNIT << (extent->class - 1);
}

/* Give an empty PmbExtent room for so many bytes. */
static bool
allocate(PmbNodeFile *file, PmbExtent *extent, Size len)
{
	int class = 1 + (int) pg_ceil_log2_64((len + PMB_EXTENT_UNIT - 1) / PMB_EXTENT_UNIT);
	int fd = descriptor_of(file);

	if (fd < 0)
		return false;
	errno = ENOSPC;
	if (class >= PMB_EXTENT_CLASSES || (extent->unit = take_extent(file, fd, class)) == 0)
		return false;
	extent->class = class;
	return true;
}

static bool
write_at(PmbNodeFile *file, const PmbExtent *extent, Size offset, const void *bytes, Size len)
{
	int fd = descriptor_of(file);
	bool written;

	if (fd < 0)
		return false;
	errno = ENOSPC;
	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_WRITE);
	written = !PMB_INJECT_FAULT("evict") && pwrite(fd, bytes, len, offset_of(extent->unit) + (off_t) offset) == (ssize_t) len;
	pgstat_report_wait_end();
	return written;
}

/* Map as much of a file as may be, with room for it to grow. */
static void
map_file(OpenFile *open)
{
	Size size = Min(TYPEALIGN(1024 * 1024, (Size) offset_of(open->file->lists.end) / 4 * 5), MAX_MAPPED - (all_mapped - open->mapped));

	open->nreads = 0;
	if (size <= open->mapped)
		return;
	unmap_file(open);
	open->mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, open->fd, 0);
	if (open->mapping == MAP_FAILED)
		return;
	(void) madvise(open->mapping, size, MADV_RANDOM);
	open->mapped = size;
	all_mapped += size;
}

/* On success errno is EBADMSG, for a caller that finds other bytes than were written. */
static bool
read_all(PmbNodeFile *file, const PmbExtent *extent, void *bytes, Size len)
{
	OpenFile *open = open_file(file);
	off_t offset = offset_of(extent->unit);
	ssize_t got = (ssize_t) len;

	if (open == NULL)
		return false;
	if (offset + len > open->mapped && ++open->nreads == READS_TO_MAP)
		map_file(open);

	/* Only the system call can tell why a read fails. */
	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
	if (offset + len > open->mapped || !pmb_copy_mapped(bytes, open->mapping + offset, len))
		got = pread(open->fd, bytes, len, offset);
	pgstat_report_wait_end();
	if (got >= 0)
		errno = EBADMSG;
	return got == (ssize_t) len;
}

/* Write to an extent, which is exchanged if it is too small.  After a failure it holds nothing. */
bool
pmb_extent_write(PmbNodeFile *file, PmbExtent *extent, const void *bytes, Size len)
{
	if (len > capacity_of(extent))
	{
		pmb_extent_free(file, extent);
		if (!allocate(file, extent, len))
			return false;
	}
	extent->crc = checksum(bytes, len);
	return write_at(file, extent, 0, bytes, len);
}

/* Read what pmb_extent_write wrote.  Other bytes count as EBADMSG. */
bool
pmb_extent_read(PmbNodeFile *file, const PmbExtent *extent, void *bytes, Size len)
{
	return read_all(file, extent, bytes, len) && checksum(bytes, len) == extent->crc;
}

/* Read all that pmb_extent_append wrote. */
bool
pmb_extent_read_appended(PmbNodeFile *file, const PmbExtent *extent, void *bytes, Size len)
{
	return read_all(file, extent, bytes, len) && pmb_crc(0, bytes, len) == extent->crc;
}

/* Move the first bytes of an extent to one with room for so many.  After a failure it is unchanged. */
static bool
enlarge(PmbNodeFile *file, PmbExtent *extent, Size kept, Size len)
{
	static char bytes[MAX_APPENDED];
	PmbExtent larger = {.crc = extent->crc};
	bool moved = (kept == 0 || read_all(file, extent, bytes, kept)) && allocate(file, &larger, len) &&
				 (kept == 0 || write_at(file, &larger, 0, bytes, kept));
	int error = errno;

	pmb_extent_free(file, moved ? extent : &larger);
	if (moved)
		*extent = larger;
	errno = error;
	return moved;
}

/* Write after the first bytes of an extent, which are none or all that it has.  A failure keeps those. */
bool
pmb_extent_append(PmbNodeFile *file, PmbExtent *extent, Size kept, const void *bytes, Size len)
{
	Assert(kept + len <= MAX_APPENDED);
	if (kept + len > capacity_of(extent) && !enlarge(file, extent, kept, Min(Max(kept + len, APPEND_GROWTH * kept), MAX_APPENDED)))
		return false;
	if (!write_at(file, extent, kept, bytes, len))
		return false;
	extent->crc = pmb_crc(kept > 0 ? extent->crc : 0, bytes, len);
	return true;
}
