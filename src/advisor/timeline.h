/*
 * timeline.h
 *	  The order in which a table's rows were written, estimated from a sample.
 */
#ifndef PMB_ADVISOR_TIMELINE_H
#define PMB_ADVISOR_TIMELINE_H

#include "common/pg_prng.h"
#include "storage/bufmgr.h"
#include "storage/itemptr.h"
#include "utils/rel.h"

/* The timeline is cut into this many spans, each with an equal share of the rows. */
#define PMB_TIMELINE_SPANS 64

typedef struct PmbRow
{
	ItemPointerData tid;
	bool in_arrival_order; /* rows that lie near it were written at about its time */
	bool maybe_clustered;  /* CLUSTER may have moved it */
	double age;			   /* in transactions; the fraction orders one transaction's rows */
	double weight;		   /* how many rows of the table it stands for */
} PmbRow;

typedef struct PmbTimeline
{
	Relation heap;
	BufferAccessStrategy strategy;
	pg_prng_state random;
	TransactionId now;
	bool has_clustered_index;
	BlockNumber nblocks;
	double nrows;						 /* in the whole table */
	double ages[PMB_TIMELINE_SPANS + 1]; /* where the spans meet, newest first */
	PmbRow *sample;						 /* newest first */
	int nsampled;
	int nrecent; /* how many at the sample's start count as recent; can be 0 */
} PmbTimeline;

extern PmbTimeline *pmb_timeline_read(Relation heap);
extern int pmb_timeline_pick(PmbTimeline *timeline, const PmbRow **picks, int npicks);
extern bool pmb_timeline_look_up(const PmbTimeline *timeline, ItemPointer tid, PmbRow *row);
extern double pmb_rows_between(const PmbTimeline *timeline, const PmbRow *a, const PmbRow *b);

#endif /* PMB_ADVISOR_TIMELINE_H */
