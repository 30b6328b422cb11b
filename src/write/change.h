/*
 * change.h
 *	  Logging a change to a leaf, and making it.
 */
#ifndef PMB_WRITE_CHANGE_H
#define PMB_WRITE_CHANGE_H

#include "cache/access.h"
#include "retire/provide.h"

extern PmbNeed pmb_change(PmbHandle *handle, PmbPlace place, PmbRecord *records, int nrecords);

#endif /* PMB_WRITE_CHANGE_H */
