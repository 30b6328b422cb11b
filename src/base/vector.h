/*
 * vector.h
 *	  Searches that use the processor's vector instructions where it has them.
 */
#ifndef PMB_BASE_VECTOR_H
#define PMB_BASE_VECTOR_H

/* Defining PMB_PORTABLE runs on x86-64 the code that other processors get. */
#if defined(__x86_64__) && !defined(PMB_PORTABLE)
#define PMB_X86
#endif

/* Arrays of heads are padded to a multiple of this, with PG_UINT64_MAX. */
#define PMB_HEAD_STRIDE 4

/* pmb_match_bytes looks at this many. */
#define PMB_MATCH_STRIDE 16

/* How many of n heads, in any order, are less than the value. */
extern int (*pmb_count_below)(const uint64 *heads, int n, uint64 value);

extern void pmb_vector_init(void);

#ifdef PMB_X86
#include <emmintrin.h>
#endif

/* A mask of the bytes that equal the value. */
static inline uint32
pmb_match_bytes(const char *bytes, uint8 value)
{
#ifdef PMB_X86
	__m128i loaded = _mm_loadu_si128((const __m128i *) bytes);

	return _mm_movemask_epi8(_mm_cmpeq_epi8(loaded, _mm_set1_epi8((char) value)));
#else
	uint32 mask = 0;

	for (int i = 0; i < PMB_MATCH_STRIDE; i++)
		mask |= (uint32) ((uint8) bytes[i] == value) << i;
	return mask;
#endif
}

/* Is one of a few bytes zero?  It reads up to PMB_MATCH_STRIDE beyond them. */
static inline bool
pmb_has_zero(const char *bytes, int len)
{
	uint32 mask = 0;

	for (; len >= PMB_MATCH_STRIDE; len -= PMB_MATCH_STRIDE, bytes += PMB_MATCH_STRIDE)
		mask |= pmb_match_bytes(bytes, 0);
	return (mask | (pmb_match_bytes(bytes, 0) & ((1U << len) - 1))) != 0;
}

static inline void
pmb_prefetch(const void *start, Size len)
{
	for (Size offset = 0; offset < len; offset += 64)
		__builtin_prefetch((const char *) start + offset);
}

#endif /* PMB_BASE_VECTOR_H */
