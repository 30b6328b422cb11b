/*
 * wal.h
 *	  pmbtree's WAL records.
 */
#ifndef PMB_LOG_WAL_H
#define PMB_LOG_WAL_H

#include "access/xlogreader.h"
#include "lib/stringinfo.h"

#include "format/page.h"

/* Build with -DPMB_RMGR_ID=n if another extension of the cluster has this one. */
#ifndef PMB_RMGR_ID
#define PMB_RMGR_ID 183
#endif

/*
 * One change to a tree.  Each block's data is the log records appended to it,
 * after a PmbLogPageHeader if the block is initialised.
 */
#define PMB_WAL_APPEND 0x00

/* Block 0's data is the PmbMeta.  Any other blocks become free log pages. */
#define PMB_WAL_EXTEND 0x10

/* Block 0's data is the PmbMeta.  The main data is a PmbWalRetire. */
#define PMB_WAL_RETIRE 0x20

/* These have only main data, which begins with the index's RelFileLocator. */
#define PMB_WAL_RESET_POOL	   0x30
#define PMB_WAL_POOL_PAGES	   0x40
#define PMB_WAL_CONFLICT	   0x50
#define PMB_WAL_WAIT_FOR_SCANS 0x60

/* The main data is the OID of a database whose files are going or moving. */
#define PMB_WAL_FORGET_DATABASE 0x70

/* The main data is a PmbWalDatabaseDirectory of a database whose creation has failed. */
#define PMB_WAL_REMOVE_DIRECTORY 0x80

/* Like POOL_PAGES, which only 1.0 writes, but the pages are encoded by format/sparse.c. */
#define PMB_WAL_SPARSE_PAGES 0x90

typedef struct PmbWalDatabaseDirectory
{
	Oid database;
	Oid tablespace;
} PmbWalDatabaseDirectory;

/* An APPEND whose main data is a PmbWalImages.  1.0 would pass over that in an APPEND, and stops at this. */
#define PMB_WAL_APPEND_LEAVES 0xA0

/* IMAGE and RUN records follow, which go to the pool and not to the log. */
typedef struct PmbWalImages
{
	uint32 published_pages; /* of the pool */
	uint32 layout;
} PmbWalImages;

/* Like APPEND, but each block is of another index, none is initialised, and there is no main data. */
#define PMB_WAL_BUNDLES 0xB0

/* A page of a version. */
typedef struct PmbVersionPage
{
	BlockNumber block;
	uint32 partition;
} PmbVersionPage;

/* The version's pages follow, each partition's in order. */
typedef struct PmbWalRetire
{
	XLogRecPtr horizon; /* a recovery that began later need not apply them */
	uint32 old_pool_pages;
	uint32 npages;
} PmbWalRetire;

/* The pages follow. */
typedef struct PmbWalPoolPages
{
	RelFileLocator locator;
	uint32 first;
	uint32 npages;
} PmbWalPoolPages;

/* Entries are about to go that an older snapshot on a standby could see. */
typedef struct PmbWalConflict
{
	RelFileLocator locator;
	TransactionId newest_removed;
	uint32 is_catalog;
} PmbWalConflict;

extern XLogRecPtr pmb_wal_insert(uint8 info, const void *data, Size len);
extern XLogRecPtr pmb_wal_mark(void);
extern void pmb_wal_describe(StringInfo out, XLogReaderState *record);
extern const char *pmb_wal_identify(uint8 info);
extern void pmb_wal_mask(char *page, BlockNumber block);

static inline uint8
pmb_wal_kind(XLogReaderState *record)
{
	return XLogRecGetInfo(record) & ~XLR_INFO_MASK;
}

/* The log records in a block of an APPEND.  *header is NULL unless it has one. */
extern const char *pmb_wal_appended(XLogReaderState *record, int block,
									const PmbLogPageHeader **header, Size *len);

#endif /* PMB_LOG_WAL_H */
