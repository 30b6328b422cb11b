/*
 * chunks.h
 *	  Getting an append's bytes onto the pages of a log partition.  Only for append.c and bundle.c.
 */
#ifndef PMB_LOG_CHUNKS_H
#define PMB_LOG_CHUNKS_H

#include "log/log.h"

extern void pmb_chunks_add_records(PmbAppend *append, const PmbRecord *records, int nrecords);
extern void pmb_chunks_add_encoded(PmbAppend *append, const char *records, int len);
extern bool pmb_chunks_lock(PmbAppend *append, const PmbStorage *storage);
extern void pmb_chunks_unlock(const PmbAppend *append);

#endif /* PMB_LOG_CHUNKS_H */
