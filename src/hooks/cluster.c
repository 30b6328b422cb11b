/*
 * cluster.c
 *	  Letting CLUSTER sort a table, where a pmbtree's keys are in random order.
 *
 * Core considers a sort only for a btree, and otherwise fetches each row by way
 * of the index.  It has no hook there, but it passes its choice to the table's
 * access method.  So from the creation of the new table until that call, the old
 * one's relcache entry has a copy of the heap's routines that chooses again.  If
 * the entry is rebuilt meanwhile, it loses the copy and core's choice stands.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "optimizer/optimizer.h"

#include "am/identify.h"
#include "hooks/hooks.h"

/* Is the innermost utility statement a CLUSTER or REPACK?  Others that rewrite a table would not make the call. */
static bool clustering;
static int message_level;

/* The table whose relcache entry may have the copy. */
static Oid diverted;
static TableAmRoutine routines;

static void
copy_for_cluster(Relation old_table, Relation new_table, Relation index, bool use_sort, PMB_CLUSTER_PARAMS,
				 TransactionId *xid_cutoff, MultiXactId *multi_cutoff, double *kept, double *vacuumed,
				 double *recently_dead)
{
	old_table->rd_tableam = GetHeapamTableAmRoutine();
	diverted = InvalidOid;

	if (index != NULL && index->rd_rel->relam == pmb_am_oid() &&
		plan_cluster_use_sort(RelationGetRelid(old_table), RelationGetRelid(index)))
	{
		ereport(message_level,
				(errmsg("using sequential scan and sort in place of index \"%s\"", RelationGetRelationName(index))));
		index = pmb_disguise_as_btree(index);
		use_sort = true;
	}
	table_relation_copy_for_cluster(old_table, new_table, index, use_sort, PMB_CLUSTER_ARGS, xid_cutoff, multi_cutoff,
									kept, vacuumed, recently_dead);
}

static bool
has_pmbtree(Relation table)
{
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		if (pmb_is_index_oid(lfirst_oid(lc)))
			return true;
	}
	return false;
}

/* For any utility statement. */
void
pmb_cluster_before_statement(const Node *statement)
{
	ListCell *lc;

	clustering = IsA(statement, RepackStmt);
	if (!clustering)
		return;
	message_level = DEBUG2;
	foreach(lc, ((const RepackStmt *) statement)->params)
	{
		DefElem *option = lfirst_node(DefElem, lc);

		if (strcmp(option->defname, "verbose") == 0)
			message_level = defGetBoolean(option) ? INFO : DEBUG2;
	}
}

/* For a relation that core has just created for its own purposes. */
void
pmb_cluster_after_internal_create(Oid relid)
{
	Relation created;
	Relation table;

	if (!clustering)
		return;
	created = relation_open(relid, NoLock);
	if (created->rd_rel->relkind == RELKIND_RELATION && OidIsValid(created->rd_rel->relrewrite))
	{
		table = relation_open(created->rd_rel->relrewrite, NoLock);
		if (table->rd_tableam == GetHeapamTableAmRoutine() && has_pmbtree(table))
		{
			routines = *table->rd_tableam;
			routines.relation_copy_for_cluster = copy_for_cluster;
			diverted = RelationGetRelid(table);
			table->rd_tableam = &routines;
		}
		relation_close(table, NoLock);
	}
	relation_close(created, NoLock);
}

/* After any utility statement, and at an abort.  The heap's own code refuses a table that has other routines. */
void
pmb_cluster_end(void)
{
	clustering = false;
	if (OidIsValid(diverted))
		RelationCacheInvalidateEntry(diverted);
	diverted = InvalidOid;
}
