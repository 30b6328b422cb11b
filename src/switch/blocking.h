/*
 * blocking.h
 *	  The switch that keeps writers out.
 */
#ifndef PMB_SWITCH_BLOCKING_H
#define PMB_SWITCH_BLOCKING_H

#include "switch/request.h"

extern void pmb_switch_blocking(List *members, const PmbSwitchRequest *request);

#endif /* PMB_SWITCH_BLOCKING_H */
