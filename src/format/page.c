/*
 * page.c
 *	  The pages of the main fork: the metapage, then the version log.
 */
#include "postgres.h"

#include "format/page.h"

#define META_MAGIC 0x504d424d /* "PMBM" */

/* The metapage of a new build, without its sizes. */
PmbMeta
pmb_meta_new(const PmbKeyDesc *desc, uint64 build_id)
{
	PmbMeta meta = {.magic = META_MAGIC, .format = PMB_FORMAT, .build_id = build_id, .signature = desc->signature, .keys = pmb_key_format(desc)};

	meta.keys_crc = pmb_crc(0, &meta.keys, sizeof(meta.keys));
	return meta;
}

/* The fields in a page or a WAL record, with zeros for those that their format lacks. */
PmbMeta
pmb_meta_decode(const char *data)
{
	PmbMeta meta = {0};

	memcpy(&meta, data, pmb_meta_size(1));
	memcpy(&meta, data, pmb_meta_size(meta.format));
	return meta;
}

/* The format of an index's keys. */
PmbKeyFormat
pmb_meta_keys(const PmbMeta *meta, const PmbKeyDesc *today)
{
	return meta->format > 1 ? meta->keys : pmb_key_format_1(today, meta->signature);
}

/* Lay out a metapage. */
void
pmb_meta_put(Page page, const PmbMeta *meta)
{
	PmbMeta *stored = (PmbMeta *) PageGetContents(page);

	PageInit(page, BLCKSZ, 0);
	memcpy(stored, meta, pmb_meta_size(meta->format));
	stored->crc = pmb_crc(0, stored, offsetof(PmbMeta, crc));
	((PageHeader) page)->pd_lower = (char *) stored + pmb_meta_size(meta->format) - page;
}

/* Verify a metapage.  Every format keeps the magic, its number and the CRC where they are now. */
PmbMeta
pmb_meta_get(const PmbStorage *storage, Page page)
{
	PmbMeta meta = pmb_meta_decode(PageGetContents(page));

	if (meta.magic != META_MAGIC || meta.crc != pmb_crc(0, &meta, offsetof(PmbMeta, crc)))
		pmb_checksum_failed(storage, "The metapage is damaged.");
	if (meta.format < 1 || meta.format > PMB_FORMAT)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("index \"%s\" has format version %u, but this pmbtree supports only versions 1 to %u",
						pmb_storage_name(storage), meta.format, PMB_FORMAT),
				 errhint("Install a newer pmbtree, or REINDEX it.")));
	if (meta.format > 1 && meta.keys_crc != pmb_crc(0, &meta.keys, sizeof(meta.keys)))
		pmb_checksum_failed(storage, "The metapage is damaged.");
	return meta;
}

static uint32
header_crc(const PmbLogPageHeader *header)
{
	return pmb_crc(0, header, offsetof(PmbLogPageHeader, crc));
}

void
pmb_log_page_init(Page page, const PmbLogPageHeader *header)
{
	PageInit(page, BLCKSZ, 0);
	*pmb_log_page_header(page) = *header;
	pmb_log_page_header(page)->crc = header_crc(header);
	((PageHeader) page)->pd_lower = PMB_LOG_PAGE_START;
}

bool
pmb_log_page_has_room(Page page, Size len)
{
	return pmb_page_end(page) >= PMB_LOG_PAGE_START && pmb_page_end(page) + len <= BLCKSZ;
}

void
pmb_log_page_append(Page page, const char *records, Size len)
{
	PmbLogPageHeader *header = pmb_log_page_header(page);

	Assert(pmb_log_page_has_room(page, len));
	memcpy(page + pmb_page_end(page), records, len);
	header->crc = pmb_crc(header->crc, records, len);
	((PageHeader) page)->pd_lower += len;
}

void
pmb_log_page_verify(const PmbStorage *storage, BlockNumber block, uint64 build_id, Page page)
{
	const PmbLogPageHeader *header = pmb_log_page_header(page);

	if (!pmb_log_page_has_room(page, 0) || header->build_id != build_id ||
		header->partition >= PMB_LOG_PARTITIONS || header->version > PMB_MAX_VERSION ||
		header->crc != pmb_crc(header_crc(header), page + PMB_LOG_PAGE_START,
							   pmb_page_end(page) - PMB_LOG_PAGE_START))
		pmb_checksum_failed(storage, "Log block %u is damaged, or belongs to another index.", block);
}
