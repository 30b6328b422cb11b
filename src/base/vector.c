/*
 * vector.c
 *	  Searches that use the processor's vector instructions where it has them.
 */
#include "postgres.h"

#include "base/vector.h"

static int
count_below_portable(const uint64 *heads, int n, uint64 value)
{
	int count = 0;

	for (int i = 0; i < n; i++)
		count += heads[i] < value;
	return count;
}

int (*pmb_count_below)(const uint64 *heads, int n, uint64 value) = count_below_portable;

#ifdef PMB_X86
#include <immintrin.h>

static int __attribute__((target("avx2")))
count_below_avx2(const uint64 *heads, int n, uint64 value)
{
	/* AVX2 compares only signed numbers. */
	__m256i sign = _mm256_set1_epi64x(PG_INT64_MIN);
	__m256i limit = _mm256_xor_si256(_mm256_set1_epi64x((int64) value), sign);
	__m256i counts = _mm256_setzero_si256();
	__m128i halves;

	for (int i = 0; i < n; i += PMB_HEAD_STRIDE)
	{
		__m256i four = _mm256_loadu_si256((const __m256i *) (heads + i));

		counts = _mm256_sub_epi64(counts, _mm256_cmpgt_epi64(limit, _mm256_xor_si256(four, sign)));
	}
	halves = _mm_add_epi64(_mm256_castsi256_si128(counts), _mm256_extracti128_si256(counts, 1));
	return (int) (_mm_cvtsi128_si64(halves) + _mm_extract_epi64(halves, 1));
}
#endif

void
pmb_vector_init(void)
{
#ifdef PMB_X86
	if (__builtin_cpu_supports("avx2"))
		pmb_count_below = count_below_avx2;
#endif
}
