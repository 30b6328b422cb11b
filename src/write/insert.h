/*
 * insert.h
 *	  Adding an entry to a tree.
 */
#ifndef PMB_WRITE_INSERT_H
#define PMB_WRITE_INSERT_H

#include "cache/absent.h"

/* What an existing entry with the same key means for a unique insert. */
typedef enum PmbVerdict
{
	PMB_DUPLICATE_HARMLESS,
	PMB_DUPLICATE_DEAD,	  /* to everyone, so it can be hinted */
	PMB_DUPLICATE_ACCEPT, /* look no further, and insert */
	PMB_DUPLICATE_REFUSE  /* look no further, and do not */
} PmbVerdict;

/* Called with node locks held, maybe more than once for a TID. */
typedef PmbVerdict (*PmbJudge)(void *arg, ItemPointer tid);

typedef struct PmbInsertion
{
	Relation heap;
	PmbTid tid;
	bool churning; /* the row is a new version with the same key, or the key has entries */
	bool check_only;
	PmbJudge judge; /* NULL if duplicates do not matter */
	void *arg;
	uint32 refused_in;	/* set to the id of the leaf that it would have gone to */
	PmbSighting filled; /* set to the leaf if that is now full and on disk, or else to page 0 */
	PmbKeyBuffer key;
} PmbInsertion;

/* Returns false if the judge refused. */
extern bool pmb_insert_entry(PmbHandle *handle, PmbInsertion *insertion);

#endif /* PMB_WRITE_INSERT_H */
