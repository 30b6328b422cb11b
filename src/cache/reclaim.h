/*
 * reclaim.h
 *	  Choosing what leaves memory.
 */
#ifndef PMB_CACHE_RECLAIM_H
#define PMB_CACHE_RECLAIM_H

extern bool pmb_reclaim(void);
extern void pmb_reclaim_idle(void);

#endif /* PMB_CACHE_RECLAIM_H */
