/*
 * leftovers.c
 *	  Finding and dropping the indexes that a switch has no more use for.
 *
 * A switch that was cut short leaves twins or replaced indexes.  They are known
 * by name and definition.  Most are invalid, but TRUNCATE or REINDEX TABLE may
 * since have made them valid.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/progress.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "switch/leftovers.h"
#include "switch/opclass.h"
#include "switch/rows.h"
#include "switch/steps.h"
#include "switch/twin.h"

/* Whether ChooseRelationName could have made the name from the original and the label. */
static bool
is_derived_name(const char *name, const char *original, const char *label)
{
	const char *ending = strrchr(name, '_');
	const char *number;

	if (ending == NULL || strncmp(ending + 1, label, strlen(label)) != 0)
		return false;
	number = ending + 1 + strlen(label);
	return number[strspn(number, "0123456789")] == '\0' &&
		   strcmp(name, makeObjectName(original, NULL, ending + 1)) == 0;
}

static bool
same_expression(Relation a, Relation b, AttrNumber column)
{
	return equal(pmb_stored_expression(a, column), pmb_stored_expression(b, column));
}

static bool
same_definition(Relation index, Relation other)
{
	Form_pg_index a = index->rd_index;
	Form_pg_index b = other->rd_index;

	if (a->indnatts != b->indnatts || a->indnkeyatts != b->indnkeyatts ||
		a->indisunique != b->indisunique || a->indnullsnotdistinct != b->indnullsnotdistinct ||
		memcmp(a->indkey.values, b->indkey.values, a->indnatts * sizeof(int16)) != 0)
		return false;
	for (int i = 0; i < a->indnkeyatts; i++)
	{
		if (index->rd_indcollation[i] != other->rd_indcollation[i] ||
			index->rd_indoption[i] != other->rd_indoption[i] ||
			pmb_counterpart_class(index, i, other->rd_rel->relam) != get_index_column_opclass(b->indexrelid, i + 1))
			return false;
	}
	return same_expression(index, other, Anum_pg_index_indexprs) &&
		   same_expression(index, other, Anum_pg_index_indpred);
}

/* Whether someone has come to rely on the other index. */
static bool
is_needed(Relation other, Relation index)
{
	Form_pg_index row = other->rd_index;

	return row->indisreplident || row->indisclustered ||
		   (row->indisvalid && !index->rd_index->indisvalid) ||
		   OidIsValid(get_index_constraint(row->indexrelid)) ||
		   get_index_ref_constraints(row->indexrelid) != NIL;
}

static bool
is_leftover_of(Oid relid, Relation index)
{
	const char *name = get_rel_name(relid);
	Relation other;
	bool is_leftover;

	if (relid == RelationGetRelid(index) ||
		!(is_derived_name(name, RelationGetRelationName(index), PMB_TWIN_LABEL) ||
		  is_derived_name(name, RelationGetRelationName(index), PMB_REPLACED_LABEL)))
		return false;
	other = index_open(relid, ShareUpdateExclusiveLock);
	is_leftover = same_definition(index, other) && !is_needed(other, index);
	index_close(other, NoLock);
	return is_leftover;
}

/* Unlike RelationGetIndexList, this includes dead indexes. */
static List *
all_indexes(Oid table)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	List *indexes = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(row = systable_getnext(scan)))
		indexes = lappend_oid(indexes, ((Form_pg_index) GETSTRUCT(row))->indexrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return indexes;
}

/* The leftovers of locked members, each followed by its partitions.  The members' own twins are not among them. */
List *
pmb_find_leftovers(List *members)
{
	List *leftovers = NIL;
	ListCell *lc;

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);
		Relation index = index_open(member->index, NoLock);
		ListCell *other;

		foreach(other, all_indexes(member->table))
		{
			Oid relid = lfirst_oid(other);

			if (relid != member->twin && !get_rel_relispartition(relid) && is_leftover_of(relid, index))
				leftovers = list_concat(leftovers, find_all_inheritors(relid, NoLock, NULL));
		}
		index_close(index, NoLock);
	}
	return leftovers;
}

/* Drop indexes, given by OID, with performDeletion's flags.  As with REINDEX, sql_drop triggers are not told. */
void
pmb_drop_indexes(List *indexes, int flags)
{
	ObjectAddresses *objects = new_object_addresses();
	ListCell *lc;

	foreach(lc, indexes)
	{
		ObjectAddress address;

		ObjectAddressSet(address, RelationRelationId, lfirst_oid(lc));
		add_exact_object_address(&address, objects);
	}
	performMultipleDeletions(objects, DROP_RESTRICT, flags | PERFORM_DELETION_INTERNAL);
	free_object_addresses(objects);
}

/* Commit, and drop indexes that may be in use, given by OID with their partitions.  Any that is gone is passed over. */
void
pmb_drop_concurrently(List *candidates)
{
	List *indexes = NIL;
	List *tables = NIL;
	ListCell *index;
	ListCell *table;

	foreach(index, candidates)
	{
		Oid relid = pmb_lock_index(lfirst_oid(index), ShareUpdateExclusiveLock);

		if (!OidIsValid(relid))
			continue;
		indexes = lappend_oid(indexes, lfirst_oid(index));
		tables = lappend_oid(tables, relid);
	}
	pmb_hold_relations(tables);
	pmb_hold_relations(indexes);

	pmb_take_snapshot();
	forboth(index, indexes, table, tables)
	{
		if (!get_index_isvalid(lfirst_oid(index)))
			continue;
		index_set_state_flags(lfirst_oid(index), INDEX_DROP_CLEAR_VALID);
		CacheInvalidateRelcacheByRelid(lfirst_oid(table));
	}

	pmb_next_step(false);
	pmb_wait_for_lockers(tables, AccessExclusiveLock, PROGRESS_CREATEIDX_PHASE_WAIT_4);
	pmb_take_snapshot();
	forboth(index, indexes, table, tables)
		index_concurrently_set_dead(lfirst_oid(table), lfirst_oid(index));

	pmb_next_step(false);
	pmb_wait_for_lockers(tables, AccessExclusiveLock, PROGRESS_CREATEIDX_PHASE_WAIT_5);
	pmb_take_snapshot();
	pmb_drop_indexes(indexes, PERFORM_DELETION_CONCURRENT_LOCK);

	pmb_next_step(false);
	pmb_release_relations(indexes);
	pmb_release_relations(tables);
}
