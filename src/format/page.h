/*
 * page.h
 *	  The pages of the main fork: the metapage, then the version log.
 *
 * Both are standard pages with all their content below pd_lower, and with a
 * CRC of their own, since the cluster may have no data checksums.
 */
#ifndef PMB_FORMAT_PAGE_H
#define PMB_FORMAT_PAGE_H

#include "storage/bufpage.h"

#include "format/record.h"

/* A build makes this format.  An index of an earlier one stays in it. */
#define PMB_FORMAT 2

#define PMB_META_BLOCK		0
#define PMB_FIRST_LOG_BLOCK 1
#define PMB_LOG_PARTITIONS	64

/* Never reached, so a higher one is damage. */
#define PMB_MAX_VERSION (UINT64CONST(1) << 39)

/* The build id of an init fork's metapage.  The first use makes the pool. */
#define PMB_NOT_BUILT 0

typedef struct PmbMeta
{
	uint32 magic;
	uint32 format;
	uint64 build_id;   /* random, and in every page of this build */
	uint64 retired;	   /* the newest version that the pool holds */
	uint32 signature;  /* of the key format */
	uint32 pool_pages; /* when that version was retired */
	uint32 nblocks;	   /* of the main fork */
	uint32 crc;		   /* of the above */

	/* From format 2 on. */
	PmbKeyFormat keys;
	uint32 keys_crc;
	uint32 padding;
} PmbMeta;

/* Records follow it. */
typedef struct PmbLogPageHeader
{
	uint64 build_id;
	uint64 version; /* the page is free if this is retired */
	uint32 partition;
	uint32 ordinal; /* among the pages of its version and partition */
	uint32 padding;
	uint32 crc; /* of the above and the records */
} PmbLogPageHeader;

#define PMB_LOG_PAGE_START ((int) (MAXALIGN(SizeOfPageHeaderData) + sizeof(PmbLogPageHeader)))
#define PMB_LOG_PAGE_SPACE (BLCKSZ - PMB_LOG_PAGE_START)

extern PmbMeta pmb_meta_new(const PmbKeyDesc *desc, uint64 build_id);
extern PmbMeta pmb_meta_decode(const char *data);
extern PmbKeyFormat pmb_meta_keys(const PmbMeta *meta, const PmbKeyDesc *today);
extern void pmb_meta_put(Page page, const PmbMeta *meta);
extern PmbMeta pmb_meta_get(const PmbStorage *storage, Page page);

extern void pmb_log_page_init(Page page, const PmbLogPageHeader *header);
extern void pmb_log_page_append(Page page, const char *records, Size len);
extern bool pmb_log_page_has_room(Page page, Size len);
extern void pmb_log_page_verify(const PmbStorage *storage, BlockNumber block, uint64 build_id, Page page);

static inline Size
pmb_meta_size(uint32 format)
{
	return format == 1 ? offsetof(PmbMeta, keys) : sizeof(PmbMeta);
}

static inline PmbLayout
pmb_meta_layout(const PmbMeta *meta)
{
	return meta->format == 1 ? PMB_LAYOUT_BLOCKED : PMB_LAYOUT_SPREAD;
}

static inline PmbLogPageHeader *
pmb_log_page_header(Page page)
{
	return (PmbLogPageHeader *) PageGetContents(page);
}

static inline int
pmb_page_end(Page page)
{
	return ((PageHeader) page)->pd_lower;
}

#endif /* PMB_FORMAT_PAGE_H */
