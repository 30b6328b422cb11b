/*
 * damage.c
 *	  Giving up on an index whose damage redo has met.
 *
 * Until recovery is consistent, a file can be newer than the record that is
 * being replayed: a pool that is missing or short may belong to an index that
 * later WAL drops or builds again.  So the index is marked at once, but reported
 * only if it outlives that stage, as core does with its invalid pages.  The report
 * comes with the next pmbtree record after that, or at the end of recovery.
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "utils/memutils.h"

#include "base/findings.h"
#include "redo/redo.h"

typedef struct Damage
{
	PmbFileId id;
	char *detail;
} Damage;

/* The first error of each index, in TopMemoryContext. */
static List *unreported;

static Damage *
find_damage(const PmbFileId *id)
{
	ListCell *lc;

	foreach(lc, unreported)
	{
		Damage *damage = lfirst(lc);

		if (pmb_same_file(&damage->id, id))
			return damage;
	}
	return NULL;
}

void
pmb_damage_note(const PmbFileId *id, const ErrorData *error)
{
	MemoryContext caller;
	Damage *damage;

	pmb_pool_invalidate(id);
	if (find_damage(id) != NULL)
		return;

	caller = MemoryContextSwitchTo(TopMemoryContext);
	damage = palloc(sizeof(Damage));
	*damage = (Damage){*id, pstrdup(error->detail != NULL ? error->detail : error->message)};
	unreported = lappend(unreported, damage);
	MemoryContextSwitchTo(caller);
}

/* Also for a pool that is built again. */
void
pmb_damage_forget(const PmbFileId *id)
{
	Damage *damage = find_damage(id);

	if (damage == NULL)
		return;
	unreported = list_delete_ptr(unreported, damage);
	pfree(damage->detail);
	pfree(damage);
}

void
pmb_damage_report(bool at_end)
{
	while (unreported != NIL && (at_end || reachedConsistency))
	{
		const Damage *damage = linitial(unreported);
		PmbStorage storage = {.id = damage->id};

		if (pmb_has_fork(&storage.id, MAIN_FORKNUM))
		{
			pmb_findings_add(storage.id.locator, false);
			ereport(WARNING,
					(errcode(ERRCODE_INDEX_CORRUPTED),
					 errmsg("could not replay a change to pmbtree index \"%s\"", pmb_storage_name(&storage)),
					 errdetail_internal("%s", damage->detail),
					 errhint("Please REINDEX it.")));
		}
		pmb_damage_forget(&storage.id);
	}
}
