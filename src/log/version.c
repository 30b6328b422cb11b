/*
 * version.c
 *	  Reading the records of a sealed version, in order.
 *
 * Each partition's records are in order already, so this is a merge.  Records of
 * two partitions that have the same sequence number change different leaves.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "log/log.h"

StaticAssertDecl(PMB_LOG_PARTITIONS <= 64, "a word has a bit for each partition");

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
	Stream *current;  /* whose record was returned last, or NULL */
	binaryheap *heap; /* the streams that have a record, with the earliest first */
	Stream streams[FLEXIBLE_ARRAY_MEMBER];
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

static int
compare_streams(Datum a, Datum b, void *unused)
{
	uint32 left = ((const Stream *) DatumGetPointer(a))->record.sequence;
	uint32 right = ((const Stream *) DatumGetPointer(b))->record.sequence;

	return (left < right) - (left > right);
}

/* Begin to read a version.  The caller ends with pmb_version_close. */
PmbVersionReader *
pmb_version_open(const PmbStorage *storage, uint64 build_id, const PmbVersion *version)
{
	PmbVersionReader *reader;
	Stream *stream;
	uint64 partitions = 0;

	for (int i = 0; i < version->npages; i++)
		partitions |= UINT64CONST(1) << version->pages[i].partition % PMB_LOG_PARTITIONS;
	reader = palloc(offsetof(PmbVersionReader, streams) + pg_popcount64(partitions) * sizeof(Stream));
	reader->storage = storage;
	reader->version = version;
	reader->build_id = build_id;
	reader->current = NULL;
	reader->heap = binaryheap_allocate(PMB_LOG_PARTITIONS, compare_streams, NULL);

	for (stream = reader->streams; partitions != 0; partitions &= partitions - 1, stream++)
	{
		memset(stream, 0, offsetof(Stream, page));
		stream->partition = pg_rightmost_one_pos64(partitions);
		if (advance(reader, stream))
			binaryheap_add(reader->heap, PointerGetDatum(stream));
	}
	return reader;
}

/* The next record, which is valid until the next call, or NULL. */
const PmbRecord *
pmb_version_next(PmbVersionReader *reader)
{
	Stream *stream = reader->current;

	if (stream != NULL)
	{
		uint32 sequence = stream->record.sequence;

		if (!advance(reader, stream))
			binaryheap_remove_first(reader->heap);
		else if (stream->record.sequence == sequence)
			return &stream->record;
		else
			binaryheap_replace_first(reader->heap, PointerGetDatum(stream));
	}
	reader->current = binaryheap_empty(reader->heap) ? NULL : (Stream *) DatumGetPointer(binaryheap_first(reader->heap));
	return reader->current != NULL ? &reader->current->record : NULL;
}

void
pmb_version_close(PmbVersionReader *reader)
{
	binaryheap_free(reader->heap);
	pfree(reader);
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
		pmb_version_close(reader);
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
