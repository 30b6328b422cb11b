/*
 * squeeze.c
 *	  A fresh packed leaf, in the form in which it is logged.
 *
 * Splits log every entry about one and a half times, which is most of what an
 * insert costs in WAL beyond btree's.  So the items are cut into lanes: the key
 * in words, then the TID's block and offset.  Each lane stores its values, or
 * the steps between them, in as few bits as their range needs.  Fingerprints
 * are computed again.  Random bigints take 60% of their size, ascending 10%.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "format/squeeze.h"

#define LANE_IS_STEPS 0x80

/* What fits a word beside the bits of an unfinished byte. */
#define MAX_PUT_BITS 57

typedef struct Header
{
	PmbPageHeader page;
	uint32 prefix_crc;
	uint16 count;
	uint8 width;
	uint8 hashed; /* 1 + the bytes of an item that a fingerprint covers, or 0 */
} Header;

/* On the wire: the mode and bits, the base and the first value, then the others. */
typedef struct Lane
{
	int offset; /* in the item */
	int len;
	bool steps;
	int bits;
	uint64 base;
} Lane;

typedef struct Output
{
	char *next;		/* the first byte that is not full */
	uint64 pending; /* ends in that byte's bits */
	int used;		/* how many those are */
} Output;

/* Move to the next lane, from one of no length at first.  False after the last. */
static inline bool
next_lane(Lane *lane, int width)
{
	int key_left;

	lane->offset += lane->len;
	key_left = width - PMB_TID_SIZE - lane->offset;
	if (key_left > 0)
		lane->len = Min(key_left, 8);
	else
		lane->len = key_left == 0 ? sizeof(BlockNumber) : sizeof(OffsetNumber);
	return lane->offset < width;
}

/* May read up to 8 bytes. */
static inline uint64
get_value(const char *from, int len)
{
	return pmb_get_big_endian(from) >> (64 - 8 * len);
}

static inline char *
put_value(char *to, uint64 value, int len)
{
	for (int i = len - 1; i >= 0; i--, value >>= 8)
		to[i] = (char) value;
	return to + len;
}

static inline int
lane_size(const Lane *lane, int count)
{
	return 1 + 2 * lane->len + (lane->bits * (count - 1) + 7) / 8;
}

static void
choose_coding(Lane *lane, const uint64 *values, int count)
{
	uint64 least = values[0];
	uint64 most = values[0];
	uint64 least_step = PG_UINT64_MAX;
	uint64 most_step = 0;
	uint64 range;

	/* A step down wraps around, so that steps win only where values ascend. */
	for (int i = 1; i < count; i++)
	{
		uint64 step = values[i] - values[i - 1];

		least = Min(least, values[i]);
		most = Max(most, values[i]);
		least_step = Min(least_step, step);
		most_step = Max(most_step, step);
	}
	lane->steps = count > 1 && most_step <= most - least && most_step - least_step < most - least;
	lane->base = lane->steps ? least_step : least;
	range = lane->steps ? most_step - least_step : most - least;
	lane->bits = range == 0 ? 0 : pg_leftmost_one_pos64(range) + 1;
}

/* Append up to MAX_PUT_BITS.  Storing a whole word each time spares a branch that would be random. */
static inline void
put_code(Output *out, uint64 code, int bits)
{
	uint64 word;

	out->pending = out->pending << bits | code;
	out->used += bits;
	word = pg_hton64(out->pending << (64 - out->used));
	memcpy(out->next, &word, sizeof(word));
	out->next += out->used / 8;
	out->used %= 8;
}

static void
put_bits(char *to, const Lane *lane, const uint64 *values, int count)
{
	Output out = {.next = to};
	uint64 step_mask = lane->steps ? PG_UINT64_MAX : 0;
	uint64 base = lane->base;
	int bits = lane->bits;

	for (int i = 1; i < count && bits > 0; i++)
	{
		uint64 code = values[i] - (values[i - 1] & step_mask) - base;

		if (bits <= MAX_PUT_BITS)
			put_code(&out, code, bits);
		else
		{
			put_code(&out, code >> 32, bits - 32);
			put_code(&out, (uint32) code, 32);
		}
	}
}

/* match_len is that of the keys, or 0 if they have no fingerprints.  Returns the size. */
int
pmb_squeeze(const PmbLeafImage *image, int match_len, char *to)
{
	int width = image->shape.width;
	int count = image->fill.count;
	Header header = {image->header, pmb_crc(0, image->fence->data, image->shape.prefix), count, width,
					 match_len > 0 ? 1 + match_len - image->shape.prefix : 0};
	const char *items = image->page + pmb_packed_offset(width, 0);
	char *next = (char *) memcpy(to, &header, sizeof(header)) + sizeof(header);
	uint64 values[PMB_MAX_SLOTS];

	for (Lane lane = {0}; count > 0 && next_lane(&lane, width); next += lane_size(&lane, count))
	{
		for (int i = 0; i < count; i++)
			values[i] = get_value(items + i * width + lane.offset, lane.len);
		choose_coding(&lane, values, count);
		*next = (char) (lane.bits | (lane.steps ? LANE_IS_STEPS : 0));
		put_bits(put_value(put_value(next + 1, lane.base, lane.len), values[0], lane.len), &lane, values, count);
	}
	return next - to;
}

static Header
read_header(const char *data)
{
	Header header;

	memcpy(&header, data, sizeof(header));
	return header;
}

static inline void
read_coding(Lane *lane, const char *from)
{
	lane->steps = (*from & LANE_IS_STEPS) != 0;
	lane->bits = (uint8) *from & ~LANE_IS_STEPS;
}

bool
pmb_squeezed_is_sound(const char *data, int len)
{
	int size = sizeof(Header);
	Header header;

	if (len < size || len > PMB_MAX_SQUEEZED)
		return false;
	header = read_header(data);
	if (header.width < PMB_TID_SIZE || header.width > PMB_MAX_WIDTH || header.page.zero != 0 ||
		header.count > pmb_packed_slots[header.width] || header.hashed > header.width)
		return false;

	for (Lane lane = {0}; header.count > 0 && next_lane(&lane, header.width); size += lane_size(&lane, header.count))
	{
		if (size >= len)
			return false;
		read_coding(&lane, data + size);
		if (lane.bits > 64)
			return false;
	}
	return size == len;
}

/* The two ranges of the page that it fills. */
void
pmb_squeezed_ranges(const char *data, PmbRange *ranges)
{
	Header header = read_header(data);

	pmb_packed_ranges(header.width, header.count, ranges);
}

static inline uint64
get_bits(const char *from, int position, int bits)
{
	const char *byte = from + position / 8;
	int shift = position % 8;
	uint64 word = pmb_get_big_endian(byte) << shift | (uint8) byte[8] >> (8 - shift);

	return bits == 0 ? 0 : word >> (64 - bits);
}

/* Fill those ranges of a private page. */
void
pmb_unsqueeze(const char *data, int len, char *page)
{
	Header header = read_header(data);
	char *items = page + pmb_packed_offset(header.width, 0);
	char padded[PMB_MAX_SQUEEZED + 2 * sizeof(uint64)];
	const char *next = padded + sizeof(header);

	memcpy(padded, data, len);
	memset(padded + len, 0, 2 * sizeof(uint64));
	memcpy(page, &header.page, sizeof(header.page));

	for (Lane lane = {0}; header.count > 0 && next_lane(&lane, header.width); next += lane_size(&lane, header.count))
	{
		const char *codes = next + 1 + 2 * lane.len;
		uint64 base = get_value(next + 1, lane.len);
		uint64 value = get_value(next + 1 + lane.len, lane.len);

		read_coding(&lane, next);
		put_value(items + lane.offset, value, lane.len);
		for (int i = 1; i < header.count; i++)
		{
			value = (lane.steps ? value : 0) + base + get_bits(codes, (i - 1) * lane.bits, lane.bits);
			put_value(items + i * header.width + lane.offset, value, lane.len);
		}
	}

	for (int i = 0; i < header.count; i++)
	{
		uint8 fingerprint = PMB_NO_FINGERPRINT;

		if (header.hashed > 0)
			fingerprint = pmb_fingerprint(header.prefix_crc, items + i * header.width, header.hashed - 1);
		page[pmb_fingerprint_offset(true, i)] = (char) fingerprint;
	}
}
