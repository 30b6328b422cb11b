/*
 * images.h
 *	  The new leaves of a change, where they go to the pool and the WAL but not to the log.
 */
#ifndef PMB_LOG_IMAGES_H
#define PMB_LOG_IMAGES_H

#include "log/log.h"

extern void pmb_images_store(PmbPool *pool, const PmbRecord *records, int nrecords, bool blindly);
extern PmbWritten pmb_images_measure(const PmbRecord *records, int nrecords);
extern StringInfo pmb_images_encode(const PmbLog *log, const PmbRecord *records, int nrecords);
extern void pmb_images_redo(PmbPool *pool, const char *data, Size len);

#endif /* PMB_LOG_IMAGES_H */
