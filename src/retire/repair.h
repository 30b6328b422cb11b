/*
 * repair.h
 *	  Writing anew a directory page that the device cannot read.
 */
#ifndef PMB_RETIRE_REPAIR_H
#define PMB_RETIRE_REPAIR_H

#include "cache/handle.h"

extern void pmb_repair_directory(PmbHandle *handle, uint32 page);

#endif /* PMB_RETIRE_REPAIR_H */
