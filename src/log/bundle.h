/*
 * bundle.h
 *	  Bundles: INSERT records of one log partition that wait to share a WAL record.
 *
 * A bundle is appended as a whole before anything else goes to its log partition.
 * Its tag is a serial number, and names the log partition modulo
 * PMB_LOG_PARTITIONS.  After a wraparound an old tag at worst has a bundle written
 * early.  write/bundling.c says when an insert may wait in one.
 */
#ifndef PMB_LOG_BUNDLE_H
#define PMB_LOG_BUNDLE_H

#include "log/log.h"

/* About twenty inserts of a bigint, among which a WAL record's own cost is small. */
#define PMB_BUNDLE_SIZE 512

/* The most indexes that share one WAL record. */
#define PMB_BUNDLES_AT_ONCE 4

typedef struct PmbBundle
{
	PmbLog *log;
	const PmbStorage *storage;
	PmbBundleTag tag;
} PmbBundle;

extern void pmb_bundle_reserve(PmbLogPartition *partition, PmbArena *arena);
extern void pmb_bundle_write(PmbLog *log, const PmbStorage *storage, PmbBundleTag tag);
extern void pmb_bundles_write(PmbBundle *bundles, int n);
extern bool pmb_bundles_pending(PmbLog *log);

/* For append.c, which has locked the log partition. */
extern bool pmb_bundle_add(PmbAppend *append, const PmbStorage *storage, const PmbRecord *record);
extern void pmb_bundle_write_locked(PmbLog *log, PmbLogPartition *partition, const PmbStorage *storage);

/* The bundle that an append's record has gone into, if it had no pages of its own. */
static inline PmbBundleTag
pmb_bundle_of(const PmbAppend *append)
{
	Assert(append->nchunks == 0);
	return append->partition->tag;
}

/* If a bundle is not open, its records are in the WAL.  Needs no lock. */
static inline bool
pmb_bundle_is_open(PmbLog *log, PmbBundleTag tag)
{
	return pmb_log_partition(log, tag % PMB_LOG_PARTITIONS)->tag == tag;
}

/* See that a bundle reaches the WAL before the next append to a log partition, whose own would anyway. */
static inline void
pmb_bundle_precede(PmbLog *log, const PmbStorage *storage, PmbBundleTag tag, const PmbLogPartition *partition)
{
	if (unlikely(tag % PMB_LOG_PARTITIONS != partition->number && pmb_bundle_is_open(log, tag)))
		pmb_bundle_write(log, storage, tag);
}

#endif /* PMB_LOG_BUNDLE_H */
