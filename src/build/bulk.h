/*
 * bulk.h
 *	  Cutting sorted entries into the leaves of a new pool.
 */
#ifndef PMB_BUILD_BULK_H
#define PMB_BUILD_BULK_H

#include "cache/handle.h"

typedef struct PmbBulk PmbBulk;

extern PmbBulk *pmb_bulk_begin(PmbHandle *handle);
extern void pmb_bulk_add(PmbBulk *bulk, const PmbEntry *entry);
extern void pmb_bulk_finish(PmbBulk *bulk);

#endif /* PMB_BUILD_BULK_H */
