/*
 * opclass.h
 *	  Finding an operator class's counterpart in the other access method.
 */
#ifndef PMB_SWITCH_OPCLASS_H
#define PMB_SWITCH_OPCLASS_H

#include "utils/relcache.h"

extern Oid pmb_counterpart_class(Relation index, int column, Oid method);

#endif /* PMB_SWITCH_OPCLASS_H */
