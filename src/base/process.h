/*
 * process.h
 *	  Background processes that are started for one task.
 */
#ifndef PMB_BASE_PROCESS_H
#define PMB_BASE_PROCESS_H

#include "postmaster/bgworker.h"

extern BackgroundWorkerHandle *pmb_process_start(const char *name, const char *function, const void *task, Size len, bool notify);
extern void pmb_process_begin(void);

#endif /* PMB_BASE_PROCESS_H */
