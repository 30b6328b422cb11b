/*
 * presplit.h
 *	  Splitting a full leaf that is on disk before an entry has to wait for it.
 */
#ifndef PMB_WRITE_PRESPLIT_H
#define PMB_WRITE_PRESPLIT_H

#include "cache/absent.h"

extern void pmb_presplit(PmbHandle *handle, Relation heap, const PmbSighting *filled);

#endif /* PMB_WRITE_PRESPLIT_H */
