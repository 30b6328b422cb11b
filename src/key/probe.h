/*
 * probe.h
 *	  Positions in the order of an index, and comparing them with stored keys.
 *
 * A probe is a cut between entries.  It gives values for some leading columns
 * and says on which side of the entries with those values it lies.  With no
 * columns it is an end of the index.
 */
#ifndef PMB_KEY_PROBE_H
#define PMB_KEY_PROBE_H

#include "key/key.h"

typedef enum PmbSide
{
	PMB_BEFORE = -1,
	PMB_AT_TID = 0, /* just before the entry with this key and TID */
	PMB_AFTER = 1
} PmbSide;

/* A value to compare with one column. */
typedef struct PmbValue
{
	Datum datum;
	bool isnull;
	FmgrInfo *cross; /* compares the column with it, if its type is another */
} PmbValue;

typedef struct PmbProbe
{
	const char *ordered;
	int ordered_len;
	int natts;
	int nordered; /* leading columns that the ordered bytes settle */
	PmbSide side;
	PmbTid tid;
	const PmbValue *values; /* needed only if nordered < natts */
} PmbProbe;

/* Room for what a probe points to. */
typedef struct PmbProbeSpace
{
	PmbValue values[INDEX_MAX_KEYS];
	PmbDatums datums;
} PmbProbeSpace;

extern int pmb_compare_value(const PmbColumn *column, const PmbValue *value,
							 Datum stored, bool stored_null);
extern int pmb_compare_rest(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbKey *key);
extern int pmb_compare_keys(const PmbKeyDesc *desc, const PmbKey *a, const PmbKey *b);
extern int pmb_compare_entries(const PmbKeyDesc *desc, const PmbEntry *a, const PmbEntry *b);

extern void pmb_probe_from_values(const PmbKeyDesc *desc, const PmbValue *values, int natts,
								  PmbSide side, char *ordered, PmbProbe *probe);
extern void pmb_probe_from_key(const PmbKeyDesc *desc, const PmbKey *key, PmbSide side,
							   PmbTid tid, PmbProbeSpace *space, PmbProbe *probe);

/* Compare the columns that both have. */
static inline int
pmb_compare_columns(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbKey *key)
{
	int common = Min(probe->ordered_len, key->ordered_len);
	int order = common > 0 ? memcmp(probe->ordered, key->data, common) : 0;

	if (order != 0 || probe->nordered >= Min(probe->natts, key->natts))
		return order;
	return pmb_compare_rest(desc, probe, key);
}

static inline int
pmb_compare_side(const PmbProbe *probe, PmbTid tid)
{
	if (probe->side != PMB_AT_TID)
		return probe->side;
	return (probe->tid > tid) - (probe->tid < tid);
}

/* Is the entry left of the cut? */
static inline bool
pmb_probe_follows(const PmbKeyDesc *desc, const PmbProbe *probe, const PmbKey *key, PmbTid tid)
{
	int order = pmb_compare_columns(desc, probe, key);

	return (order != 0 ? order : pmb_compare_side(probe, tid)) > 0;
}

/*
 * The heads, after skip bytes that the probe shares with them, between which
 * keys need a full comparison.  Keys below *low are left of the cut, and keys
 * above *high are right of it.
 */
static inline void
pmb_probe_heads(const PmbProbe *probe, int skip, uint64 *low, uint64 *high)
{
	int len = probe->ordered_len - skip;

	*low = *high = pmb_head(probe->ordered + skip, len);
	if (len < 8 && (probe->side == PMB_AFTER || probe->nordered < probe->natts))
		*high |= len <= 0 ? PG_UINT64_MAX : PG_UINT64_MAX >> (8 * len);
}

#endif /* PMB_KEY_PROBE_H */
