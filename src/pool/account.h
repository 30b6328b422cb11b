/*
 * account.h
 *	  Counting a pool's pages, and the time of its I/O, where the server counts buffers.
 */
#ifndef PMB_POOL_ACCOUNT_H
#define PMB_POOL_ACCOUNT_H

#include "executor/instrument.h"
#include "storage/bufmgr.h"

#include "pool/pool.h"

/* Count a page in one of BufferUsage's pairs of counters. */
#define PMB_COUNT_PAGE(pool, kind) \
	(unlikely(pmb_pool_is_local(pool)) ? pgBufferUsage.local_blks_##kind++ : pgBufferUsage.shared_blks_##kind++)

static inline bool
pmb_pool_is_local(const PmbPool *pool)
{
	return pool->storage->persistence == RELPERSISTENCE_TEMP;
}

static inline instr_time
pmb_io_start(void)
{
	instr_time start;

	INSTR_TIME_SET_ZERO(start);
	if (unlikely(track_io_timing))
		INSTR_TIME_SET_CURRENT(start);
	return start;
}

static inline instr_time
pmb_time_since(instr_time start)
{
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	return elapsed;
}

#endif /* PMB_POOL_ACCOUNT_H */
