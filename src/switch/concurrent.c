/*
 * concurrent.c
 *	  The switch beside readers and writers.
 *
 * The steps are REINDEX CONCURRENTLY's: build a twin, swap, drop the old index.
 * But all partitions are swapped in one transaction, since a dump of a
 * partitioned index of mixed methods would not restore.  While their twins are
 * built, only the partition at hand is locked, so that others can be vacuumed,
 * added and dropped.  Each round catches up with what happened in the last.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "commands/event_trigger.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/pg_rusage.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "switch/concurrent.h"
#include "switch/leftovers.h"
#include "switch/refusal.h"
#include "switch/rows.h"
#include "switch/steps.h"
#include "switch/swap.h"
#include "switch/twin.h"

/* A twin that is ready for the swap, unless it or its index has been altered since. */
typedef struct Built
{
	Oid index;
	Oid twin;
	List *stamp;
} Built;

static List *
stamp_pair(Oid index, Oid twin)
{
	return list_concat(pmb_definition_stamp(index), pmb_definition_stamp(twin));
}

/* An expression or a predicate might read other tables. */
static bool
reads_only_columns(Oid relid)
{
	Relation index = index_open(relid, NoLock);
	bool result = pmb_has_only_columns(index);

	index_close(index, NoLock);
	return result;
}

/* Commit a new twin, and make it complete for every snapshot.  Core runs its functions as the table's owner. */
static void
fill_twin(const PmbMember *member)
{
	List *tables = list_make1_oid(member->table);
	bool can_be_ignored = reads_only_columns(member->index);
	TransactionId oldest_seen;

	pmb_next_step(can_be_ignored);
	pmb_wait_for_lockers(tables, ShareLock, PROGRESS_CREATEIDX_PHASE_WAIT_1);
	pmb_take_snapshot();
	index_concurrently_build(member->table, member->twin);

	pmb_next_step(can_be_ignored);
	pmb_wait_for_lockers(tables, ShareLock, PROGRESS_CREATEIDX_PHASE_WAIT_2);
	pmb_take_snapshot();
	oldest_seen = GetActiveSnapshot()->xmin;
	validate_index(member->table, member->twin, GetActiveSnapshot());

	pmb_next_step(false);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_PHASE, PROGRESS_CREATEIDX_PHASE_WAIT_3);
	WaitForOlderSnapshots(oldest_seen, true);
}

/* Build a member's twin, and add it to the list.  A member that has been dropped is passed over. */
static List *
build_twin(PmbMember *member, const PmbSwitchRequest *request, List *built)
{
	Built *entry;
	List *held;
	List *stamp;
	PGRUsage start;

	pg_rusage_init(&start);
	pmb_next_step(false);
	if (!OidIsValid(pmb_lock_index(member->index, ShareUpdateExclusiveLock)))
		return built;
	pmb_take_snapshot();
	pmb_create_twin(member, request);
	pmb_start_progress(member->table, member->twin, request);
	held = list_make3_oid(member->table, member->index, member->twin);
	pmb_hold_relations(held);

	fill_twin(member);
	stamp = stamp_pair(member->index, member->twin);
	if (request->verbose)
		ereport(INFO,
				(errmsg("replacement for index \"%s\" was built", get_rel_name(member->index)),
				 errdetail_internal("%s", pg_rusage_show(&start))));
	pmb_release_relations(held);

	entry = palloc(sizeof(Built));
	*entry = (Built){member->index, member->twin, stamp};
	return lappend(built, entry);
}

/* Give locked members the twins that still fit them.  Returns the OIDs of the other twins, and forgets those. */
static List *
assign_twins(List *members, List **built)
{
	List *useless = NIL;
	ListCell *lc;

	foreach(lc, *built)
	{
		Built *entry = lfirst(lc);
		PmbMember *owner = NULL;
		ListCell *member;

		foreach(member, members)
		{
			if (((PmbMember *) lfirst(member))->index == entry->index)
				owner = lfirst(member);
		}
		if (owner != NULL)
			pmb_lock_relation(entry->twin, ShareUpdateExclusiveLock);
		if (owner != NULL && equal(entry->stamp, stamp_pair(entry->index, entry->twin)))
			owner->twin = entry->twin;
		else
		{
			/* One that has been attached to another index is that index's. */
			if (!get_rel_relispartition(entry->twin))
				useless = lappend_oid(useless, entry->twin);
			*built = foreach_delete_current(*built, lc);
		}
	}
	return useless;
}

static List *
lock_members_again(Oid root, const char *name)
{
	List *members;

	pmb_next_step(false);
	members = pmb_lock_members(root, ShareUpdateExclusiveLock);
	if (members == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("index \"%s\" was dropped or replaced while it was being switched", name)));
	pmb_take_snapshot();
	return members;
}

/* Returns the members, locked, once nothing is left over and each one that has storage has its twin. */
static List *
build_twins(Oid root, const PmbSwitchRequest *request)
{
	const char *name = get_rel_name(root);
	List *built = NIL;

	for (;;)
	{
		List *members = lock_members_again(root, name);
		List *useless = assign_twins(members, &built);
		bool is_complete = true;
		ListCell *lc;

		pmb_check_switch(members, request, ERROR);
		useless = list_concat_unique_oid(useless, pmb_find_leftovers(members));
		if (useless != NIL)
		{
			pmb_drop_concurrently(useless);
			continue;
		}
		foreach(lc, members)
		{
			PmbMember *member = lfirst(lc);

			if (member->partitioned || OidIsValid(member->twin))
				continue;
			built = build_twin(member, request, built);
			is_complete = false;
		}
		if (is_complete)
			return members;
	}
}

static bool
is_deferrable(Oid relid)
{
	Relation index = index_open(relid, NoLock);
	bool result = !index->rd_index->indimmediate;

	index_close(index, NoLock);
	return result;
}

/*
 * Commit the twins of partitioned members, and wait until every writer knows
 * of them.  Otherwise the planner of an upsert could find the old index invalid
 * and the new one not yet listed.  Returns the relations that are now held.
 */
static List *
prepare_swap(List *members, const PmbSwitchRequest *request)
{
	PmbMember *root = linitial(members);
	List *held = NIL;
	List *parents = NIL;
	ListCell *lc;

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		if (member->partitioned)
		{
			pmb_create_twin(member, request);
			parents = lappend_oid(parents, member->table);
		}
		held = list_concat(held, list_make3_oid(member->table, member->index, member->twin));
	}
	pmb_hold_relations(held);
	pmb_start_progress(root->table, root->twin, request);
	pmb_next_step(false);
	pmb_wait_for_lockers(parents, ShareLock, PROGRESS_CREATEIDX_PHASE_WAIT_3);
	return held;
}

/*
 * A writer checks a deferred key again only if the index that it takes for the
 * constraint's has seen a duplicate.  Two writers that disagree about which
 * that is could each come first in their own, so none may span the swap.
 */
static void
exclude_deferring_writers(List *members)
{
	List *tables = NIL;
	ListCell *lc;

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		if (is_deferrable(member->index))
			tables = lappend_oid(tables, member->table);
	}
	if (tables != NIL)
		pmb_exclude_writers(tables);
}

static void
swap_and_drop(List *members, const PmbSwitchRequest *request)
{
	List *held = prepare_swap(members, request);
	List *replaced = NIL;
	ListCell *lc;

	exclude_deferring_writers(members);
	pmb_take_snapshot();
	pmb_swap_members(members, request);
	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);
		ObjectAddress twin;

		replaced = lappend_oid(replaced, member->index);
		ObjectAddressSet(twin, RelationRelationId, member->twin);
		if (!member->partitioned)
			EventTriggerCollectSimpleCommand(twin, InvalidObjectAddress, (Node *) request->statement);
	}
	pmb_drop_concurrently(replaced);
	pmb_release_relations(held);
}

/* Two switches of one partitioned index would each take the other's twins for leftovers. */
static void
claim(LOCKTAG *tag, Oid root)
{
	SET_LOCKTAG_OBJECT(*tag, MyDatabaseId, RelationRelationId, root, 0);
	if (LockAcquire(tag, ExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("index \"%s\" is being switched by another session", get_rel_name(root))));
}

/* Call this before locking an index's table: a command that waits there with a snapshot deadlocks with a switch. */
void
pmb_check_not_being_switched(Oid root)
{
	LOCKTAG tag;

	claim(&tag, root);
	LockRelease(&tag, ExclusiveLock, true);
}

/*
 * The index and its table must be locked in ShareUpdateExclusiveLock mode, and
 * the memory context must outlive the transaction.  This commits it, and
 * returns in another that has no snapshot.
 */
void
pmb_switch_concurrently(Oid root, const PmbSwitchRequest *request)
{
	Oid table = IndexGetRelation(root, false);
	List *held = get_rel_relkind(root) == RELKIND_INDEX ? list_make2_oid(table, root) : NIL;
	LOCKTAG tag;

	claim(&tag, root);
	pmb_hold_relations(held);
	pmb_start_progress(table, root, request);
	swap_and_drop(build_twins(root, request), request);
	pgstat_progress_end_command();
	pmb_release_relations(held);
	LockRelease(&tag, ExclusiveLock, true);
}
