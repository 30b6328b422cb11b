/*
 * progress.h
 *	  How far each process has got with its check.
 */
#ifndef PMB_INSPECT_PROGRESS_H
#define PMB_INSPECT_PROGRESS_H

#include "fmgr.h"

typedef enum PmbCheckPhase
{
	PMB_PHASE_OPENING,
	PMB_PHASE_STORED,
	PMB_PHASE_LEAVES,
	PMB_PHASE_ROWS
} PmbCheckPhase;

/* Only its own process writes it, without a lock, so a reader may see fields of different moments. */
typedef struct PmbProgress
{
	int pid; /* 0 while it checks nothing */
	Oid database;
	int indexes_total;
	int indexes_done;

	/* Of the index that it is at. */
	Oid relid;
	PmbCheckPhase phase;
	int64 leaves_total;
	int64 leaves_done;
	int64 rows_done;
} PmbProgress;

extern void pmb_progress_init(void);
extern volatile PmbProgress *pmb_progress(void);
extern Datum pmb_call_with_progress(PGFunction function, FunctionCallInfo fcinfo);
extern void pmb_progress_next_index(Oid relid);

#endif /* PMB_INSPECT_PROGRESS_H */
