/*
 * storage.c
 *	  Naming an index's files, with or without its catalog entry.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "common/relpath.h"
#include "miscadmin.h"

#include "base/findings.h"
#include "base/storage.h"

#define DETAIL_SIZE 256

/* The index's name, or its path where the catalogs are out of reach. */
const char *
pmb_storage_name(const PmbStorage *storage)
{
	if (storage->rel != NULL)
		return RelationGetRelationName(storage->rel);
	return pmb_relation_path(storage->id.locator, storage->id.backend, MAIN_FORKNUM);
}

/* The relation of this database that has a file, or InvalidOid.  Core cannot tell for a temporary one. */
Oid
pmb_owner_of_file(const PmbFileId *id)
{
	if (pmb_locator_db(id->locator) != MyDatabaseId || id->backend != INVALID_PROC_NUMBER)
		return InvalidOid;
	return RelidByRelfilenumber(pmb_locator_spc(id->locator), pmb_locator_number(id->locator));
}

bool
pmb_has_fork(const PmbFileId *id, ForkNumber fork)
{
	char *path = pmb_relation_path(id->locator, id->backend, fork);
	bool found = access(path, F_OK) == 0;

	if (!found && errno != ENOENT)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not access file \"%s\": %m", path)));
	pfree(path);
	return found;
}

static Buffer
read_block(const PmbStorage *storage, BlockNumber block, ReadBufferMode mode)
{
	if (storage->rel != NULL)
		return ReadBufferExtended(storage->rel, MAIN_FORKNUM, block, mode, NULL);
	return ReadBufferWithoutRelcache(storage->id.locator, MAIN_FORKNUM, block,
									 mode, NULL, pmb_needs_wal(storage));
}

/* Pin a block of the main fork.  Core's report of a bad one would not name the index. */
Buffer
pmb_read_block(const PmbStorage *storage, BlockNumber block)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile Buffer buffer = InvalidBuffer;

	PG_TRY();
	{
		buffer = read_block(storage, block, RBM_NORMAL);
	}
	PG_CATCH();
	{
		int code = geterrcode();
		const char *problem;

		if (code != ERRCODE_DATA_CORRUPTED && code != ERRCODE_IO_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		problem = CopyErrorData()->message;
		FlushErrorState();
		if (code == ERRCODE_IO_ERROR)
			ereport(ERROR,
					(errcode(ERRCODE_IO_ERROR),
					 errmsg("could not read block %u of index \"%s\"", block, pmb_storage_name(storage)),
					 errdetail("Reading its main fork failed: %s.", problem),
					 errhint("If the device cannot be mended, REINDEX the index.")));
		pmb_corrupt(storage, "Reading its main fork failed: %s.", problem);
	}
	PG_END_TRY();
	return buffer;
}

static void report(const PmbStorage *storage, const char *detail, bool failed_checksum) __attribute__((noreturn));

/* In recovery only a query's report counts.  Redo and the loaders also meet files that later WAL replaces. */
static void
report(const PmbStorage *storage, const char *detail, bool failed_checksum)
{
	if (storage->persistence != RELPERSISTENCE_TEMP && (storage->rel != NULL || !RecoveryInProgress()))
		pmb_findings_add(storage->id.locator, failed_checksum);
	ereport(ERROR,
			(errcode(ERRCODE_INDEX_CORRUPTED),
			 errmsg("index \"%s\" is corrupted", pmb_storage_name(storage)),
			 errdetail_internal("%s", detail),
			 errhint("Please REINDEX it.")));
}

void
pmb_corrupt(const PmbStorage *storage, const char *format, ...)
{
	char detail[DETAIL_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	report(storage, detail, false);
}

void
pmb_checksum_failed(const PmbStorage *storage, const char *format, ...)
{
	char detail[DETAIL_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	report(storage, detail, true);
}

/* Pin and lock a block of the main fork that is to be overwritten.  Unless it is cached, it comes as zeros. */
Buffer
pmb_lock_unread_block(const PmbStorage *storage, BlockNumber block)
{
	return read_block(storage, block, RBM_ZERO_AND_LOCK);
}
