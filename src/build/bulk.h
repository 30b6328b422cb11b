/*
 * bulk.h
 *	  Writing a whole pool at once, from sorted entries or from another pool.
 */
#ifndef PMB_BUILD_BULK_H
#define PMB_BUILD_BULK_H

#include "cache/handle.h"

typedef struct PmbBulk PmbBulk;

extern void pmb_bulk_reset(PmbPool *pool);
extern void pmb_bulk_write(PmbPool *pool, uint32 first, uint32 npages, const char *pages);

extern PmbBulk *pmb_bulk_begin(PmbHandle *handle);
extern void pmb_bulk_add(PmbBulk *bulk, const PmbEntry *entry);
extern void pmb_bulk_finish(PmbBulk *bulk);

#endif /* PMB_BUILD_BULK_H */
