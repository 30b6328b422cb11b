/*
 * collation.h
 *	  Operator classes that cannot serve a nondeterministic collation.
 */
#ifndef PMB_KEY_COLLATION_H
#define PMB_KEY_COLLATION_H

#include "utils/rel.h"

extern bool pmb_collation_conflicts(Oid family, Oid type, Oid collation);
extern void pmb_check_collations(Relation index);

#endif /* PMB_KEY_COLLATION_H */
