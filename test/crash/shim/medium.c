/*
 * medium.c
 *	  Replacements for the calls that make data durable: they copy it to the medium.
 *
 * Under PMEM_IS_PMEM_FORCE a pool's lines get there only by a flush and then a
 * drain in the same process, and syncing its file keeps only the size.  A real
 * sync writes dirty lines back too, which would hide a missing flush.  Only the
 * postmaster, which saves the trees at a shutdown, may rely on that.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim.h"

#define LINE_SIZE  64
#define CHUNK_SIZE 65536

/* A cache line as it was when it was flushed. */
typedef struct Line
{
	uintptr_t address;
	char bytes[LINE_SIZE];
} Line;

typedef struct Mapping
{
	uintptr_t start;
	uintptr_t end;
	off_t offset;
	int durable; /* the file on the medium */
} Mapping;

static Line *flushed;
static size_t nflushed;
static size_t capacity;
static pid_t postmaster;

/* The other processes are forked, and so do not come here. */
__attribute__((constructor)) static void
note_postmaster(void)
{
	postmaster = getpid();
}

/* Open and lock the durable copy of a file, and give it the file's size. */
static int
open_durable(const char *path)
{
	char copy[PATH_MAX];
	struct stat status;
	int fd;

	require(stat(path, &status) == 0, "stat a file");

	/* A second link keeps the inode number from being reused. */
	snprintf(copy, sizeof(copy), "%s/medium/%ju.link", rig_directory(), (uintmax_t) status.st_ino);
	require(linkat(AT_FDCWD, path, AT_FDCWD, copy, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST || errno == ENOENT,
			"link a file");

	*strrchr(copy, '.') = '\0';
	fd = open(copy, O_RDWR | O_CREAT, 0600);
	require(fd >= 0, "open a durable copy");
	while (flock(fd, LOCK_EX) != 0)
		require(errno == EINTR, "lock a durable copy");
	require(stat(path, &status) == 0 && ftruncate(fd, status.st_size) == 0, "size a durable copy");
	return fd;
}

static void
copy_changes(const char *path, int durable)
{
	static char now[CHUNK_SIZE];
	static char before[CHUNK_SIZE];
	int fd = open(path, O_RDONLY);
	ssize_t len;

	for (off_t offset = 0; (len = pread(fd, now, sizeof(now), offset)) > 0; offset += len)
	{
		if (pread(durable, before, len, offset) != len || memcmp(now, before, len) != 0)
			require(pwrite(durable, now, len, offset) == len, "write a durable copy");
	}
	require(len == 0, "read a file");
	close(fd);
}

static bool
name_contains(const char *descriptor_path, const char *part)
{
	char path[PATH_MAX] = "";

	require(readlink(descriptor_path, path, sizeof(path) - 1) > 0, "name a file");
	return strstr(strrchr(path, '/'), part) != NULL;
}

/* A sync is a crash point too, and is skipped if that is armed to fail. */
static int
sync_file(int fd, const char *point)
{
	char path[PATH_MAX];
	struct stat status;
	bool pool;
	int durable;

	if (fstat(fd, &status) != 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	/* The socket's lock file may be on another file system. */
	if (!S_ISREG(status.st_mode) || name_contains(path, ".s.PGSQL."))
		return 0;
	pool = name_contains(path, "_fsm.");
	if (pmb_reach_point(pool ? "sync-pool" : point))
		return 0;

	durable = open_durable(path);
	if (!pool || getenv("PMEM_IS_PMEM_FORCE") == NULL || getpid() == postmaster)
		copy_changes(path, durable);
	close(durable);
	return 0;
}

int
fsync(int fd)
{
	return sync_file(fd, "sync-file");
}

int
fdatasync(int fildes)
{
	return sync_file(fildes, "sync-wal");
}

void
pmem_flush(const void *addr, size_t len)
{
	const char *end = (const char *) addr + len;

	if (len == 0 || pmb_reach_point("pmem-flush"))
		return;
	for (const char *line = (const char *) addr - (uintptr_t) addr % LINE_SIZE; line < end; line += LINE_SIZE)
	{
		if (nflushed == capacity)
		{
			capacity = 2 * capacity + 1024;
			flushed = reallocarray(flushed, capacity, sizeof(Line));
			require(flushed != NULL, "allocate memory");
		}
		flushed[nflushed].address = (uintptr_t) line;
		memcpy(flushed[nflushed++].bytes, line, LINE_SIZE);
	}
}

/* Under MAP_SYNC, a file's size is durable before a store to it completes. */
static Mapping
open_mapping(uintptr_t address)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char text[PATH_MAX + 128];
	Mapping mapping = {0};
	char *rest = text;

	require(maps != NULL, "list the mappings");
	while (address >= mapping.end && fgets(text, sizeof(text), maps) != NULL)
	{
		mapping.start = strtoull(text, &rest, 16);
		mapping.end = strtoull(rest + 1, &rest, 16);
	}
	fclose(maps);
	require(address >= mapping.start && address < mapping.end && strchr(rest, '/') != NULL, "find a flushed line");

	mapping.offset = strtoll(rest + strlen(" rw-s "), NULL, 16);
	rest[strcspn(rest, "\n")] = '\0';
	mapping.durable = open_durable(strchr(rest, '/'));
	return mapping;
}

void
pmem_drain(void)
{
	const Line *end = flushed + nflushed;

	if (nflushed == 0)
		return;
	nflushed = 0;
	if (pmb_reach_point("pmem-drain"))
		return;

	for (const Line *line = flushed; line < end;)
	{
		Mapping mapping = open_mapping(line->address);

		for (; line < end && line->address >= mapping.start && line->address < mapping.end; line++)
			require(pwrite(mapping.durable, line->bytes, LINE_SIZE,
						   mapping.offset + (off_t) (line->address - mapping.start)) == LINE_SIZE,
					"write a durable line");
		close(mapping.durable);
	}
}
