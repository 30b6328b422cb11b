/*
 * temperature.h
 *	  The temperature of key ranges, and the memory that hot ones get.
 */
#ifndef PMB_CACHE_TEMPERATURE_H
#define PMB_CACHE_TEMPERATURE_H

#include "cache/tree.h"

extern void pmb_temperature_tick(PmbTree *tree);

#endif /* PMB_CACHE_TEMPERATURE_H */
