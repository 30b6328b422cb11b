/*
 * shim.h
 *	  The library that the power-loss tests preload into a server.
 *
 * POWER_RIG names a directory with the file "control", through which a test
 * arms the crash points, and the directory "medium".  That holds, under each
 * file's inode number, the bytes of the file which a power cut cannot take.
 */
#ifndef SHIM_H
#define SHIM_H

#include <stdbool.h>
#include <stddef.h>

/* medium.c, in place of libpmem's */
extern void pmem_flush(const void *addr, size_t len);
extern void pmem_drain(void);

/* points.c */
extern const char *rig_directory(void);
extern void require(bool condition, const char *what);
extern bool pmb_reach_point(const char *name);

#endif /* SHIM_H */
