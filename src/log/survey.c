/*
 * survey.c
 *	  Where a log's state in memory comes from: its blocks, redo, or a saved copy.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/timestamp.h"

#include "log/bundle.h"

/* Read a block, for the first time or again. */
void
pmb_log_survey_block(PmbLogSurvey *survey, const PmbStorage *storage, uint64 build_id, BlockNumber block)
{
	PGAlignedBlock copy;
	const PmbLogPageHeader *header = pmb_log_page_header(copy.data);

	if (block >= survey->nblocks)
	{
		uint32 nblocks = 2 * block;
		PmbBlockState *blocks = palloc0(nblocks * sizeof(PmbBlockState));

		if (survey->blocks != NULL)
		{
			memcpy(blocks, survey->blocks, survey->nblocks * sizeof(PmbBlockState));
			pfree(survey->blocks);
		}
		survey->blocks = blocks;
		survey->nblocks = nblocks;
	}
	pmb_log_page_copy(storage, block, build_id, &copy);
	survey->blocks[block] = (PmbBlockState){header->version, header->ordinal, header->partition, pmb_page_end(copy.data)};
	survey->lsn = Max(survey->lsn, PageGetLSN(copy.data));
}

static int
compare_pages(const void *left, const void *right, void *blocks)
{
	const PmbBlockState *a = (const PmbBlockState *) blocks + ((const PmbLivePage *) left)->page.block;
	const PmbBlockState *b = (const PmbBlockState *) blocks + ((const PmbLivePage *) right)->page.block;

	if (a->version != b->version)
		return a->version < b->version ? -1 : 1;
	if (a->partition != b->partition)
		return a->partition < b->partition ? -1 : 1;
	return (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

/* Make every block free that is not live, and seal every version that has a page. */
static void
open_for_appends(PmbLog *log)
{
	bool *is_live = palloc0(log->nblocks * sizeof(bool));
	uint64 newest = log->retired;

	for (const PmbLivePage *live = log->live; live < log->live + log->nlive; live++)
	{
		is_live[live->page.block] = true;
		newest = Max(newest, live->version);
	}
	log->nfree = 0;
	for (BlockNumber block = log->nblocks - 1; block >= PMB_FIRST_LOG_BLOCK; block--)
	{
		if (!is_live[block])
			log->free[log->nfree++] = block;
	}
	pg_atomic_write_u64(&log->open_version, newest + 1);
	pfree(is_live);
}

/* Set up a log from a survey of its blocks.  Those that the survey lacks are free. */
void
pmb_log_load(PmbLog *log, PmbArena *arena, const PmbMeta *meta, const PmbLogSurvey *survey)
{
	TimestampTz now = GetCurrentTimestamp();

	pmb_log_init(log, arena, meta);
	log->loaded_lsn = survey->lsn;
	for (BlockNumber block = PMB_FIRST_LOG_BLOCK; block < Min(meta->nblocks, survey->nblocks); block++)
	{
		const PmbBlockState *state = &survey->blocks[block];

		if (state->version > meta->retired)
			log->live[log->nlive++] = (PmbLivePage){state->version, InvalidXLogRecPtr, now, {block, state->partition}};
	}
	qsort_arg(log->live, log->nlive, sizeof(PmbLivePage), compare_pages, survey->blocks);
	open_for_appends(log);
}

/* Note a page that redo has opened.  A standby keeps no list of free ones. */
void
pmb_log_follow(PmbLog *log, PmbArena *arena, BlockNumber block, const PmbLogPageHeader *header)
{
	PmbLivePage page = {header->version, InvalidXLogRecPtr, GetCurrentTimestamp(), {block, header->partition}};

	log->nblocks = Max(log->nblocks, block + 1);
	pmb_log_reserve(log, arena, Max(log->nblocks, log->nlive + 1));
	LWLockAcquire(&log->lock, LW_EXCLUSIVE);
	log->live[log->nlive++] = page;
	log->nfree = 0;

	/* The primary's choice shows only in the size of its log. */
	log->long_pages = log->nlive > 2 * log->version_pages ? log->nlive : 0;
	LWLockRelease(&log->lock);
}

/* Let a log that has followed redo take appends. */
void
pmb_log_promote(PmbLog *log, PmbArena *arena, const PmbMeta *meta)
{
	Assert(meta->retired == log->retired);
	pmb_log_reserve(log, arena, meta->nblocks);
	log->nblocks = meta->nblocks;
	open_for_appends(log);
}

/* Append all of an idle log's state.  The bundle of an aborted statement is part of it, since the tree has its entries. */
void
pmb_log_save(PmbLog *log, StringInfo out)
{
	appendBinaryStringInfo(out, (const char *) log, sizeof(PmbLog));
	appendBinaryStringInfo(out, (const char *) log->live, log->nlive * sizeof(PmbLivePage));
	appendBinaryStringInfo(out, (const char *) log->free, log->nfree * sizeof(BlockNumber));
	for (int i = 0; i < pmb_log_partitions(log); i++)
	{
		const PmbLogPartition *partition = pmb_log_partition(log, i);

		appendBinaryStringInfo(out, (const char *) partition, sizeof(PmbLogPartition));
		if (partition->bundle_len > 0)
			appendBinaryStringInfo(out, partition->bundle, partition->bundle_len);
	}
}

/* Go on from what pmb_log_save wrote, when the metapage was the same. */
void
pmb_log_restore(PmbLog *log, PmbArena *arena, const PmbMeta *meta, StringInfo in)
{
	PmbLog saved;

	pq_copymsgbytes(in, (char *) &saved, sizeof(PmbLog));
	pmb_log_init(log, arena, meta);
	pg_atomic_write_u64(&log->open_version, pmb_log_open_version(&saved));
	pmb_log_reserve(log, arena, saved.nblocks); /* a standby does not follow a log that shrinks */
	log->loaded_lsn = saved.loaded_lsn;
	log->nlive = saved.nlive;
	log->nfree = saved.nfree;
	log->counted_pages = saved.counted_pages;
	log->counted_version = saved.counted_version;
	log->counted_since = saved.counted_since;
	log->long_pages = saved.long_pages;
	pq_copymsgbytes(in, (char *) log->live, log->nlive * sizeof(PmbLivePage));
	pq_copymsgbytes(in, (char *) log->free, log->nfree * sizeof(BlockNumber));

	if (saved.more != NULL)
		pmb_log_add_partitions(log, arena);
	for (int i = 0; i < pmb_log_partitions(log); i++)
	{
		PmbLogPartition *partition = pmb_log_partition(log, i);
		LWLock lock = partition->lock;

		pq_copymsgbytes(in, (char *) partition, sizeof(PmbLogPartition));
		partition->lock = lock;
		partition->buffer = 1; /* only a guess, but it must be a buffer */
		partition->bundle = NULL;
		if (partition->bundle_len == 0)
			continue;
		partition->bundle = pmb_alloc_raw(arena, PMB_BUNDLE_SIZE);
		pq_copymsgbytes(in, partition->bundle, partition->bundle_len);
	}
}
