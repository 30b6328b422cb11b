/*
 * catalog.h
 *	  Reading the catalogs from inside a command that is changing them.
 */
#ifndef PMB_HOOKS_CATALOG_H
#define PMB_HOOKS_CATALOG_H

#include "access/htup.h"

extern HeapTuple pmb_altered_row(Oid catalog, Oid oid_index, Oid object);

#endif /* PMB_HOOKS_CATALOG_H */
