/*
 * tie.c
 *	  Searching among fences whose heads decide nothing.
 *
 * Those of collated text have no heads, and the collation is slow.  But most such
 * keys, as e-mail addresses and tokens do, sort much as their bytes would without
 * case.  So the search guesses by the bytes, and asks the collation only whether
 * the guess was right.  A wrong one still narrows the search.
 */
#include "postgres.h"

#include "key/codec.h"
#include "key/fence.h"

/* Fences within so many bytes are fetched all at once. */
#define NEAR_FENCES 2048

/* Among fewer fences a guess saves nothing, since it takes two comparisons to confirm. */
#define FEWEST_TO_GUESS 4

typedef struct Tie
{
	const PmbKeyDesc *desc;
	const PmbFenceArray *array;
	const PmbProbe *probe;
	bool backward;
	bool has_guessed;
} Tie;

static inline const PmbFence *
fence_at(const PmbFenceArray *array, int i)
{
	return *(PmbFence *const *) (array->fences + i * array->stride);
}

static inline bool
is_passed(const Tie *tie, int i)
{
	return pmb_compare_fence(tie->desc, tie->probe, fence_at(tie->array, i)) >= (int) tie->backward;
}

/* The probe's first value after its ordered part, if that is a collated string that can be read as it is.  Or NULL. */
static inline const text *
guessable_string(const PmbKeyDesc *desc, const PmbProbe *probe)
{
	const PmbValue *value;
	const text *string;

	if (probe->nordered != desc->nordered || probe->nordered == probe->natts)
		return NULL;
	value = &probe->values[desc->nordered];
	if (!desc->columns[desc->nordered].is_collated_string || value->isnull || value->cross != NULL)
		return NULL;
	string = (const text *) DatumGetPointer(value->datum);
	return VARATT_IS_COMPRESSED(string) || VARATT_IS_EXTERNAL(string) ? NULL : string;
}

/* Where most collations put a byte: signs first, then digits, then letters of either case. */
static inline int
usual_rank(uint8 byte)
{
	bool is_letter = (uint8) ((byte | 0x20) - 'a') < 26;
	bool is_sign = !is_letter & ((uint8) (byte - '0') >= 10) & (byte < 0x80);

	return (byte | is_letter << 5) - (is_sign << 7);
}

static inline int
compare_roughly(const text *a, const text *b)
{
	const uint8 *left = (const uint8 *) VARDATA_ANY(a);
	const uint8 *right = (const uint8 *) VARDATA_ANY(b);
	int left_len = VARSIZE_ANY_EXHDR(a);
	int right_len = VARSIZE_ANY_EXHDR(b);

	for (int i = 0; i < Min(left_len, right_len); i++)
	{
		if (left[i] != right[i] && usual_rank(left[i]) != usual_rank(right[i]))
			return usual_rank(left[i]) - usual_rank(right[i]);
	}
	return left_len - right_len;
}

/* is_passed, by the probe's string wherever that seems to settle it. */
static inline bool
seems_passed(Tie *tie, const text *string, int i)
{
	const PmbKeyDesc *desc = tie->desc;
	PmbKey key = pmb_fence_key(fence_at(tie->array, i));
	bool is_tied = key.natts > desc->nordered && key.ordered_len == tie->probe->ordered_len &&
				   (key.ordered_len == 0 || memcmp(key.data, tie->probe->ordered, key.ordered_len) == 0);
	const char *stored = is_tied ? pmb_first_in_place(desc, &key) : NULL;
	int order = stored != NULL ? compare_roughly(string, (const text *) stored) : 0;

	tie->has_guessed |= order != 0;
	return order == 0 ? is_passed(tie, i) : (order > 0) != desc->columns[desc->nordered].descending;
}

/* The first of some fences that the probe has not passed, or their end.  Given a string, it is only a guess. */
static pg_attribute_always_inline int
bisect(Tie *tie, const text *string, int from, int to)
{
	const PmbFenceArray *array = tie->array;

	while (from < to)
	{
		int middle = (from + to) / 2;

		__builtin_prefetch(array->fences + (from + middle) / 2 * array->stride);
		__builtin_prefetch(array->fences + (middle + 1 + to) / 2 * array->stride);
		if (string != NULL ? seems_passed(tie, string, middle) : is_passed(tie, middle))
			from = middle + 1;
		else
			to = middle;
	}
	return from;
}

/* Finish pmb_search_fences among the fences whose heads decide nothing. */
int
pmb_break_tie(const PmbKeyDesc *desc, const PmbFenceArray *array, const PmbProbe *probe,
			  bool backward, int from, int to)
{
	Tie tie = {desc, array, probe, backward};
	const char *first = (const char *) fence_at(array, from);
	Size span = (const char *) fence_at(array, to - 1) - first;
	const text *string = to - from >= FEWEST_TO_GUESS ? guessable_string(desc, probe) : NULL;

	/* Otherwise each step would wait for two cache misses in turn.  A node's fences, and those of the level above, lie together. */
	if (span < NEAR_FENCES)
		pmb_prefetch(first, span + 64);

	if (string != NULL)
	{
		int guess = bisect(&tie, string, from, to);

		if (tie.has_guessed && guess > from && !is_passed(&tie, guess - 1))
			to = guess - 1;
		else if (tie.has_guessed && guess < to && is_passed(&tie, guess))
			from = guess + 1;
		else
			return guess - 1;
	}
	return bisect(&tie, NULL, from, to) - 1;
}
