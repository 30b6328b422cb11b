/*
 * explicit.c
 *	  Reading and writing a pool on a disk through system calls.
 *
 * The mapping wins where a page takes store after store.  Elsewhere a store to it
 * costs a fault, reads the page even to replace all of it, and dirties the whole
 * of a folio, which another program's read-ahead may have made a thousand times as large.
 */
#include "postgres.h"

#include <fcntl.h>

#include "pgstat.h"
#include "utils/wait_event.h"

#include "pool/account.h"

static File
file_of(PmbPool *pool, uint32 page)
{
	PmbSegment *segment;
	char *path;

	pmb_pool_address(pool, page);
	segment = &pool->segments[page / PMB_SEGMENT_PAGES];
	if (likely(segment->file > 0))
		return segment->file;

	path = pmb_segment_path(&pool->storage->id, page / PMB_SEGMENT_PAGES);
	segment->file = PathNameOpenFile(path, O_RDWR | PG_BINARY);
	if (segment->file < 0)
		pool->insists = false;
	if (segment->file < 0 && errno == ENOENT)
		pmb_corrupt(pool->storage, "File \"%s\" is missing.", path);
	if (segment->file < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open file \"%s\": %m", path)));
	(void) posix_fadvise(FileGetRawDesc(segment->file), 0, 0, POSIX_FADV_RANDOM);
	pfree(path);
	return segment->file;
}

static inline off_t
offset_of(uint32 page)
{
	return (off_t) (page % PMB_SEGMENT_PAGES) * PMB_PAGE_SIZE;
}

/* Read a whole page.  Returns false if the device fails or the file is too short. */
bool
pmb_pool_read(PmbPool *pool, uint32 page, char *bytes)
{
	return FileRead(file_of(pool, page), bytes, PMB_PAGE_SIZE, offset_of(page), WAIT_EVENT_DATA_FILE_READ) == PMB_PAGE_SIZE;
}

/* Read a whole page.  A failure is treated as a fault of the mapping is. */
void
pmb_pool_get(PmbPool *pool, uint32 page, char *bytes)
{
	while (!pmb_pool_read(pool, page, bytes))
		pmb_pool_fault(pool, page);
}

static void
count_write(PmbPool *pool, instr_time start)
{
	instr_time elapsed;

	PMB_COUNT_PAGE(pool, written);
	if (INSTR_TIME_IS_ZERO(start))
		return;
	elapsed = pmb_time_since(start);
	pgstat_count_buffer_write_time(INSTR_TIME_GET_MICROSEC(elapsed));
	INSTR_TIME_ADD(*pmb_io_time(pmb_pool_is_local(pool), write), elapsed);
}

/* Write part or all of a page, which must be within the files.  Only for a part does the kernel read it first. */
void
pmb_pool_put(PmbPool *pool, uint32 page, Size offset, const void *data, Size len)
{
	File file = file_of(pool, page);
	instr_time start = pmb_io_start();

	while (FileWrite(file, (char *) data, len, offset_of(page) + offset, WAIT_EVENT_DATA_FILE_WRITE) != (ssize_t) len)
	{
		if (errno == EIO && len < PMB_PAGE_SIZE)
		{
			pmb_pool_fault(pool, page);
			continue;
		}
		pool->insists = false;
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not write to file \"%s\": %m", FilePathName(file))));
	}
	count_write(pool, start);
}
