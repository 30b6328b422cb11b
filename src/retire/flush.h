/*
 * flush.h
 *	  Writing the cells of a version to their leaves.
 */
#ifndef PMB_RETIRE_FLUSH_H
#define PMB_RETIRE_FLUSH_H

#include "cache/handle.h"

extern void pmb_flush_buffers(PmbHandle *handle, uint64 version, bool force);
extern PGDLLEXPORT void pmb_flusher_main(Datum arg);

#endif /* PMB_RETIRE_FLUSH_H */
