/*
 * fault.c
 *	  What becomes of an access to a pool that the kernel has refused.
 *
 * A store to part of a page reads the page first.  If the device cannot, the
 * version that has the store could never be retired, and one bad block would stop
 * the whole index.  So a writer that has no way around the page insists: the page
 * is zeroed, which needs no read, and its leaf is damaged from then on.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"

#include "pool/pool.h"

#define READ_TRIES 3

static inline off_t
offset_of(uint32 page)
{
	return (off_t) (page % PMB_SEGMENT_PAGES) * PMB_PAGE_SIZE;
}

/* Returns what pread does for a page, at its best of a few tries. */
static ssize_t
try_to_read(const char *path, uint32 page)
{
	char bytes[PMB_PAGE_SIZE];
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	ssize_t got = -1;
	int error;

	if (fd < 0)
		return errno == ENOENT ? 0 : -1;

	/* Read-ahead could put its neighbours in one folio with it, and so make them fail too. */
	(void) posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	for (int i = 0; i < READ_TRIES && got < 0; i++)
		got = pread(fd, bytes, sizeof(bytes), offset_of(page));
	error = errno;
	CloseTransientFile(fd);
	errno = error;
	return got;
}

bool
pmb_pool_is_readable(PmbPool *pool, uint32 page)
{
	char *path = pmb_segment_path(&pool->storage->id, page / PMB_SEGMENT_PAGES);
	bool failed = try_to_read(path, page) < 0 && errno == EIO;

	pfree(path);
	return !failed;
}

/* Replace a whole page without reading it.  The next pmb_pool_sync covers it. */
void
pmb_pool_overwrite(PmbPool *pool, uint32 page, const char *bytes)
{
	char *path = pmb_segment_path(&pool->storage->id, page / PMB_SEGMENT_PAGES);
	int fd = OpenTransientFile(path, O_WRONLY | PG_BINARY);

	Assert(page / PMB_SEGMENT_PAGES < pool->nsegments);
	if (fd >= 0)
		errno = ENOSPC;
	if (fd < 0 || pwrite(fd, bytes, PMB_PAGE_SIZE, offset_of(page)) != PMB_PAGE_SIZE)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not write to file \"%s\": %m", path)));
	CloseTransientFile(fd);
	pool->segments[page / PMB_SEGMENT_PAGES].unsynced = true;
	pfree(path);
}

/* Zero a page that cannot be read, so that stores to it succeed. */
void
pmb_pool_give_up(PmbPool *pool, uint32 page)
{
	static const char zeros[PMB_PAGE_SIZE];

	pool->given_up++;
	pmb_pool_overwrite(pool, page, zeros);
	ereport(WARNING,
			(errcode(ERRCODE_IO_ERROR),
			 errmsg("could not read page %u of index \"%s\"; zeroing out page", page, pmb_storage_name(pool->storage)),
			 errdetail("Whatever needs the contents of that page will fail."),
			 errhint("Please REINDEX it.")));
}

/* For the handler of SIGBUS.  It returns only if the access should be tried again. */
void
pmb_pool_fault(PmbPool *pool, uint32 page)
{
	char *path = pmb_segment_path(&pool->storage->id, page / PMB_SEGMENT_PAGES);
	ssize_t got = try_to_read(path, page);
	int error = errno;
	bool insists = pool->insists;

	/* An error ends the stores that were insisted on. */
	pool->insists = false;
	pool->unreadable_page = got < 0 && error == EIO ? (int64) page : -1;
	if (insists && pool->unreadable_page >= 0 && pool->given_up < PMB_MAX_GIVEN_UP)
	{
		pool->unreadable_page = -1;
		pmb_pool_give_up(pool, page);
		pool->insists = true;
		pfree(path);
		return;
	}

	if (got >= 0 && got < PMB_PAGE_SIZE)
		pmb_corrupt(pool->storage, "File \"%s\" ends before byte %zu.", path, (Size) (offset_of(page) + got));
	errno = error;
	if (got < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not read page %u of index \"%s\" in file \"%s\": %m", page, pmb_storage_name(pool->storage), path),
				 errhint("If the device cannot be mended, REINDEX the index.")));
	ereport(ERROR,
			(errcode(ERRCODE_IO_ERROR),
			 errmsg("could not access byte %zu of mapped file \"%s\"", (Size) offset_of(page), path),
			 errhint("Check free disk space: a copy-on-write file system needs some for every write.")));
}

/*
 * Call an action, and return false if it has met a page that cannot be read, which
 * is then the pool's unreadable_page.  The caller may hold LWLocks, but the action
 * must hold nothing of its own while it touches the pool.
 */
bool
pmb_pool_attempt(PmbPool *pool, void (*action)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoff = InterruptHoldoffCount;

	pool->unreadable_page = -1;
	PG_TRY();
	{
		action(arg);
	}
	PG_CATCH();
	{
		if (pool->unreadable_page < 0)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
	}
	PG_END_TRY();
	return pool->unreadable_page < 0;
}
