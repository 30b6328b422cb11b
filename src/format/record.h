/*
 * record.h
 *	  The records of the version log.
 *
 * Records are absolute: each says which bytes go where.  Applying one reads
 * nothing from the pool and compares no keys, so applying a log in order, any
 * number of times, repairs a pool that is torn or too new.
 */
#ifndef PMB_FORMAT_RECORD_H
#define PMB_FORMAT_RECORD_H

#include "format/directory.h"

typedef enum PmbRecordType
{
	PMB_RECORD_INSERT = 1, /* fill a slot */
	PMB_RECORD_DELETE,	   /* set a leaf's bitmap of dead slots */
	PMB_RECORD_IMAGE,	   /* some bytes of a page that no leaf uses yet */
	PMB_RECORD_RUN,		   /* likewise all of a packed leaf, squeezed */
	PMB_RECORD_REPLACE	   /* put the leaves so written in place of others */
} PmbRecordType;

/* An encoded record takes at most this much more than its data. */
#define PMB_RECORD_OVERHEAD 24

#define PMB_MAX_OLD_LEAVES 16
#define PMB_MAX_NEW_LEAVES 2

typedef struct PmbRecord
{
	PmbRecordType type;
	uint32 sequence; /* within its version: see PmbLogTurn */
	uint32 id;		 /* INSERT, DELETE */
	uint32 page;	 /* INSERT, IMAGE, RUN */
	uint16 checksum; /* INSERT: the leaf's, afterwards */

	/* All have item and len as their data.  IMAGE also has the offset. */
	PmbSlot slot;
	const char *unsqueezed; /* RUN: the page, if that is at hand */
} PmbRecord;

typedef struct PmbOldLeaf
{
	uint32 id;
	uint32 page;
	uint32 fence_page;
} PmbOldLeaf;

/* In the first new leaf's flags: no live entry of the old leaves is left out. */
#define PMB_KEEPS_ALL 0x01

typedef struct PmbNewLeaf
{
	uint32 id;
	PmbLeafFill fill;
	uint16 flags;
	PmbShapePart shape;
} PmbNewLeaf;

/*
 * A split, rewrite or merge: adjacent leaves give way to one or two new ones.
 * The first keeps its id and its fence, so no neighbour changes.
 */
typedef struct PmbReplacement
{
	uint16 nold;
	uint16 nnew;
	PmbOldLeaf old[PMB_MAX_OLD_LEAVES];
	PmbNewLeaf new[PMB_MAX_NEW_LEAVES];
} PmbReplacement;

extern char *pmb_record_encode(const PmbRecord *record, char *to);
extern const char *pmb_record_decode(PmbLayout layout, const char *from, const char *end, PmbRecord *record);
extern PmbRecord pmb_replace_record(const PmbReplacement *change, char *buffer);
extern bool pmb_record_replacement(const PmbRecord *record, PmbReplacement *change);
extern uint32 pmb_record_extent(PmbLayout layout, const PmbRecord *record);

/* Is all that it does to write to a page that no leaf uses yet? */
static inline bool
pmb_is_image(const PmbRecord *record)
{
	return record->type == PMB_RECORD_IMAGE || record->type == PMB_RECORD_RUN;
}

static inline PmbLeafFill
pmb_fill_after(const PmbRecord *insert)
{
	const PmbSlot *slot = &insert->slot;

	return (PmbLeafFill){slot->number + 1, slot->packed ? PMB_PAGE_SIZE : slot->offset, insert->checksum};
}

#endif /* PMB_FORMAT_RECORD_H */
