/*
 * scan.h
 *	  The state of an index scan.
 */
#ifndef PMB_READ_SCAN_H
#define PMB_READ_SCAN_H

#include "access/genam.h"
#include "access/relscan.h"
#include "utils/memutils.h"

#include "read/ranges.h"

typedef enum PmbMarkState
{
	PMB_MARK_NONE,	   /* the scan was not on an entry */
	PMB_MARK_IN_BATCH, /* at an item of the current batch */
	PMB_MARK_SAVED	   /* at an item of a batch that has been put aside */
} PmbMarkState;

typedef struct PmbMark
{
	PmbMarkState state;
	int item;
	PmbCursor *cursor; /* the batch put aside, with its pin */
} PmbMark;

/* See table_ahead.c. */
typedef struct PmbTableAhead
{
	int64 returned; /* since the last rescan */
	int64 last_run; /* and before it */
	int asked;		/* entries after the last one returned */
	int in_vain;
	int resting;
	Buffer map; /* of the visibility map, or none */
} PmbTableAhead;

typedef struct PmbScan
{
	PmbConditions *conditions;
	bool prepared; /* are the conditions those of the present keys? */
	bool for_bitmap;
	bool has_batch;
	int item;		   /* of the batch, that was returned last */
	bool met_disorder; /* among the fences, so it skips no more */
	int64 returned;	   /* entries, since the last rescan */
	int64 last_run;	   /* and before it, which is the best guess at a LIMIT */
	PmbMark mark;
	PmbTableAhead table_ahead;

	/* For index-only scans: the tuples of some adjacent items of the batch. */
	char *tuple_space;
	int first_decoded;
	int ndecoded;
	bool is_indirect; /* has a key of the batch taken two steps to decode? */

	bool any_dead;
	bool is_dead[PMB_MAX_ENTRIES]; /* valid only if so */

	IndexTuple decoded[PMB_MAX_ENTRIES]; /* by item */
	PmbScanRange range;					 /* the one that was needed last */
	PmbCursor cursor;
} PmbScan;

/* scan.c */
extern IndexScanDesc pmb_begin_scan(Relation rel, int nkeys, int norderbys);
extern void pmb_rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderbys, int norderbys);
extern bool pmb_get_tuple(IndexScanDesc scan, ScanDirection direction);
extern int64 pmb_get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap);
extern void pmb_mark_position(IndexScanDesc scan);
extern void pmb_restore_position(IndexScanDesc scan);
extern void pmb_end_scan(IndexScanDesc scan);

/* batch.c */
extern Size pmb_estimate_parallel_scan(PMB_PARALLEL_ESTIMATE_ARGS);
extern void pmb_init_parallel_scan(void *target);
extern void pmb_parallel_rescan(IndexScanDesc scan);
extern bool pmb_next_batch(IndexScanDesc scan, PmbEnd toward);

/* table_ahead.c */
extern void pmb_read_table_ahead(IndexScanDesc scan, int step);

/* tuple.c */
extern void pmb_decode_tuples(PmbScan *state, int step);

#endif /* PMB_READ_SCAN_H */
