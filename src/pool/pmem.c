/*
 * pmem.c
 *	  All that is asked of libpmem, and what a build without it does instead.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#ifndef PMB_NO_LIBPMEM
#include <libpmem.h>
#endif

#include "storage/fd.h"

#include "pool/pmem.h"

static void *
map_plainly(const char *path, Size size)
{
	int fd = OpenTransientFile(path, O_RDWR | PG_BINARY);
	void *base;
	int error;

	if (fd < 0)
		return MAP_FAILED;
	base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	error = errno;
	CloseTransientFile(fd);
	errno = error;
	return base;
}

#ifndef PMB_NO_LIBPMEM

/*
 * libpmem maps a file at its present size, and mapping it anew at each growth
 * would mean faulting in every page again.  So libpmem's mapping, MAP_SYNC and
 * all, is duplicated at the size that the segment can reach.
 */
static void *
map_with_libpmem(const char *path, Size size, int *is_pmem)
{
	size_t len;
	void *whole = pmem_map_file(path, 0, 0, 0, &len, is_pmem);
	void *base;
	int error;

	if (whole == NULL)
		return MAP_FAILED;
	base = mremap(whole, 0, size, MREMAP_MAYMOVE);
	error = errno;
	pmem_unmap(whole, len);
	errno = error;
	return base;
}

/*
 * A new connection may map thousands of partitions, and libpmem takes a dozen
 * system calls for each.  It is not asked again about the device that it last
 * found to be an ordinary one.
 */
void *
pmb_map_file(const char *path, dev_t device, Size size, int *is_pmem)
{
	static dev_t ordinary_device; /* 0 names none */
	void *base;

	if (device == ordinary_device)
		return map_plainly(path, size);
	base = map_with_libpmem(path, size, is_pmem);
	if (base != MAP_FAILED && !*is_pmem)
		ordinary_device = device;
	return base;
}

void
pmb_pmem_flush(const void *start, Size len)
{
	pmem_flush(start, len);
}

void
pmb_pmem_drain(void)
{
	pmem_drain();
}

#else /* PMB_NO_LIBPMEM */

/*
 * Every file counts as one on a disk, and is durable once it has been synced.  That
 * holds under DAX too: a mapping without MAP_SYNC has the kernel note each page
 * that is stored to, and flush its cache lines in the sync.
 */
void *
pmb_map_file(const char *path, dev_t device, Size size, int *is_pmem)
{
	*is_pmem = 0;
	return map_plainly(path, size);
}

void
pmb_pmem_flush(const void *start, Size len)
{
	elog(ERROR, "pmbtree was built without libpmem");
}

void
pmb_pmem_drain(void)
{
}

#endif /* PMB_NO_LIBPMEM */
