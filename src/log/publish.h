/*
 * publish.h
 *	  What a record does to the pool.
 */
#ifndef PMB_LOG_PUBLISH_H
#define PMB_LOG_PUBLISH_H

#include "format/record.h"
#include "pool/content.h"

typedef void (*PmbHeaderSink)(void *arg, uint32 id, Size offset, const void *part, Size len);

extern int pmb_record_ranges(const PmbRecord *record, PmbRange *ranges);
extern void pmb_record_write_data(PmbPool *pool, const PmbRecord *record);
extern void pmb_record_headers(const PmbRecord *record, PmbHeaderSink sink, void *arg);
extern void pmb_publish_part(PmbPool *pool, PmbLayout layout, uint32 id, Size offset, const void *part, Size len);
extern void pmb_record_persist_data(PmbPool *pool, const PmbRecord *record);

#endif /* PMB_LOG_PUBLISH_H */
