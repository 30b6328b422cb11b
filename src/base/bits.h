/*
 * bits.h
 *	  Bitmaps, unaligned integers and checksums.
 */
#ifndef PMB_BASE_BITS_H
#define PMB_BASE_BITS_H

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"

static inline bool
pmb_bit_test(const uint8 *bits, uint32 n)
{
	return (bits[n / 8] >> (n % 8)) & 1;
}

static inline void
pmb_bit_set(uint8 *bits, uint32 n)
{
	bits[n / 8] |= 1 << (n % 8);
}

static inline uint16
pmb_get16(const char *from)
{
	uint16 value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline char *
pmb_put16(char *to, uint16 value)
{
	memcpy(to, &value, sizeof(value));
	return to + sizeof(value);
}

/* memcpy of a few bytes.  For a length that it knows to be small, GCC would use a string instruction, which is slow to start. */
static inline void *
pmb_copy_few(void *to, const void *from, Size len)
{
	__asm__(""
			: "+r"(len));
	return memcpy(to, from, len);
}

/* Eight bytes as a number that orders as memcmp orders them. */
static inline uint64
pmb_get_big_endian(const char *from)
{
	uint64 value;

	memcpy(&value, from, sizeof(value));
	return pg_ntoh64(value);
}

/* Continue a CRC-32C.  The seed ties the result to a place. */
static inline uint32
pmb_crc(uint32 seed, const void *data, Size len)
{
	pg_crc32c crc = ~seed;

	COMP_CRC32C(crc, data, len);
	return ~crc;
}

static inline int
pmb_common_prefix(const char *a, const char *b, int limit)
{
	int n = 0;

	while (n < limit && a[n] == b[n])
		n++;
	return n;
}

#endif /* PMB_BASE_BITS_H */
