/*
 * upsert.c
 *	  Planning ON CONFLICT ON CONSTRAINT while the constraint's index is swapped.
 *
 * The planner looks up the constraint's index, and only then locks the table's
 * indexes.  Each new lock reads invalidations.  If those tell of a swap, the
 * index that it looks for has become invalid, and the statement fails.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "parser/parsetree.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "switch/upsert.h"

/* Open and lock the indexes as the planner will.  Returns whether the cached one of the constraint is valid. */
static bool
open_indexes(const RangeTblEntry *target, Oid constraint)
{
	Relation table = table_open(target->relid, NoLock);
	Oid valid = InvalidOid;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(lc), target->rellockmode);

		if (index->rd_index->indisvalid && lfirst_oid(lc) == get_constraint_index(constraint))
			valid = lfirst_oid(lc);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return OidIsValid(valid) && valid == get_constraint_index(constraint);
}

/* Call this just before an INSERT's arbiters are chosen, so that the choice sees all of a swap or none. */
void
pmb_settle_arbiter(const Query *insert)
{
	Oid constraint = insert->onConflict->constraint;

	if (!OidIsValid(constraint) || !OidIsValid(get_constraint_index(constraint)))
		return;

	/* A swap is visible in the catalogs a moment before all its invalidations have been sent. */
	if (!open_indexes(rt_fetch(insert->resultRelation, insert->rtable), constraint))
		InvalidateSystemCaches();
}
