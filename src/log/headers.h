/*
 * headers.h
 *	  Publishing a version's header changes in the order of the directory.
 */
#ifndef PMB_LOG_HEADERS_H
#define PMB_LOG_HEADERS_H

#include "log/publish.h"

typedef struct PmbHeaders PmbHeaders;

extern PmbHeaders *pmb_headers_begin(PmbPool *pool, PmbLayout layout);
extern void pmb_headers_add(PmbHeaders *headers, const PmbRecord *record);
extern void pmb_headers_end(PmbHeaders *headers);

#endif /* PMB_LOG_HEADERS_H */
