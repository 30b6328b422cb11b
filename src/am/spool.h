/*
 * spool.h
 *	  Collecting a table's rows for a build, and handing them back in order.
 */
#ifndef PMB_AM_SPOOL_H
#define PMB_AM_SPOOL_H

#include "nodes/execnodes.h"
#include "utils/tuplesort.h"

#include "am/radix.h"
#include "tree/index.h"

typedef struct PmbSpool
{
	Relation heap;
	Relation rel;
	const PmbKeyDesc *desc;
	PmbRadixSort *radix; /* one of these two */
	Tuplesortstate *tuples;
	double nrows;
	PmbKeyBuffer key;
} PmbSpool;

extern PmbSpool *pmb_spool_begin(PmbIndex *index, Relation heap);
extern void pmb_spool_add(Relation rel, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *arg);
extern void pmb_spool_sort(PmbSpool *spool);
extern bool pmb_spool_next(PmbSpool *spool, PmbEntry *entry, bool *alive);
extern void pmb_spool_end(PmbSpool *spool);

#endif /* PMB_AM_SPOOL_H */
