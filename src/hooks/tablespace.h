/*
 * tablespace.h
 *	  Carrying pools along when core copies an index or a database.
 */
#ifndef PMB_HOOKS_TABLESPACE_H
#define PMB_HOOKS_TABLESPACE_H

#include "access/htup.h"

#include "base/storage.h"

/* copy.c */
extern void pmb_copy_hooks_init(void);
extern void pmb_clone_pool(const PmbStorage *from, const PmbStorage *to);
extern HeapTuple pmb_altered_row(Oid catalog, Oid oid_index, Oid object);

/* copydb.c */
extern void pmb_database_hooks_init(void);

#endif /* PMB_HOOKS_TABLESPACE_H */
