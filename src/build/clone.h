/*
 * clone.h
 *	  Giving a copy of an index its pool.
 */
#ifndef PMB_BUILD_CLONE_H
#define PMB_BUILD_CLONE_H

#include "base/storage.h"

extern void pmb_clone_settle(const PmbStorage *storage);
extern void pmb_clone_bundles(const PmbStorage *from, const PmbStorage *to);
extern void pmb_clone_pool(const PmbStorage *from, const PmbStorage *to);

#endif /* PMB_BUILD_CLONE_H */
