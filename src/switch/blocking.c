/*
 * blocking.c
 *	  The switch that keeps writers out.
 *
 * The twins take their places while still empty, and REINDEX's own code then
 * builds them: as the table's owner, under their final names, and with their
 * constraints to check.
 *
 * Readers go on meanwhile, so the old index cannot be dropped in the same
 * transaction: a query may have listed it, and would find it gone.  It is dropped
 * as by DROP INDEX CONCURRENTLY, under a ShareUpdateExclusiveLock that must follow
 * without a gap.  Two holders of REINDEX's ShareLock would deadlock on that, so
 * the table has the next mode, which excludes itself.
 *
 * A switch that may not commit takes AccessExclusiveLock.  It does so from the
 * start, because an upgrade would deadlock with each transaction that had read
 * the table and now waited to write.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "commands/tablecmds.h"
#include "pgstat.h"
#include "utils/lsyscache.h"

#include "switch/blocking.h"
#include "switch/leftovers.h"
#include "switch/steps.h"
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
 * The members must be locked.  If the request may commit, the memory context must
 * outlive the transaction, and this returns in another that has no snapshot.
 */
void
pmb_switch_blocking(List *members, const PmbSwitchRequest *request)
{
	const PmbMember *root = linitial(members);
	List *useless;
	ListCell *lc;

	pmb_take_snapshot();
	foreach(lc, members)
		check_not_in_use(((PmbMember *) lfirst(lc))->table);
	useless = pmb_find_leftovers(members);

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		pmb_create_twin(member, request);
		useless = lappend_oid(useless, member->index);
	}
	pmb_swap_members(members, request);
	if (!request->may_commit)
		pmb_drop_indexes(useless, 0);

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		if (!member->partitioned)
			build_twin(member, request);
	}
	if (request->may_commit)
	{
		pmb_start_progress(root->table, root->twin, request);
		pmb_drop_concurrently(useless);
		pgstat_progress_end_command();
	}
}
