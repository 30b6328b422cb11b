/*
 * storage.h
 *	  Naming an index's files, with or without its catalog entry.
 */
#ifndef PMB_BASE_STORAGE_H
#define PMB_BASE_STORAGE_H

#include "catalog/pg_class.h"
#include "storage/smgr.h"

#include "base/compat.h"

/* Has no padding, so it can be hashed as bytes. */
typedef struct PmbFileId
{
	RelFileLocator locator;
	int backend; /* the owner of a temporary index */
} PmbFileId;

typedef struct PmbStorage
{
	PmbFileId id;
	char persistence;
	Relation rel; /* NULL in redo and in the worker */
} PmbStorage;

static inline PmbFileId
pmb_file_id(Relation index)
{
	return (PmbFileId){pmb_locator_of(index), index->rd_backend};
}

static inline bool
pmb_same_file(const PmbFileId *a, const PmbFileId *b)
{
	return pmb_locator_number(a->locator) == pmb_locator_number(b->locator) &&
		   pmb_locator_db(a->locator) == pmb_locator_db(b->locator) &&
		   pmb_locator_spc(a->locator) == pmb_locator_spc(b->locator) && a->backend == b->backend;
}

/* Also at wal_level = minimal, where core would neither log nor sync a pool. */
static inline bool
pmb_needs_wal(const PmbStorage *storage)
{
	return storage->persistence == RELPERSISTENCE_PERMANENT;
}

/* smgrexists, which would close and reopen a fork that is open. */
static inline bool
pmb_smgr_exists(SMgrRelation smgr, ForkNumber fork)
{
	return smgr->md_num_open_segs[fork] > 0 || smgrexists(smgr, fork);
}

extern const char *pmb_storage_name(const PmbStorage *storage);
extern Oid pmb_owner_of_file(const PmbFileId *id);
extern bool pmb_has_fork(const PmbFileId *id, ForkNumber fork);
extern Buffer pmb_read_block(const PmbStorage *storage, BlockNumber block);
extern Buffer pmb_lock_unread_block(const PmbStorage *storage, BlockNumber block);

/* Every report of damage goes through here.  The format is the error's detail. */
extern void pmb_corrupt(const PmbStorage *storage, const char *format, ...)
	pg_attribute_printf(2, 3) __attribute__((noreturn));

/* The same, for stored bytes that are not those that were written. */
extern void pmb_checksum_failed(const PmbStorage *storage, const char *format, ...)
	pg_attribute_printf(2, 3) __attribute__((noreturn));

#endif /* PMB_BASE_STORAGE_H */
