/*
 * key.h
 *	  How an index row's columns are stored.
 *
 * A key has two parts.  The ordered part holds the leading columns whose types
 * have a codec, encoded so that memcmp orders them as the index does.  The
 * rest holds the other columns: as datums, which only the operator class can
 * compare, or encoded if they have a codec too.  An ordered part that reaches
 * PMB_MAX_ORDERED is cut off there, and the rest then holds every column as a
 * datum.  Where the ordered part varies in length, a trailer gives the length
 * of the rest.
 *
 * A lossy codec gives equal values, such as 1.0 and 1.00, the same bytes.  What
 * tells them apart is a residue.  A row's residues follow all of its columns,
 * where neither comparisons nor fingerprints see them.
 */
#ifndef PMB_KEY_KEY_H
#define PMB_KEY_KEY_H

#include "access/itup.h"
#include "common/hashfn.h"
#include "utils/sortsupport.h"

#include "base/bits.h"
#include "base/storage.h"

#define PMB_MAX_ORDERED 512

/* btree's largest row, a full ordered part, and short keys decompressed. */
#define PMB_MAX_KEY_SIZE 3800

/* Every buffer that holds key bytes has this much more, to be read or overwritten. */
#define PMB_KEY_SLACK 16

#define PMB_TID_SIZE 6

/* The fingerprint of a key that equal ones may differ from in their bytes. */
#define PMB_NO_FINGERPRINT 0

/* A heap TID as a number, which orders entries of equal keys. */
typedef uint64 PmbTid;

/* The metapage stores these numbers. */
typedef enum PmbCodec
{
	PMB_CODEC_NONE,
	PMB_CODEC_SIGNED,
	PMB_CODEC_UNSIGNED,
	PMB_CODEC_UUID,
	PMB_CODEC_TEXT,
	PMB_CODEC_BYTEA, /* the last that format 1 has */
	PMB_CODEC_INET,

	/* The lossy ones. */
	PMB_CODEC_FLOAT,
	PMB_CODEC_NUMERIC,
	PMB_CODEC_BPCHAR,
	PMB_CODEC_INTERVAL
} PmbCodec;

typedef struct PmbColumn
{
	PmbCodec codec;
	int16 len;		 /* of a datum, as in pg_attribute */
	int16 width;	 /* of a value in a key, or negative if that varies */
	uint8 alignment; /* of a datum in a tuple, in bytes */
	bool by_value;
	bool packable; /* a varlena that may have a short header */
	bool descending;
	bool nulls_first;
	bool is_collated_string;
	bool equal_image; /* do equal datums have equal bytes, by today's catalogs? */
	Oid type;		  /* what the operator class takes */
	SortSupportData sort;
} PmbColumn;

/* What a build takes from catalogs that can change under the index.  The metapage keeps it. */
typedef struct PmbKeyFormat
{
	uint8 codecs[INDEX_MAX_KEYS];
	uint32 packable; /* a bit for each column */
	uint32 equal_image;
} PmbKeyFormat;

typedef struct PmbKeyDesc
{
	int natts;				   /* with the included columns */
	int nkeys;				   /* without them */
	int nordered;			   /* columns in the ordered part */
	int ordered_len;		   /* or -1 if it varies */
	int fixed_len;			   /* of every key, or 0 if it varies */
	int match_len;			   /* of such keys' key columns, or 0 if they have no fingerprints */
	int first_later;		   /* the first column of the rest that has a codec */
	int later_len;			   /* of the columns from there on that have codecs of fixed width */
	uint32 lossy;			   /* a bit for each column that has a lossy codec */
	bool equal_image;		   /* did the build take equal key columns to have equal bytes? */
	bool matchable;			   /* and do the operator classes still say so? */
	uint32 signature;		   /* of the columns and their codecs */
	const PmbStorage *storage; /* to name in errors */
	PmbColumn columns[FLEXIBLE_ARRAY_MEMBER];
} PmbKeyDesc;

/* A stored key, or the leading columns of one. */
typedef struct PmbKey
{
	const char *data;
	uint16 len;
	uint16 ordered_len;
	uint16 natts; /* key columns */
} PmbKey;

/* An index row. */
typedef struct PmbEntry
{
	PmbKey key;
	PmbTid tid;
	uint8 fingerprint;
} PmbEntry;

/* A key's columns.  Values passed by reference point into the key or here. */
typedef struct PmbDatums
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	union
	{
		/* A value that has a residue is here twice. */
		char bytes[PMB_MAX_KEY_SIZE + PMB_MAX_ORDERED + 4 * INDEX_MAX_KEYS * MAXIMUM_ALIGNOF];
		double force_align;
	} space;
} PmbDatums;

/* A key that has just been formed. */
typedef struct PmbKeyBuffer
{
	PmbKey key;
	uint8 fingerprint;

	/*
	 * The bytes that hold the key columns, if every equal key has the same
	 * ones and the same fingerprint.  Otherwise zero.
	 */
	uint16 match_len;
	char data[PMB_MAX_KEY_SIZE + PMB_KEY_SLACK];
} PmbKeyBuffer;

/* describe.c */
extern PmbKeyDesc *pmb_key_describe(Relation index, const PmbStorage *storage);
extern PmbKeyFormat pmb_key_format(const PmbKeyDesc *desc);
extern PmbKeyFormat pmb_key_format_1(const PmbKeyDesc *today, uint32 signature);
extern void pmb_key_adopt(PmbKeyDesc *desc, const PmbKeyFormat *format);

/* encode.c */
extern int pmb_encode_ordered(const PmbKeyDesc *desc, int natts,
							  const Datum *values, const bool *isnull, char *to);
extern PmbKey pmb_key_encode(const PmbKeyDesc *desc, int natts,
							 const Datum *values, const bool *isnull, char *to);
extern bool pmb_key_encode_match(const PmbKeyDesc *desc, const Datum *values,
								 const bool *isnull, char *to, PmbKey *key);
extern PmbKey pmb_key_encode_row(const PmbKeyDesc *desc, const Datum *values,
								 const bool *isnull, char *to);
extern void pmb_key_add_residues(const PmbKeyDesc *desc, const Datum *values,
								 const bool *isnull, char *to, PmbKey *key);

/* decode.c */
extern int pmb_key_decode(const PmbKeyDesc *desc, const PmbKey *key, int natts,
						  PmbDatums *datums);
extern void pmb_key_decode_row(const PmbKeyDesc *desc, const PmbKey *key, PmbDatums *datums);
extern bool pmb_key_decode_tuple(const PmbKeyDesc *desc, const char *key, int len, IndexTuple tuple);
extern int pmb_key_later_offset(const PmbKeyDesc *desc, const PmbKey *key);

/* form.c */
extern void pmb_key_form(const PmbKeyDesc *desc, Relation index, Relation heap,
						 const Datum *values, const bool *isnull, ItemPointer tid,
						 PmbKeyBuffer *buffer);
extern bool pmb_key_form_match(const PmbKeyDesc *desc, const Datum *values,
							   const bool *isnull, PmbKeyBuffer *buffer);

/* Is the order of the keys beyond the reach of collations and user-defined functions? */
static inline bool
pmb_is_ordered_by_bytes(const PmbKeyDesc *desc)
{
	return desc->nordered == desc->nkeys;
}

/* Has a row nothing after its key columns, neither included ones nor residues? */
static inline bool
pmb_is_all_key(const PmbKeyDesc *desc)
{
	return desc->natts == desc->nkeys && desc->lossy == 0;
}

/* Does a unique index forbid a second row with this key? */
static inline bool
pmb_must_be_unique(Relation index, const bool *isnull)
{
	return index->rd_index->indnullsnotdistinct ||
		   memchr(isnull, true, IndexRelationGetNumberOfKeyAttributes(index)) == NULL;
}

/* A memcpy that needs no call for short keys, since it copies their slack too. */
static inline void
pmb_copy_with_slack(char *to, const char *from, int len)
{
	int second = Max(len - PMB_KEY_SLACK, 0);

	if (unlikely(second > PMB_KEY_SLACK))
	{
		memcpy(to, from, len);
		return;
	}
	memcpy(to, from, PMB_KEY_SLACK);
	memcpy(to + second, from + second, PMB_KEY_SLACK);
}

static inline PmbTid
pmb_tid_from_pointer(ItemPointer pointer)
{
	return (PmbTid) ItemPointerGetBlockNumberNoCheck(pointer) << 16 |
		   ItemPointerGetOffsetNumberNoCheck(pointer);
}

static inline void
pmb_tid_to_pointer(PmbTid tid, ItemPointer pointer)
{
	ItemPointerSet(pointer, (BlockNumber) (tid >> 16), (OffsetNumber) tid);
}

static inline PmbTid
pmb_tid_read(const char *from)
{
	uint32 block;

	memcpy(&block, from, sizeof(block));
	return (PmbTid) pg_ntoh32(block) << 16 | pg_ntoh16(pmb_get16(from + sizeof(block)));
}

static inline char *
pmb_tid_write(char *to, PmbTid tid)
{
	uint32 block = pg_hton32((uint32) (tid >> 16));

	memcpy(to, &block, sizeof(block));
	return pmb_put16(to + sizeof(block), pg_hton16((uint16) tid));
}

/*
 * Of the bytes that hold the key columns, or of those after a prefix whose CRC
 * is given.  Never PMB_NO_FINGERPRINT.
 */
static inline uint8
pmb_fingerprint(uint32 prefix_crc, const char *data, int len)
{
	/* A CRC is linear: without mixing, some patterns of keys would collide. */
	return 1 + (((uint64) murmurhash32(pmb_crc(prefix_crc, data, len)) * 255) >> 32);
}

/* The length of the ordered part of a whole key of len bytes that ends here. */
static inline int
pmb_ordered_len(const PmbKeyDesc *desc, const char *end, int len)
{
	uint8 last;

	if (likely(desc->ordered_len >= 0))
		return desc->ordered_len;
	last = end[-1];
	if (last < 0x80)
		return len - 1 - last;
	return len - 2 - ((last & 0x7f) << 8 | (uint8) end[-2]);
}

static inline PmbKey
pmb_whole_key(const PmbKeyDesc *desc, const char *data, int len)
{
	return (PmbKey){data, len, pmb_ordered_len(desc, data + len, len), desc->nkeys};
}

/*
 * The first eight of len ordered bytes, padded with zeros.  Heads that differ
 * order their keys, so most comparisons need nothing else.
 */
static inline uint64
pmb_head(const char *ordered, int len)
{
	if (likely(len >= 8))
		return pmb_get_big_endian(ordered);
	return len <= 0 ? 0 : pmb_get_big_endian(ordered) & ~(PG_UINT64_MAX >> (8 * len));
}

#endif /* PMB_KEY_KEY_H */
