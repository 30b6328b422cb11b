/*
 * pace.h
 *	  How long a version stays open.
 */
#ifndef PMB_RETIRE_PACE_H
#define PMB_RETIRE_PACE_H

#include "cache/handle.h"

extern bool pmb_pace_is_due(const PmbTree *tree);
extern void pmb_pace(PmbHandle *handle);
extern bool pmb_pace_flush(PmbTree *tree, bool on_disk);
extern bool pmb_has_version_due(PmbTree *tree, TimestampTz now);
extern void pmb_pace_writer(PmbHandle *handle);

#endif /* PMB_RETIRE_PACE_H */
