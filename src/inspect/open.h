/*
 * open.h
 *	  Opening the index that an SQL function was given.
 */
#ifndef PMB_INSPECT_OPEN_H
#define PMB_INSPECT_OPEN_H

#include "cache/handle.h"

extern Relation pmb_try_open(Oid relid, LOCKMODE mode);
extern Relation pmb_open_argument(Oid relid, LOCKMODE mode);
extern bool pmb_is_readable(Relation rel);
extern void pmb_require_readable(Relation rel);

#endif /* PMB_INSPECT_OPEN_H */
