/*
 * blocking.c
 *	  The switch in one transaction.
 *
 * The twins take their places while still empty, and REINDEX's own code then
 * builds them: as the table's owner, under their final names, and with their
 * constraints to check.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"

#include "switch/blocking.h"
#include "switch/leftovers.h"
#include "switch/swap.h"
#include "switch/twin.h"
#include "switch/versions.h"

static void
check_not_in_use(Oid relid)
{
	Relation table = relation_open(relid, NoLock);

	CheckTableNotInUse(table, "REINDEX");
	relation_close(table, NoLock);
}

static void
build_twin(const PmbMember *member, const PmbSwitchRequest *request)
{
	ReindexParams params = {.options = REINDEXOPT_REPORT_PROGRESS | (request->verbose ? REINDEXOPT_VERBOSE : 0)};

	pmb_reindex_index(request->statement, member->twin, get_rel_persistence(member->twin), &params);
	CommandCounterIncrement();
}

/*
 * The members must be locked in AccessExclusiveLock mode.  REINDEX's ShareLock
 * on the table would let a query list the old index, wait for it, and find it gone.
 */
void
pmb_switch_blocking(List *members, const PmbSwitchRequest *request)
{
	List *replaced = NIL;
	ListCell *lc;

	foreach(lc, members)
		check_not_in_use(((PmbMember *) lfirst(lc))->table);
	pmb_drop_indexes(pmb_find_leftovers(members), 0);

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		pmb_create_twin(member, request);
		replaced = lappend_oid(replaced, member->index);
	}
	pmb_swap_members(members, request);
	pmb_drop_indexes(replaced, 0);

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		if (!member->partitioned)
			build_twin(member, request);
	}
}
