/*
 * warm.h
 *	  Having trees loaded before a query asks for them.
 */
#ifndef PMB_MAINTAIN_WARM_H
#define PMB_MAINTAIN_WARM_H

#include "cache/registry.h"

extern void pmb_warm_all(void);
extern void pmb_warm_begin(void);
extern void pmb_warm_tend(const PmbTreeRef *refs, int n, bool ticked);

#endif /* PMB_MAINTAIN_WARM_H */
