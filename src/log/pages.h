/*
 * pages.h
 *	  Writing and logging whole pages of a pool that is being built or cloned.
 */
#ifndef PMB_LOG_PAGES_H
#define PMB_LOG_PAGES_H

#include "format/run.h"
#include "pool/pool.h"

extern void pmb_pages_reset(PmbPool *pool);
extern void pmb_pages_write(PmbPool *pool, uint32 first, uint32 npages, const char *pages);

extern uint64 pmb_pages_begin(PmbPool *pool);
extern void pmb_group_put_leaf(char *group, const PmbLeafImage *image);
extern void pmb_group_write(PmbPool *pool, char *group, uint64 build_id, uint32 end);
extern void pmb_pages_finish(PmbPool *pool, const PmbKeyDesc *desc, uint64 build_id, uint32 end);
extern void pmb_pages_create_empty(PmbPool *pool, const PmbKeyDesc *desc);

static inline char *
pmb_group_page(char *group, uint32 page)
{
	return group + (Size) (page % PMB_GROUP_PAGES) * PMB_PAGE_SIZE;
}

#endif /* PMB_LOG_PAGES_H */
