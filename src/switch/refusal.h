/*
 * refusal.h
 *	  Why an index cannot be switched.
 */
#ifndef PMB_SWITCH_REFUSAL_H
#define PMB_SWITCH_REFUSAL_H

#include "switch/request.h"

extern bool pmb_check_switch(List *members, const PmbSwitchRequest *request, int level);
extern void pmb_check_not_catalog(Oid table);
extern const char *pmb_foresee_refusal(Oid index, PmbObstacleFinder find_obstacle);

#endif /* PMB_SWITCH_REFUSAL_H */
