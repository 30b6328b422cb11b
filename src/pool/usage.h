/*
 * usage.h
 *	  Reading a leaf's page so that the server sees it, and knowing when it came from the device.
 */
#ifndef PMB_POOL_USAGE_H
#define PMB_POOL_USAGE_H

#include <time.h>

#include "base/vector.h"
#include "pool/account.h"

/* An access that takes so many ticks, 5 to 10 microseconds, may have waited for a device. */
#define PMB_STALL_TICKS 20000

/* When an access to the mapping began. */
typedef struct PmbStopwatch
{
	uint64 ticks;
	instr_time time; /* only with track_io_timing */
} PmbStopwatch;

extern bool pmb_pool_stalled(PmbPool *pool, instr_time start);
extern void pmb_pool_get_from_device(PmbPool *pool, uint32 page, char *bytes);
extern bool pmb_pool_try_to_get(PmbPool *pool, uint32 page, char *bytes, bool from_device);
extern bool pmb_pool_has_cached(PmbPool *pool, uint32 page);
extern void pmb_pool_beware(PmbPool *pool);
extern bool pmb_pool_get_if_uncached(PmbPool *pool, uint32 page, char *bytes);

/* A clock of 2 to 4 GHz.  It needs no fence, since whatever follows a fault is executed anew. */
static inline uint64
pmb_ticks(void)
{
#ifdef PMB_X86
	return __builtin_ia32_rdtsc();
#else
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return 2 * ((uint64) now.tv_sec * 1000000000 + now.tv_nsec);
#endif
}

static inline PmbStopwatch
pmb_stopwatch_start(void)
{
	PmbStopwatch watch = {.time = pmb_io_start()};

	watch.ticks = pmb_ticks();
	pg_compiler_barrier();
	return watch;
}

/* Has an access to one page of the mapping had it read from the device?  If so, that is counted. */
static inline bool
pmb_stopwatch_saw_read(PmbPool *pool, PmbStopwatch watch)
{
	pg_compiler_barrier();
	return unlikely(pmb_ticks() - watch.ticks > PMB_STALL_TICKS) && pmb_pool_stalled(pool, watch.time);
}

/*
 * The bytes of a page, in the mapping or in the caller's buffer.  Sets whether they
 * had to be read from the device, which is counted.  A hit is left for the caller to count.
 */
static inline const char *
pmb_pool_fetch(PmbPool *pool, uint32 page, char *buffer, bool *from_device)
{
	const char *bytes;
	bool may_touch;
	PmbStopwatch watch;

	*from_device = false;
	if (unlikely(pool->reach == 0) && pmb_pool_glimpse(pool, page, buffer, from_device))
		return buffer;
	if (unlikely(*from_device))
	{
		pmb_pool_get_from_device(pool, page, buffer);
		return buffer;
	}
	may_touch = likely(pmb_pool_has_table(pool, page)) || pmb_pool_admit(pool, page);
	*from_device = unlikely(pool->wary > 0 || !may_touch) && pmb_pool_get_if_uncached(pool, page, buffer);
	if (unlikely(*from_device))
		return buffer;
	if (unlikely(!may_touch))
	{
		pmb_pool_get(pool, page, buffer);
		return buffer;
	}
	bytes = pmb_pool_address(pool, page);
	watch = pmb_stopwatch_start();
	(void) *(const volatile char *) bytes;
	*from_device = pmb_stopwatch_saw_read(pool, watch);
	return bytes;
}

#endif /* PMB_POOL_USAGE_H */
