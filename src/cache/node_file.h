/*
 * node_file.h
 *	  The file in which a tree keeps the nodes that are not in memory.
 *
 * This is HBTree's persistent middle layer.  It belongs to the cache: nothing in
 * it is logged or backed up, and a crash voids it.  Whoever has an extent has its
 * checksum too, so stale bytes cannot pass for it.
 */
#ifndef PMB_CACHE_NODE_FILE_H
#define PMB_CACHE_NODE_FILE_H

#include "base/locks.h"
#include "base/storage.h"

/* Backups and pg_rewind leave out what is in this directory. */
#define PMB_NODE_DIRECTORY "pg_stat_tmp/pmbtree"
#define PMB_SAVED_SUFFIX   ".saved"

/* An extent of class n has 2^(n - 1) units. */
#define PMB_EXTENT_UNIT	   512
#define PMB_EXTENT_CLASSES 22

typedef struct PmbExtent
{
	uint32 unit;
	uint32 crc;
	uint8 class; /* 0 if there is no extent */
} PmbExtent;

/* Each free extent holds the unit of the next of its class.  Unit 0 is for saved.c. */
typedef struct PmbExtentLists
{
	uint32 end;
	uint32 epoch; /* how often the tree has been restored */
	uint32 free[PMB_EXTENT_CLASSES];
} PmbExtentLists;

typedef struct PmbNodeFile
{
	LWLock lock; /* guards the lists */
	PmbFileId id;
	uint64 serial; /* tells this file from the earlier ones of the struct */
	volatile bool exists;
	PmbExtentLists lists;
} PmbNodeFile;

extern void pmb_node_file_path(const PmbFileId *id, const char *suffix, char *path);
extern void pmb_node_file_init(PmbNodeFile *file);
extern void pmb_node_file_reset(PmbNodeFile *file, const PmbFileId *id);
extern void pmb_node_file_close_stale(void);
extern List *pmb_node_files_saved(void);
extern void pmb_node_file_remove_saved(const PmbFileId *id);
extern void pmb_node_files_remove_saved(Oid database);

/* These raise no error, but return false with errno set. */
extern bool pmb_node_file_keep(PmbNodeFile *file, const void *header, Size len);
extern bool pmb_extent_write(PmbNodeFile *file, PmbExtent *extent, const void *bytes, Size len);
extern bool pmb_extent_read(PmbNodeFile *file, const PmbExtent *extent, void *bytes, Size len);
extern bool pmb_extent_append(PmbNodeFile *file, PmbExtent *extent, Size kept, const void *bytes, Size len);
extern bool pmb_extent_read_appended(PmbNodeFile *file, const PmbExtent *extent, void *bytes, Size len);
extern void pmb_extent_free(PmbNodeFile *file, PmbExtent *extent);

#endif /* PMB_CACHE_NODE_FILE_H */
