/*
 * interval.c
 *	  The codec of interval.
 *
 * Intervals compare by their span, with 30 days to a month and 24 hours to a day.
 * The bytes are the span's whole days and its remaining microseconds, five each.
 * The infinities have the least and the greatest span, and need no special case.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "key/codec.h"

#define FIELD_WIDTH (PMB_INTERVAL_WIDTH / 2)
#define FIELD_SHIFT (64 - 8 * FIELD_WIDTH)
#define DAYS_BIAS	(INT64CONST(1) << (8 * FIELD_WIDTH - 1))

typedef struct Span
{
	int64 days;
	int64 time; /* not negative, and less than a day */
} Span;

static inline Span
span_of(const Interval *interval)
{
	Span span = {(int64) interval->month * DAYS_PER_MONTH + interval->day + interval->time / USECS_PER_DAY,
				 interval->time % USECS_PER_DAY};

	return span.time < 0 ? (Span){span.days - 1, span.time + USECS_PER_DAY} : span;
}

static inline int32
clamp(int64 value)
{
	return (int32) Max(Min(value, PG_INT32_MAX), PG_INT32_MIN);
}

/* The difference of two timestamps has this form: days and time of one sign, and months only if the days overflow. */
static inline Interval
plainest_of(Span span)
{
	Interval interval;

	if (span.days < 0 && span.time > 0)
		span = (Span){span.days + 1, span.time - USECS_PER_DAY};
	interval.day = clamp(span.days);
	span.days -= interval.day;
	interval.month = clamp(span.days / DAYS_PER_MONTH);
	span.days -= (int64) interval.month * DAYS_PER_MONTH;
	interval.time = (int64) ((uint64) span.days * USECS_PER_DAY + span.time);
	return interval;
}

static inline char *
put_field(char *to, uint64 field)
{
	field = pg_hton64(field << FIELD_SHIFT);
	memcpy(to, &field, sizeof(field));
	return to + FIELD_WIDTH;
}

static inline int64
take_field(const PmbColumn *column, PmbReader *reader)
{
	uint64 word = pmb_get_big_endian(pmb_take(reader, FIELD_WIDTH));

	return (int64) ((column->descending ? ~word : word) >> FIELD_SHIFT);
}

char *
pmb_interval_encode(Datum value, char *to)
{
	Span span = span_of(DatumGetIntervalP(value));

	return put_field(put_field(to, span.days + DAYS_BIAS), span.time);
}

Datum
pmb_interval_decode(const PmbColumn *column, PmbReader *reader)
{
	Span span;

	span.days = take_field(column, reader) - DAYS_BIAS;
	span.time = take_field(column, reader);
	*(Interval *) reader->space = plainest_of(span);
	return pmb_keep_datum(reader, sizeof(Interval));
}

/* A difference modulo 2^32, as a number that is small if the difference is, whatever its sign. */
static inline uint32
zigzag(int32 to, int32 from)
{
	uint32 difference = (uint32) to - (uint32) from;

	return difference << 1 ^ -(difference >> 31);
}

static inline int32
add_zigzag(int32 from, uint32 step)
{
	return (int32) ((uint32) from + (step >> 1 ^ -(step & 1)));
}

/* How the months and the days differ from the plainest's.  The time follows from them. */
uint64
pmb_interval_residue(Datum value)
{
	const Interval *interval = DatumGetIntervalP(value);
	Interval plainest = plainest_of(span_of(interval));

	return (uint64) zigzag(interval->month, plainest.month) << 32 | zigzag(interval->day, plainest.day);
}

/* In place. */
Datum
pmb_interval_restore(Datum plainest, uint64 residue)
{
	Interval *interval = DatumGetIntervalP(plainest);
	int32 month = add_zigzag(interval->month, (uint32) (residue >> 32));
	int32 day = add_zigzag(interval->day, (uint32) residue);
	int64 days_added = ((int64) month - interval->month) * DAYS_PER_MONTH + day - interval->day;

	interval->time = (int64) (interval->time - (uint64) days_added * USECS_PER_DAY);
	interval->month = month;
	interval->day = day;
	return plainest;
}
