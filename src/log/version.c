/*
 * version.c
 *	  Reading the records of a sealed version, in order.
 *
 * Each partition's records are in order already, so this is a merge.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"

#include "log/log.h"

typedef struct Stream
{
	uint32 partition;
	uint32 ordinal; /* of the next page */
	int position;	/* from which to look for it among the version's */
	BlockNumber block;
	const char *next;
	const char *end;
	PmbRecord record;
	PGAlignedBlock page;
} Stream;

struct PmbVersionReader
{
	const PmbStorage *storage;
	const PmbVersion *version;
	uint64 build_id;
	int nactive;
	int current; /* whose record was returned last, or -1 */
	Stream *active[PMB_LOG_PARTITIONS];
	Stream streams[PMB_LOG_PARTITIONS];
};

static bool
read_page(PmbVersionReader *reader, Stream *stream)
{
	const PmbVersion *version = reader->version;
	const PmbLogPageHeader *header = pmb_log_page_header(stream->page.data);

	while (stream->position < version->npages && version->pages[stream->position].partition != stream->partition)
		stream->position++;
	if (stream->position == version->npages)
		return false;

	CHECK_FOR_INTERRUPTS();
	stream->block = version->pages[stream->position++].block;
	pmb_log_page_copy(reader->storage, stream->block, reader->build_id, &stream->page);
	if (header->version != version->number || header->partition != stream->partition ||
		header->ordinal != stream->ordinal++)
		pmb_corrupt(reader->storage, "A page of log version " UINT64_FORMAT " is missing at or before block %u.",
					version->number, stream->block);

	stream->next = stream->page.data + PMB_LOG_PAGE_START;
	stream->end = stream->page.data + pmb_page_end(stream->page.data);
	if (version->survey != NULL)
		stream->end = Min(stream->end, stream->page.data + version->survey->blocks[stream->block].end);
	return true;
}

static inline bool
advance(PmbVersionReader *reader, Stream *stream)
{
	while (stream->next == stream->end)
	{
		if (!read_page(reader, stream))
			return false;
	}
	stream->next = pmb_record_decode(reader->version->layout, stream->next, stream->end, &stream->record);
	if (stream->next == NULL)
		pmb_corrupt(reader->storage, "Log block %u has a malformed record.", stream->block);
	return true;
}

/* The caller frees the reader with pfree. */
PmbVersionReader *
pmb_version_open(const PmbStorage *storage, uint64 build_id, const PmbVersion *version)
{
	PmbVersionReader *reader = palloc(sizeof(PmbVersionReader));

	reader->storage = storage;
	reader->version = version;
	reader->build_id = build_id;
	reader->nactive = 0;
	reader->current = -1;

	for (int i = 0; i < PMB_LOG_PARTITIONS; i++)
	{
		Stream *stream = &reader->streams[i];

		memset(stream, 0, offsetof(Stream, page));
		stream->partition = i;
		if (advance(reader, stream))
			reader->active[reader->nactive++] = stream;
	}
	return reader;
}

/* The next record, which is valid until the next call, or NULL. */
const PmbRecord *
pmb_version_next(PmbVersionReader *reader)
{
	Stream **active = reader->active;

	if (reader->current >= 0 && !advance(reader, active[reader->current]))
		active[reader->current] = active[--reader->nactive];

	reader->current = reader->nactive - 1;
	for (int i = 0; i < reader->nactive - 1; i++)
	{
		if (active[i]->record.sequence < active[reader->current]->record.sequence)
			reader->current = i;
	}
	return reader->current >= 0 ? &active[reader->current]->record : NULL;
}

/* Go through the live versions before a given one, in order, as a survey saw them. */
void
pmb_log_for_each(PmbLog *log, const PmbStorage *storage, const PmbLogSurvey *survey, uint64 before, PmbRecordAction action, void *arg)
{
	PmbVersion version = {0};

	while (pmb_log_next_version(log, version.number, before, &version))
	{
		PmbVersionReader *reader;
		const PmbRecord *record;

		version.survey = survey;
		reader = pmb_version_open(storage, log->build_id, &version);
		while ((record = pmb_version_next(reader)) != NULL)
			action(arg, record, version.number);
		pfree(reader);
		pmb_version_free(&version);
	}
}

/* Flush the WAL of a sealed version, which ends in each partition's last page. */
void
pmb_version_flush_wal(const PmbStorage *storage, const PmbVersion *version)
{
	bool seen[PMB_LOG_PARTITIONS] = {0};
	XLogRecPtr end = InvalidXLogRecPtr;

	if (!pmb_needs_wal(storage))
		return;
	for (int i = version->npages - 1; i >= 0; i--)
	{
		Buffer buffer;

		if (seen[version->pages[i].partition])
			continue;
		seen[version->pages[i].partition] = true;
		buffer = pmb_read_block(storage, version->pages[i].block);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		end = Max(end, BufferGetLSNAtomic(buffer));
		UnlockReleaseBuffer(buffer);
	}
	if (end > GetXLogInsertRecPtr())
		pmb_corrupt(storage, "A page of log version " UINT64_FORMAT " has an LSN beyond the end of the WAL.",
					version->number);
	XLogFlush(end);
}

void
pmb_version_free(PmbVersion *version)
{
	pfree(version->pages);
	pfree(version->initialised);
}
