/*
 * hypertable.h
 *	  Recognizing TimescaleDB's hypertables.
 */
#ifndef PMB_SWITCH_HYPERTABLE_H
#define PMB_SWITCH_HYPERTABLE_H

#include "nodes/pg_list.h"

extern List *pmb_hypertables(void);

#endif /* PMB_SWITCH_HYPERTABLE_H */
