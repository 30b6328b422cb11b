/*
 * concurrent.h
 *	  The switch beside readers and writers.
 */
#ifndef PMB_SWITCH_CONCURRENT_H
#define PMB_SWITCH_CONCURRENT_H

#include "switch/request.h"

extern void pmb_check_not_being_switched(Oid root);
extern void pmb_switch_concurrently(Oid root, const PmbSwitchRequest *request);

#endif /* PMB_SWITCH_CONCURRENT_H */
