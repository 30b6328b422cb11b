/*
 * images.c
 *	  The new leaves of a change, where they go to the pool and the WAL but not to the log.
 *
 * They would take more of a log than its inserts do, and a load would have to write
 * them all again.  So on a disk they are made durable as a build's pages are: the
 * sync is requested before the record is logged, and redo stores them at once.  On
 * persistent memory they stay in the log, so that each line is flushed only once.
 */
#include "postgres.h"

#include "base/crashpoint.h"
#include "format/squeeze.h"
#include "log/images.h"
#include "pool/account.h"

/* Two leaves and two fences. */
#define MAX_RECORDS (PMB_MAX_NEW_LEAVES * (PMB_MAX_RANGES + 1))

static void
compose(const PmbRecord *record, char *page)
{
	PmbRange ranges[PMB_MAX_RANGES];

	if (record->type == PMB_RECORD_IMAGE)
		memcpy(page + record->slot.offset, record->slot.item, record->slot.len);
	else if (record->unsqueezed == NULL)
		pmb_unsqueeze(record->slot.item, record->slot.len, page);
	else
	{
		pmb_squeezed_ranges(record->slot.item, ranges);
		for (int i = 0; i < 2; i++)
			memcpy(page + ranges[i].offset, record->unsqueezed + ranges[i].offset, ranges[i].len);
	}
}

/* Store the records of one page, which is free.  Blindly means without reading it, for a page that may be on disk. */
static void
store_page(PmbPool *pool, const PmbRecord *records, int nrecords, bool blindly)
{
	char page[PMB_PAGE_SIZE + PMB_KEY_SLACK];

	PMB_COUNT_PAGE(pool, dirtied);
	if (!blindly)
	{
		for (int i = 0; i < nrecords; i++)
			pmb_record_write_data(pool, &records[i]);
		return;
	}
	memset(page, 0, sizeof(page));
	for (int i = 0; i < nrecords; i++)
		compose(&records[i], page);
	pmb_pool_put(pool, records->page, 0, page, PMB_PAGE_SIZE);
}

/* Store images, of which those of one page are adjacent, and have the next checkpoint sync them. */
void
pmb_images_store(PmbPool *pool, const PmbRecord *records, int nrecords, bool blindly)
{
	for (int first = 0, end; first < nrecords; first = end)
	{
		uint32 page = records[first].page;

		for (end = first + 1; end < nrecords && records[end].page == page;)
			end++;
		store_page(pool, records + first, end - first, blindly);
		if (end == nrecords || records[end].page / PMB_SEGMENT_PAGES != page / PMB_SEGMENT_PAGES)
			pmb_pool_sync_page(pool, page);
	}
	PMB_CRASH_POINT("cache-after-images");
}

/* What storing such images writes. */
PmbWritten
pmb_images_measure(const PmbRecord *records, int nrecords)
{
	PmbWritten written = {0};
	uint64 lines = 0;

	for (int i = 0; i < nrecords; i++)
	{
		PmbRange ranges[PMB_MAX_RANGES];

		for (int n = pmb_record_ranges(&records[i], ranges); n-- > 0;)
			lines |= pmb_lines_of(ranges[n].offset, ranges[n].len);
		if (i + 1 < nrecords && records[i + 1].page == records[i].page)
			continue;
		pmb_count_lines(&written, lines);
		lines = 0;
	}
	written.stores = written.lines;
	return written;
}

/* The main data of an APPEND that has these images.  It is palloc'd. */
StringInfo
pmb_images_encode(const PmbLog *log, const PmbRecord *records, int nrecords)
{
	PmbWalImages header = {log->published_pages, log->layout};
	StringInfo out = makeStringInfo();

	Assert(nrecords <= MAX_RECORDS);
	appendBinaryStringInfo(out, (const char *) &header, sizeof(header));
	for (const PmbRecord *record = records; record < records + nrecords; record++)
	{
		enlargeStringInfo(out, PMB_RECORD_OVERHEAD + record->slot.len);
		out->len = (int) (pmb_record_encode(record, out->data + out->len) - out->data);
	}
	return out;
}

/* The standby's medium need not be the primary's. */
static void
store_in_pmem(PmbPool *pool, const PmbRecord *records, int nrecords)
{
	pmb_persist_begin();
	for (const PmbRecord *record = records; record < records + nrecords; record++)
	{
		pmb_record_write_data(pool, record);
		pmb_record_persist_data(pool, record);
	}
	pmb_pool_sync(pool);
}

/* Store the images of an APPEND's main data.  The pages were free then, and later records have all that came to them since. */
void
pmb_images_redo(PmbPool *pool, const char *data, Size len)
{
	const PmbWalImages *header = (const PmbWalImages *) data;
	const char *next = (const char *) (header + 1);
	PmbRecord records[MAX_RECORDS];
	uint32 extent = 0;
	uint32 npages;
	int n = 0;

	for (; next < data + len; n++)
	{
		if (n == MAX_RECORDS || (next = pmb_record_decode(header->layout, next, data + len, &records[n])) == NULL ||
			!pmb_is_image(&records[n]))
			pmb_corrupt(pool->storage, "A WAL record holds a malformed leaf.");
		extent = Max(extent, pmb_record_extent(header->layout, &records[n]));
	}

	/* A copy of the files may end early only where nothing was published yet. */
	npages = pmb_pool_require(pool->storage, header->published_pages);
	if (extent > npages)
		pmb_pool_extend(pool->storage, npages, extent);
	pmb_pool_unmap_if_replaced(pool);
	pmb_pool_map(pool, extent);
	if (pool->segments[0].is_pmem)
		store_in_pmem(pool, records, n);
	else
		pmb_images_store(pool, records, n, true);
}
