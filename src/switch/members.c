/*
 * members.c
 *	  Listing and locking an index and its partitions.
 *
 * The order of the locks is core's: a table before its indexes, and a
 * partitioned table before its partitions.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "switch/members.h"

/* Wait without a catalog snapshot, for which the lock's holder may be waiting in a concurrent build. */
void
pmb_lock_relation(Oid relid, LOCKMODE mode)
{
	InvalidateCatalogSnapshot();
	LockRelationOid(relid, mode);
}

/* Lock an index and its table.  Returns the table, or InvalidOid with nothing locked if the index is gone. */
Oid
pmb_lock_index(Oid index, LOCKMODE mode)
{
	Oid table = IndexGetRelation(index, true);

	if (!OidIsValid(table))
		return InvalidOid;
	pmb_lock_relation(table, mode);
	pmb_lock_relation(index, mode);
	if (SearchSysCacheExists1(INDEXRELID, ObjectIdGetDatum(index)))
		return table;
	UnlockRelationOid(index, mode);
	UnlockRelationOid(table, mode);
	return InvalidOid;
}

static PmbMember *
lock_member(Oid index, PmbMember *parent, LOCKMODE mode)
{
	Oid table = pmb_lock_index(index, mode);
	PmbMember *member;

	if (!OidIsValid(table))
		return NULL;
	member = palloc(sizeof(PmbMember));
	*member = (PmbMember){
		.parent = parent,
		.table = table,
		.index = index,
		.partitioned = get_rel_relkind(index) == RELKIND_PARTITIONED_INDEX,
	};
	return member;
}

/* REINDEX CONCURRENTLY may replace a partition's index while we wait, since it does not lock the parent. */
static List *
lock_children(PmbMember *parent, LOCKMODE mode)
{
	for (;;)
	{
		List *indexes = find_inheritance_children(parent->index, NoLock);
		List *children = NIL;
		ListCell *lc;

		foreach(lc, indexes)
		{
			PmbMember *child = lock_member(lfirst_oid(lc), parent, mode);

			if (child != NULL)
				children = lappend(children, child);
		}
		if (equal(indexes, find_inheritance_children(parent->index, NoLock)))
			return children;
		pmb_unlock_members(children, mode);
	}
}

/* Lock an index, its partitions and their tables.  Returns PmbMembers, parents first, or NIL if the index is gone. */
List *
pmb_lock_members(Oid root, LOCKMODE mode)
{
	PmbMember *first = lock_member(root, NULL, mode);
	List *members = first != NULL ? list_make1(first) : NIL;

	for (int i = 0; i < list_length(members); i++)
	{
		PmbMember *member = list_nth(members, i);

		if (member->partitioned)
			members = list_concat(members, lock_children(member, mode));
	}
	return members;
}

void
pmb_unlock_members(List *members, LOCKMODE mode)
{
	ListCell *lc;

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		UnlockRelationOid(member->index, mode);
		UnlockRelationOid(member->table, mode);
	}
}
