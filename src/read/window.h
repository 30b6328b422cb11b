/*
 * window.h
 *	  Reading the part of a leaf between two cuts, without copying or ordering the rest.
 */
#ifndef PMB_READ_WINDOW_H
#define PMB_READ_WINDOW_H

#include "read/leaf_copy.h"

/* Indexes what comes in pairs.  A direction is the end that it moves toward. */
typedef enum PmbEnd
{
	PMB_LOW,
	PMB_HIGH
} PmbEnd;

extern bool pmb_window_copy(PmbHandle *handle, PmbPlace place, bool skip_hinted, const PmbProbe *const *limits,
							PmbEnd toward, int wanted, PmbFence *stop, PmbLeafCopy *copy);
extern void pmb_window_select(const PmbKeyDesc *desc, PmbLeafCopy *copy, const PmbProbe *const *limits, bool ordered);

static inline PmbEnd
pmb_opposite(PmbEnd end)
{
	return end == PMB_LOW ? PMB_HIGH : PMB_LOW;
}

#endif /* PMB_READ_WINDOW_H */
