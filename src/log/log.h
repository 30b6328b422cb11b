/*
 * log.h
 *	  The partitioned version log of a loaded tree.
 *
 * Each change is appended to the partition of the backend that makes it, and
 * belongs to the version that is open.  A version is sealed when it is large
 * or old.  Retiring it then moves its effect to the pool and frees its pages.
 */
#ifndef PMB_LOG_LOG_H
#define PMB_LOG_LOG_H

#include "datatype/timestamp.h"

#include "base/arena.h"
#include "base/locks.h"
#include "log/publish.h"
#include "log/wal.h"

/* A log has so many partitions built in, and gets the rest when one of them is first used. */
#define PMB_FEW_PARTITIONS 2

/* The largest change, a split with two long fences, needs no more new pages. */
#define PMB_MAX_FRESH_PAGES (4 * PMB_PAGE_SIZE / (PMB_LOG_PAGE_SPACE - 512) + 1)

/* While a long version is retired, the next may have this share of its size. */
#define PMB_HEADROOM_DIVISOR 2

/* Names a bundle: see bundle.h. */
typedef uint16 PmbBundleTag;

/* The lock guards changes. */
typedef struct PmbLogPartition /* NOLINT(*.Padding): other partitions' writers read the second line */
{
	LWLock lock;
	uint64 version;	 /* of the open page, or 0 */
	uint32 sequence; /* of the last record in that version */
	BlockNumber block;
	Buffer buffer; /* where it was last */
	uint32 ordinal;
	uint16 number;
	uint16 end;
	uint16 nspares;
	uint16 bundle_len;
	char *volatile bundle; /* its records fit the open page, and are of its version */

	volatile PmbBundleTag tag pg_attribute_aligned(64); /* of the open bundle */
	BlockNumber spares[PMB_MAX_FRESH_PAGES];			/* free, but promised to it */
} PmbLogPartition;

/*
 * Where a change comes in the log.  Only the changes to one node need an order, and
 * a partition keeps its own.  So each node remembers the turn of its last change,
 * and a change from another partition takes a higher sequence number than that.
 * This is a Lamport clock, and needs no counter that all writers share.
 */
typedef struct PmbLogTurn
{
	uint64 version;
	uint32 sequence;
	uint32 partition;
} PmbLogTurn;

/* A page that holds records. */
typedef struct PmbLivePage
{
	uint64 version;
	XLogRecPtr initialised; /* the end of the record that did so, if known */
	TimestampTz opened;
	PmbVersionPage page;
} PmbLivePage;

typedef struct PmbLog /* NOLINT(*.Padding): grouped by who writes them */
{
	PmbLogPartition few[PMB_FEW_PARTITIONS];

	/* Every insert reads these, and they seldom change. */
	PmbLogPartition *volatile more;
	pg_atomic_uint64 open_version;
	uint64 build_id;
	PmbLayout layout;
	XLogRecPtr loaded_lsn;	/* of the last change before the load */
	uint32 version_pages;	/* the size at which a version is sealed */
	uint32 npartitions;		/* that take appends; a power of two */
	uint32 long_pages;		/* or this, if it is greater: see retire/pace.c */
	uint32 published_pages; /* of the pool, as the metapage has them */
	bool is_tight;			/* a writer has found it small and full, and it may not grow.  Only a hint, under no lock.  */

	LWLock lock pg_attribute_aligned(64); /* guards the rest */
	uint32 nblocks;
	uint32 capacity; /* of the two arrays */
	uint32 nlive;
	uint32 nfree;
	uint32 counted_pages; /* that counted_version has opened */
	PmbLivePage *live;	  /* in the order of their opening */
	BlockNumber *free;
	uint64 retired; /* the newest version that has been */
	uint64 counted_version;
	TimestampTz counted_since;
	uint64 busy_version; /* the last that got well under way, in a large index */
} PmbLog;

/* A block of the log, as it was when it was read. */
typedef struct PmbBlockState
{
	uint64 version;
	uint32 ordinal;
	uint16 partition;
	uint16 end;
} PmbBlockState;

/* All the blocks of a log, in private memory. */
typedef struct PmbLogSurvey
{
	uint32 nblocks;
	PmbBlockState *blocks;
	XLogRecPtr lsn; /* of the last change to any */
} PmbLogSurvey;

/* The pages of one version. */
typedef struct PmbVersion
{
	uint64 number;
	int npages;
	PmbVersionPage *pages;
	XLogRecPtr *initialised;
	PmbLayout layout;			/* of the pool that its records name */
	const PmbLogSurvey *survey; /* if records that were appended since are to be left out */
} PmbVersion;

/* An append in flight. */
typedef struct PmbAppend
{
	PmbLog *log;
	PmbLogPartition *partition;
	PmbLogTurn turn;
	bool logged;
	bool opened_page;
	bool wakes_worker;			  /* it has filled its version, or made it busy */
	const StringInfoData *images; /* for the WAL alone, or NULL */
	int nchunks;				  /* 0 if the record went into the bundle */
} PmbAppend;

/* append.c */
extern bool pmb_append_begin(PmbAppend *append, PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage,
							 PmbRecord *records, int nrecords, const PmbLogTurn *after, bool may_bundle);
extern void pmb_append_end(PmbAppend *append);
extern void pmb_log_drain(PmbLog *log, const PmbStorage *storage);

/* partitions.c */
extern void pmb_log_init_partitions(PmbLog *log);
extern void pmb_log_add_partitions(PmbLog *log, PmbArena *arena);
extern PmbLogPartition *pmb_log_choose_partition(PmbLog *log, PmbArena *arena);

/* chunks.c */
extern void pmb_append_write(PmbAppend *append);

/* blocks.c */
extern void pmb_log_init(PmbLog *log, PmbArena *arena, const PmbMeta *meta);
extern void pmb_log_reserve(PmbLog *log, PmbArena *arena, uint32 nblocks);
extern void pmb_log_size_versions(PmbLog *log, uint32 pool_pages);
extern bool pmb_log_take_spares(PmbLog *log, PmbLogPartition *partition, int n);
extern bool pmb_log_recall_spares(PmbLog *log, const PmbLogPartition *except);
extern bool pmb_log_note_opened(PmbLog *log, const PmbLivePage *page);
extern bool pmb_log_has_spares(PmbLog *log);
extern bool pmb_log_seal_if_half_full(PmbLog *log, uint64 version);
extern bool pmb_log_may_grow(PmbLog *log, uint32 nleaves, bool frugal);
extern void pmb_log_grow(PmbLog *log, PmbArena *arena, const PmbStorage *storage);
extern void pmb_log_shrink(PmbLog *log, const PmbStorage *storage);
extern bool pmb_log_oldest(PmbLog *log, PmbLivePage *oldest);
extern bool pmb_log_seal(PmbLog *log, uint64 version);
extern bool pmb_log_next_version(PmbLog *log, uint64 after, uint64 before, PmbVersion *version);
extern void pmb_log_release(PmbLog *log, uint64 version);

/* survey.c */
extern void pmb_log_survey_block(PmbLogSurvey *survey, const PmbStorage *storage, uint64 build_id, BlockNumber block);
extern void pmb_log_load(PmbLog *log, PmbArena *arena, const PmbMeta *meta, const PmbLogSurvey *survey);
extern void pmb_log_follow(PmbLog *log, PmbArena *arena, BlockNumber block, const PmbLogPageHeader *header);
extern void pmb_log_promote(PmbLog *log, PmbArena *arena, const PmbMeta *meta);
extern void pmb_log_save(PmbLog *log, StringInfo out);
extern void pmb_log_restore(PmbLog *log, PmbArena *arena, const PmbMeta *meta, StringInfo in);

/* version.c */
typedef struct PmbVersionReader PmbVersionReader;
typedef void (*PmbRecordAction)(void *arg, const PmbRecord *record, uint64 version);

extern PmbVersionReader *pmb_version_open(const PmbStorage *storage, uint64 build_id, const PmbVersion *version);
extern const PmbRecord *pmb_version_next(PmbVersionReader *reader);
extern void pmb_version_close(PmbVersionReader *reader);
extern void pmb_log_for_each(PmbLog *log, const PmbStorage *storage, const PmbLogSurvey *survey, uint64 before,
							 PmbRecordAction action, void *arg);
extern void pmb_version_flush_wal(const PmbStorage *storage, const PmbVersion *version);
extern void pmb_version_free(PmbVersion *version);

/* fork.c */
extern PmbMeta pmb_meta_read(const PmbStorage *storage);
extern void pmb_log_page_copy(const PmbStorage *storage, BlockNumber block, uint64 build_id, PGAlignedBlock *copy);
extern void pmb_fork_create(const PmbStorage *storage, const PmbMeta *meta);
extern void pmb_fork_create_init(Relation index, const PmbKeyDesc *desc);
extern uint32 pmb_fork_blocks(const PmbStorage *storage);
extern void pmb_fork_extend(const PmbStorage *storage, uint32 from, uint32 to);
extern void pmb_fork_retire(const PmbStorage *storage, const PmbVersion *version, uint32 pool_pages);

static inline uint64
pmb_log_open_version(PmbLog *log)
{
	return pg_atomic_read_u64(&log->open_version);
}

/* How many partitions a log has memory for. */
static inline int
pmb_log_partitions(const PmbLog *log)
{
	return log->more != NULL ? PMB_LOG_PARTITIONS : PMB_FEW_PARTITIONS;
}

static inline PmbLogPartition *
pmb_log_partition(PmbLog *log, uint32 number)
{
	Assert(number < pmb_log_partitions(log));
	return number < PMB_FEW_PARTITIONS ? &log->few[number] : &log->more[number - PMB_FEW_PARTITIONS];
}

/* A turn that a change may follow in place of two others, for a node that has the leaves of two. */
static inline PmbLogTurn
pmb_turn_after_both(PmbLogTurn a, PmbLogTurn b)
{
	if (a.version != b.version)
		return a.version > b.version ? a : b;
	a.sequence = Max(a.sequence, b.sequence) + 1;
	return a;
}

/* Has a locked partition's open page room for its bundle, and a record with so much data? */
static inline bool
pmb_partition_has_room(const PmbLogPartition *partition, int len)
{
	return partition->end + partition->bundle_len + PMB_RECORD_OVERHEAD + len <= BLCKSZ;
}

#endif /* PMB_LOG_LOG_H */
