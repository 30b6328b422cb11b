/*
 * rows.h
 *	  An index's catalog rows, where core has no function to read or set them.
 */
#ifndef PMB_SWITCH_ROWS_H
#define PMB_SWITCH_ROWS_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

extern Node *pmb_stored_expression(Relation index, AttrNumber column);
extern bool pmb_has_only_columns(Relation index);
extern bool pmb_backs_key(Relation index);
extern List *pmb_definition_stamp(Oid index);
extern void pmb_set_index_flag(Oid index, AttrNumber column, bool value);

#endif /* PMB_SWITCH_ROWS_H */
