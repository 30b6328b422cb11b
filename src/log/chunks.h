/*
 * chunks.h
 *	  Getting an append's bytes onto the pages of a log partition.  Only for append.c and bundle.c.
 */
#ifndef PMB_LOG_CHUNKS_H
#define PMB_LOG_CHUNKS_H

#include "log/log.h"

extern void pmb_chunks_add_records(PmbAppend *append, const PmbRecord *records, int nrecords);
extern Buffer pmb_chunks_lock_open_page(const PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage);
extern bool pmb_chunks_lock(PmbAppend *append, const PmbStorage *storage);
extern void pmb_chunks_unlock(const PmbAppend *append);

#endif /* PMB_LOG_CHUNKS_H */
