/*
 * spool.h
 *	  Collecting a table's rows for a build, and handing them back in order.
 */
#ifndef PMB_BUILD_SPOOL_H
#define PMB_BUILD_SPOOL_H

#include "access/tableam.h"
#include "commands/progress.h"
#include "nodes/execnodes.h"
#include "utils/tuplesort.h"

#include "build/padded.h"
#include "build/radix.h"
#include "cache/handle.h"

/* The phases of a build in pg_stat_progress_create_index. */
enum
{
	PMB_PHASE_SCAN = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
	PMB_PHASE_SORT,
	PMB_PHASE_LOAD
};

typedef struct PmbSpool
{
	Relation heap;
	Relation rel;
	const PmbKeyDesc *desc;
	PmbRadixSort *radix; /* one of these two, or with padding perhaps both */
	Tuplesortstate *tuples;
	PmbPadding padding; /* all zero if there is none */
	int memory_kb;		/* for each */
	double nrows;
	PmbKeyBuffer key;

	/* The first rows wait here until their keys have shown how to sort. */
	PmbKeySample sample;
	IndexTuple waiting[PMB_SAMPLE_SIZE];

	/* Copies of the next sorted tuples, from its cursor on. */
	StringInfoData ahead;

	/* For merging the two: the next entry of each, unless it has been returned or there is none. */
	PmbEntry next_record;
	PmbEntry next_tuple;
	bool has_record;
	bool has_tuple;
	char record_key[PMB_MAX_ORDERED];
} PmbSpool;

extern PmbSpool *pmb_spool_begin(PmbHandle *handle, Relation heap, int memory_kb);
extern double pmb_spool_table(PmbSpool *spool, IndexInfo *info, TableScanDesc scan);
extern bool pmb_spool_next(PmbSpool *spool, PmbEntry *entry, bool *alive);
extern void pmb_spool_end(PmbSpool *spool);

#endif /* PMB_BUILD_SPOOL_H */
