/*
 * twin.h
 *	  Defining an index's twin: its equal in another access method, which will replace it.
 */
#ifndef PMB_SWITCH_TWIN_H
#define PMB_SWITCH_TWIN_H

#include "switch/members.h"
#include "switch/request.h"

/* The endings of the names of a twin and of a replaced index.  They are REINDEX CONCURRENTLY's. */
#define PMB_TWIN_LABEL	   "ccnew"
#define PMB_REPLACED_LABEL "ccold"

extern void pmb_create_twin(PmbMember *member, const PmbSwitchRequest *request);

#endif /* PMB_SWITCH_TWIN_H */
