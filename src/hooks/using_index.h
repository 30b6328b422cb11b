/*
 * using_index.h
 *	  ALTER TABLE ... ADD PRIMARY KEY or UNIQUE USING INDEX, for a pmbtree.
 */
#ifndef PMB_HOOKS_USING_INDEX_H
#define PMB_HOOKS_USING_INDEX_H

#include "nodes/parsenodes.h"

extern void pmb_using_index_prepare(AlterTableStmt *statement, Oid table);
extern void pmb_using_index_check_done(const AlterTableStmt *statement);

#endif /* PMB_HOOKS_USING_INDEX_H */
