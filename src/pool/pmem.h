/*
 * pmem.h
 *	  All that is asked of libpmem, and what a build without it does instead.
 */
#ifndef PMB_POOL_PMEM_H
#define PMB_POOL_PMEM_H

#include <sys/types.h>

/* Returns MAP_FAILED, with errno set, if the file cannot be mapped. */
extern void *pmb_map_file(const char *path, dev_t device, Size size, int *is_pmem);

/* Bytes of a mapping that is_pmem are durable after a flush and then a drain. */
extern void pmb_pmem_flush(const void *start, Size len);
extern void pmb_pmem_drain(void);

#endif /* PMB_POOL_PMEM_H */
