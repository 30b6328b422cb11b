/*
 * members.h
 *	  An index and its partitions, which are switched together.
 */
#ifndef PMB_SWITCH_MEMBERS_H
#define PMB_SWITCH_MEMBERS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

typedef struct PmbMember
{
	struct PmbMember *parent; /* NULL for the index that the command names */
	Oid table;
	Oid index;
	Oid twin; /* the index that will replace it, once there is one */
	bool partitioned;
} PmbMember;

extern void pmb_lock_relation(Oid relid, LOCKMODE mode);
extern Oid pmb_lock_index(Oid index, LOCKMODE mode);
extern List *pmb_lock_members(Oid root, LOCKMODE mode);
extern void pmb_unlock_members(List *members, LOCKMODE mode);

#endif /* PMB_SWITCH_MEMBERS_H */
