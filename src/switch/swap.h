/*
 * swap.h
 *	  Putting twins in the place of their indexes.
 */
#ifndef PMB_SWITCH_SWAP_H
#define PMB_SWITCH_SWAP_H

#include "switch/request.h"

extern void pmb_swap_members(List *members, const PmbSwitchRequest *request);

#endif /* PMB_SWITCH_SWAP_H */
