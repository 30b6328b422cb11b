/*
 * tuple.c
 *	  Handing keys to an index-only scan, as index tuples.
 *
 * btree returns a pointer into its page, so every instruction here is a loss against it.
 * Keys are decoded in groups, which settles once what they have in common.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "key/codec.h"
#include "read/scan.h"

#define MAX_TUPLE_SIZE (IndexInfoFindDataOffset(INDEX_NULL_MASK) + sizeof(((PmbDatums *) NULL)->space))

/* No further key is taken once the keys, or their tuples, have so many bytes. */
#define GROUP_BYTES 1536
#define GROUP_KEYS	32

StaticAssertDecl(GROUP_KEYS *PMB_NUMERIC_TUPLE <= GROUP_BYTES, "a group of the shortest tuples needs no check for room");

static pg_noinline void
allocate(PmbScan *state, const PmbKeyDesc *desc)
{
	Size size = IndexInfoFindDataOffset(INDEX_NULL_MASK);

	/* Keys of floats and intervals vary in length, but their tuples do not. */
	for (int i = 0; i < desc->natts; i++)
		size += desc->columns[i].len > 0 ? MAXALIGN(desc->columns[i].len) : MAX_TUPLE_SIZE;
	state->tuple_space = MemoryContextAlloc(GetMemoryChunkContext(state), GROUP_BYTES + Min(size, MAX_TUPLE_SIZE) + PMB_KEY_SLACK);
}

/* Store a value at an offset of a tuple, or at the next that is aligned for it.  Returns where it ends. */
static inline Size
store_value(char *tuple, Size offset, const PmbColumn *column, Datum value)
{
	Pointer from = DatumGetPointer(value);
	Size len = column->len;

	if (column->len == -2)
		len = strlen(from) + 1;
	else if (column->len == -1)
		len = VARSIZE_ANY(from);

	/* Only zeros tell padding from a short header. */
	if (column->len != -1 || !VARATT_IS_SHORT(from))
	{
		memset(tuple + offset, 0, MAXIMUM_ALIGNOF);
		offset = TYPEALIGN(column->alignment, offset);
	}
	if (column->by_value)
		store_att_byval(tuple + offset, value, column->len);
	else
		memcpy(tuple + offset, from, len);
	return offset + len;
}

/* Unlike index_form_tuple, it neither allocates nor compresses. */
static pg_noinline void
fill_any(const PmbKeyDesc *desc, const char *data, int len, char *tuple)
{
	PmbKey key = pmb_whole_key(desc, data, len);
	PmbDatums row;
	int natts = desc->natts;
	uint32 present = 0;
	uint16 info = desc->fixed_len > 0 ? 0 : INDEX_VAR_MASK;
	Size offset;

	pmb_key_decode_row(desc, &key, &row);
	for (int i = 0; i < natts; i++)
		present |= (uint32) !row.isnull[i] << i;
	if (unlikely(present != PG_UINT32_MAX >> (32 - natts)))
	{
		info |= INDEX_NULL_MASK;
		for (int i = 0; i < sizeof(IndexAttributeBitMapData); i++)
			tuple[sizeof(IndexTupleData) + i] = (char) (present >> i * BITS_PER_BYTE);
	}

	offset = IndexInfoFindDataOffset(info);
	for (int i = 0; i < natts; i++)
	{
		if (present >> i & 1)
			offset = store_value(tuple, offset, &desc->columns[i], row.values[i]);
	}
	((IndexTuple) tuple)->t_info = info | offset;
}

/* The scan may stop at any entry, so it decodes no more than its last run took, or than it has taken. */
static inline int
count_to_decode(const PmbScan *state, int step)
{
	int64 likely_left = state->returned < state->last_run ? state->last_run - state->returned : state->returned + 1;
	int in_batch = step > 0 ? state->cursor.copy.nrefs - state->item : state->item + 1;

	return (int) Min(Min(likely_left, in_batch), GROUP_KEYS);
}

/* Has a leaf only keys of one column, and no NULL?  Its marker would not be in the prefix. */
static inline bool
has_only_values(const PmbKeyDesc *desc, const PmbLeafCopy *copy)
{
	return desc->natts == 1 && copy->shape.prefix > 0 && copy->key[0] == PMB_MARK_VALUE;
}

/* Joins eight bytes of a key, some of which may be in its leaf's prefix, in a register. */
typedef struct Joiner
{
	uint64 shared;
	int half; /* of a shift that may be by 64 */
} Joiner;

static inline Joiner
joiner_at(const PmbLeafCopy *copy, int offset)
{
	int len = copy->shape.prefix - offset;

	Assert(len >= 0);
	return (Joiner){pmb_head(copy->key + offset, len), Min(len, 8) * BITS_PER_BYTE / 2};
}

static inline uint64
join_word(Joiner joiner, const PmbLeafCopy *copy, const PmbRef *ref)
{
	return joiner.shared | pmb_get_big_endian(copy->page + ref->offset) >> joiner.half >> joiner.half;
}

/* Decode up to n keys of one integer or float.  Stops at a residue, and returns how many. */
static pg_attribute_always_inline int
decode_words(const PmbColumn *described, bool is_float, const PmbLeafCopy *copy, const PmbRef *ref, int step, int n, char *to, IndexTuple *tuples)
{
	const PmbColumn column = {.codec = described->codec, .len = described->len, .descending = described->descending};
	const Size offset = IndexInfoFindDataOffset(0);
	Joiner joiner = joiner_at(copy, 1);
	int key_len = 1 + column.len - copy->shape.prefix;
	int i = 0;

	for (; i < n && (!is_float || ref->key_len == key_len); i++, ref += step, tuples += step, to += offset + sizeof(uint64))
	{
		uint64 word = join_word(joiner, copy, ref);

		*tuples = (IndexTuple) to;
		(*tuples)->t_info = offset + column.len;
		store_att_byval(to + offset, is_float ? pmb_float_of(&column, word) : pmb_integer_of(&column, word), column.len);
	}
	return i;
}

/* Likewise for numerics, whose first two bytes are in the prefix.  A residue never is. */
static int
decode_numerics(const PmbColumn *column, const PmbLeafCopy *copy, const PmbRef *ref, int step, int n, char *to, IndexTuple *tuples)
{
	Joiner joiner = joiner_at(copy, 2);
	PmbNumericKey keys[GROUP_KEYS];

	for (int i = 0; i < n; i++, ref += step)
	{
		keys[i] = (PmbNumericKey){join_word(joiner, copy, ref), copy->shape.prefix + ref->key_len, copy->page[ref->offset + ref->key_len - 2]};
		tuples[i * step] = (IndexTuple) (to + i * PMB_NUMERIC_TUPLE);
	}
	return pmb_numeric_decode_tuples(column, copy->key, keys, n, to);
}

/* Put an entry's whole key in a buffer that has slack. */
static inline void
join_key(const PmbLeafCopy *copy, const PmbRef *ref, char *to)
{
	memcpy(to, copy->key, PMB_KEY_SLACK);
	if (unlikely(copy->shape.prefix > PMB_KEY_SLACK))
		pmb_copy_with_slack(to, copy->key, copy->shape.prefix);
	pmb_copy_with_slack(to + copy->shape.prefix, copy->page + ref->offset, ref->key_len);
}

/*
 * Likewise for ascending strings, each joined to the prefix in its tuple.  The datum's header then
 * takes the place of the marker.  Stops at a key that has more than its ordered part.
 */
static int
decode_strings(const PmbColumn *column, const PmbLeafCopy *copy, const PmbRef *ref, int step, int n, char *to, IndexTuple *tuples)
{
	const Size offset = IndexInfoFindDataOffset(0);
	const char *limit = to + GROUP_BYTES;
	int extra = 2 + pmb_string_end_len(column); /* with the marker and the trailer */
	int i = 0;

	for (; i < n && to <= limit; i++, ref += step)
	{
		int len = copy->shape.prefix + ref->key_len - extra;

		if (unlikely(len < 0 || copy->page[ref->offset + ref->key_len - 1] != 0))
			break;
		join_key(copy, ref, to + offset + VARHDRSZ - 1);
		SET_VARSIZE(to + offset, VARHDRSZ + len);
		((IndexTuple) to)->t_info = INDEX_VAR_MASK | (offset + VARHDRSZ + len);
		tuples[i * step] = (IndexTuple) to;
		to += MAXALIGN(offset + VARHDRSZ + len);
	}

	/* In a loop of its own, or each load would wait for the stores before it. */
	for (int j = 0; j < i && column->codec == PMB_CODEC_BYTEA; j++)
	{
		char *datum = (char *) tuples[j * step] + offset;

		if (pmb_has_zero(VARDATA(datum), (int) VARSIZE(datum) - VARHDRSZ))
			tuples[j * step]->t_info -= pmb_bytea_unescape(datum);
	}
	return i;
}

/* Decode up to n keys of a leaf that has only values, if their type has a short way.  Returns how many. */
static inline int
decode_values(const PmbColumn *column, const PmbLeafCopy *copy, const PmbRef *ref, int step, int n, char *to, IndexTuple *tuples)
{
	if (pmb_is_integer_codec(column->codec))
		return decode_words(column, false, copy, ref, step, n, to, tuples);
	if (column->codec == PMB_CODEC_FLOAT)
		return decode_words(column, true, copy, ref, step, n, to, tuples);
	if (column->codec == PMB_CODEC_NUMERIC && copy->shape.prefix >= 2)
		return decode_numerics(column, copy, ref, step, n, to, tuples);
	if (pmb_is_string_codec(column->codec) && !column->descending)
		return decode_strings(column, copy, ref, step, n, to, tuples);
	return 0;
}

/* Put the whole keys of up to n entries one after another, with a length of zero for a duplicate.  Returns how many. */
static inline int
join_keys(const PmbLeafCopy *copy, const PmbRef *ref, int step, int n, char *keys, uint16 *lengths)
{
	int prefix = copy->shape.prefix;
	uint32 previous = 0;
	int i = 0;

	for (char *to = keys; i < n && to < keys + GROUP_BYTES; to += lengths[i++], ref += step)
	{
		const char *suffix = copy->page + ref->offset;
		int len = ref->key_len;
		uint32 start;

		memcpy(&start, suffix, sizeof(start));
		if ((start == previous || len < sizeof(start)) && i > 0 && pmb_same_ref_key(copy, ref - step, ref))
		{
			lengths[i] = 0;
			continue;
		}
		previous = start;
		join_key(copy, ref, to);
		lengths[i] = prefix + len;
	}
	return i;
}

/* Decode the keys of up to n entries, and put their tuples in steps of 1 or -1.  Duplicates share one.  Returns how many. */
static int
decode_any(PmbScan *state, const PmbRef *refs, int step, int n, IndexTuple *tuples)
{
	const PmbKeyDesc *desc = state->conditions->desc;
	char keys[GROUP_BYTES + PMB_MAX_KEY_SIZE + PMB_KEY_SLACK];
	uint16 lengths[GROUP_KEYS];
	const char *key = keys;
	char *to = state->tuple_space;
	IndexTuple tuple = NULL;
	int i = 0;

	n = join_keys(&state->cursor.copy, refs, step, n, keys, lengths);
	for (; i < n && to <= state->tuple_space + GROUP_BYTES; key += lengths[i++], tuples += step)
	{
		if (lengths[i] > 0)
		{
			tuple = (IndexTuple) to;

			/* Keys that cannot be decoded straight into a tuple tend to have neighbours of their kind. */
			if (unlikely(state->is_indirect || !pmb_key_decode_tuple(desc, key, lengths[i], tuple)))
			{
				state->is_indirect = true;
				fill_any(desc, key, lengths[i], to);
			}
			to += MAXALIGN(IndexTupleSize(tuple));
		}
		*tuples = tuple;
	}
	return i;
}

/* Decode the scan's current item, and some that follow it in steps of 1 or -1. */
void
pmb_decode_tuples(PmbScan *state, int step)
{
	const PmbKeyDesc *desc = state->conditions->desc;
	const PmbLeafCopy *copy = &state->cursor.copy;
	const PmbRef *ref = &copy->refs[state->item];
	IndexTuple *tuples = &state->decoded[state->item];
	int wanted = count_to_decode(state, step);
	int n = 0;

	if (unlikely(state->tuple_space == NULL))
		allocate(state, desc);
	if (has_only_values(desc, copy))
		n = decode_values(desc->columns, copy, ref, step, wanted, state->tuple_space, tuples);
	if (n == 0)
		n = decode_any(state, ref, step, wanted, tuples);
	state->first_decoded = step > 0 ? state->item : state->item - n + 1;
	state->ndecoded = n;
}
