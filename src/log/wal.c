/*
 * wal.c
 *	  Describing pmbtree's WAL records.
 */
#include "postgres.h"

#include "access/bufmask.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"

#include "log/wal.h"

/* Insert a record that has only main data. */
XLogRecPtr
pmb_wal_insert(uint8 info, const void *data, Size len)
{
	XLogBeginInsert();
	XLogRegisterData((char *) data, len);
	return XLogInsert(PMB_RMGR_ID, info);
}

const char *
pmb_wal_appended(XLogReaderState *record, int block, const PmbLogPageHeader **header, Size *len)
{
	const char *data = XLogRecGetBlockData(record, block, len);

	*header = NULL;
	if ((XLogRecGetBlock(record, block)->flags & BKPBLOCK_WILL_INIT) == 0)
		return data;
	*header = (const PmbLogPageHeader *) data;
	*len -= sizeof(PmbLogPageHeader);
	return data + sizeof(PmbLogPageHeader);
}

static void
describe_log_record(StringInfo out, const PmbRecord *record)
{
	PmbReplacement change;

	switch (record->type)
	{
		case PMB_RECORD_INSERT:
			appendStringInfo(out, "insert leaf %u, page %u, slot %u; ",
							 record->id, record->page, record->slot.number);
			break;
		case PMB_RECORD_DELETE:
			appendStringInfo(out, "delete leaf %u; ", record->id);
			break;
		case PMB_RECORD_IMAGE:
		case PMB_RECORD_RUN:
			appendStringInfo(out, "image page %u, %u bytes; ", record->page, record->slot.len);
			break;
		case PMB_RECORD_REPLACE:
			pmb_record_replacement(record, &change);
			appendStringInfo(out, "replace %u leaves from leaf %u by %u; ",
							 change.nold, change.old[0].id, change.nnew);
			break;
	}
}

/* An APPEND record does not say which layout its pool has. */
static const char *
decode(const char *from, const char *end, PmbRecord *record)
{
	const char *next = pmb_record_decode(PMB_LAYOUT_SPREAD, from, end, record);

	return next != NULL ? next : pmb_record_decode(PMB_LAYOUT_BLOCKED, from, end, record);
}

static void
describe_append(StringInfo out, XLogReaderState *wal)
{
	PmbRecord record = {0};

	if (XLogRecGetDataLen(wal) > 0)
	{
		const char *next = XLogRecGetData(wal) + sizeof(PmbWalImages);
		const char *end = XLogRecGetData(wal) + XLogRecGetDataLen(wal);

		while (next < end && (next = decode(next, end, &record)) != NULL)
			describe_log_record(out, &record);
	}
	for (int block = 0; block <= XLogRecMaxBlockId(wal); block++)
	{
		const PmbLogPageHeader *header;
		Size len;
		const char *next = pmb_wal_appended(wal, block, &header, &len);
		const char *end = next + len;

		if (header != NULL)
			appendStringInfo(out, "new page of version " UINT64_FORMAT "; ", header->version);
		while (next < end && (next = decode(next, end, &record)) != NULL)
			describe_log_record(out, &record);
	}
	appendStringInfo(out, "sequence %u", record.sequence);
}

static void
describe_meta(StringInfo out, XLogReaderState *record)
{
	const PmbMeta *meta = (const PmbMeta *) XLogRecGetBlockData(record, 0, NULL);

	appendStringInfo(out, "retired " UINT64_FORMAT ", %u blocks, %u pool pages",
					 meta->retired, meta->nblocks, meta->pool_pages);
}

static void
describe_locator(StringInfo out, const void *data)
{
	const RelFileLocator *locator = data;

	appendStringInfo(out, "rel %u/%u/%u", pmb_locator_spc(*locator),
					 pmb_locator_db(*locator), pmb_locator_number(*locator));
}

void
pmb_wal_describe(StringInfo out, XLogReaderState *record)
{
	const void *data = XLogRecGetData(record);
	const PmbWalRetire *retire = data;
	const PmbWalPoolPages *pages = data;
	const PmbWalDatabaseDirectory *directory = data;

	switch (pmb_wal_kind(record))
	{
		case PMB_WAL_APPEND:
		case PMB_WAL_APPEND_LEAVES:
		case PMB_WAL_BUNDLES:
			describe_append(out, record);
			break;
		case PMB_WAL_EXTEND:
			describe_meta(out, record);
			break;
		case PMB_WAL_RETIRE:
			describe_meta(out, record);
			appendStringInfo(out, ", %u log pages, horizon %X/%X",
							 retire->npages, LSN_FORMAT_ARGS(retire->horizon));
			break;
		case PMB_WAL_POOL_PAGES:
		case PMB_WAL_SPARSE_PAGES:
			describe_locator(out, data);
			appendStringInfo(out, ", %u pages from %u", pages->npages, pages->first);
			break;
		case PMB_WAL_CONFLICT:
			describe_locator(out, data);
			appendStringInfo(out, ", newest removed xid %u", ((const PmbWalConflict *) data)->newest_removed);
			break;
		case PMB_WAL_RESET_POOL:
		case PMB_WAL_WAIT_FOR_SCANS:
			describe_locator(out, data);
			break;
		case PMB_WAL_FORGET_DATABASE:
			appendStringInfo(out, "database %u", *(const Oid *) data);
			break;
		case PMB_WAL_REMOVE_DIRECTORY:
			appendStringInfo(out, "dir %u/%u", directory->tablespace, directory->database);
			break;
		default:
			break;
	}
}

const char *
pmb_wal_identify(uint8 info)
{
	static const char *const names[] = {
		[PMB_WAL_APPEND >> 4] = "APPEND",
		[PMB_WAL_EXTEND >> 4] = "EXTEND",
		[PMB_WAL_RETIRE >> 4] = "RETIRE",
		[PMB_WAL_RESET_POOL >> 4] = "RESET_POOL",
		[PMB_WAL_POOL_PAGES >> 4] = "POOL_PAGES",
		[PMB_WAL_CONFLICT >> 4] = "CONFLICT",
		[PMB_WAL_WAIT_FOR_SCANS >> 4] = "WAIT_FOR_SCANS",
		[PMB_WAL_FORGET_DATABASE >> 4] = "FORGET_DATABASE",
		[PMB_WAL_REMOVE_DIRECTORY >> 4] = "REMOVE_DIRECTORY",
		[PMB_WAL_SPARSE_PAGES >> 4] = "SPARSE_PAGES",
		[PMB_WAL_APPEND_LEAVES >> 4] = "APPEND_LEAVES",
		[PMB_WAL_BUNDLES >> 4] = "BUNDLES",
	};

	return info >> 4 < lengthof(names) ? names[info >> 4] : NULL;
}

/* For wal_consistency_checking. */
void
pmb_wal_mask(char *page, BlockNumber block)
{
	mask_page_lsn_and_checksum(page);
	mask_unused_space(page);
}

/* Insert a record that does nothing, and return its end. */
XLogRecPtr
pmb_wal_mark(void)
{
	char filler = 0; /* no record may be empty */

	XLogBeginInsert();
	XLogRegisterData(&filler, sizeof(filler));
	return XLogInsert(RM_XLOG_ID, XLOG_NOOP);
}
