/*
 * rewrite.h
 *	  Replacing leaves by fresh ones.
 *
 * A freed slot may not be used until its version is retired, so the only way
 * to make room in a leaf at once is to write it anew.
 */
#ifndef PMB_WRITE_REWRITE_H
#define PMB_WRITE_REWRITE_H

#include "format/run.h"
#include "read/leaf_copy.h"
#include "write/change.h"

/* A leaf that would be fuller than this is split rather than rewritten. */
#define PMB_REWRITE_LIMIT (PMB_FULL * 85 / 100)

/* The live entries of one leaf or of several, in order. */
typedef struct PmbContents
{
	int n;
	PmbEntry *entries;
	bool *hinted;
	int newest;	  /* the entry in the last leaf's last slot, or -1 */
	bool thinned; /* have entries been taken out since it was read? */
} PmbContents;

/* How an index's leaves are laid out, with no entry counted yet. */
static inline PmbRunSize
pmb_empty_run(const PmbHandle *handle)
{
	return pmb_run_size(handle->desc, pmb_handle_options(handle), handle->tree->space.layout);
}

/* rewrite.c.  All need the node's exclusive lock, and leak memory. */
extern MemoryContext pmb_scratch_begin(void);
extern void pmb_scratch_end(MemoryContext caller);
extern PmbContents pmb_read_contents(PmbHandle *handle, PmbPlace place, int nleaves);
extern const char *pmb_find_disorder(const PmbKeyDesc *desc, const PmbContents *contents, const PmbFence *low, const PmbFence *high);
extern int pmb_contents_fullness(PmbHandle *handle, PmbPlace place, int nleaves,
								 const PmbContents *contents, const PmbEntry *incoming);
extern PmbNeed pmb_rewrite(PmbHandle *handle, PmbPlace place, int nleaves,
						   const PmbContents *contents, int reserve);
extern PmbNeed pmb_replace(PmbHandle *handle, PmbPlace place, int nold, PmbLeafImage *images, int nnew, bool thinned);

/* split.c */
extern PmbNeed pmb_make_room(PmbHandle *handle, PmbPlace place, const PmbEntry *incoming,
							 Relation heap, bool churning);

/* prune.c */
extern void pmb_prune_hinted(PmbHandle *handle, Relation heap, uint32 id, PmbContents *contents);
extern bool pmb_prune_old_rows(PmbHandle *handle, Relation heap, uint32 id, PmbContents *contents);

#endif /* PMB_WRITE_REWRITE_H */
