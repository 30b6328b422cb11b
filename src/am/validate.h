/*
 * validate.h
 *	  Checks on operator classes and families.
 */
#ifndef PMB_AM_VALIDATE_H
#define PMB_AM_VALIDATE_H

#include "nodes/pg_list.h"

extern bool pmb_validate(Oid opclassoid);
extern void pmb_adjust_members(Oid opfamilyoid, Oid opclassoid,
							   List *operators, List *functions);

#endif /* PMB_AM_VALIDATE_H */
