/*
 * routing.c
 *	  INSERT ... ON CONFLICT into a partitioned table before PostgreSQL 18.
 *
 * Core opens a partition and its indexes in one step, when the first row is
 * routed there, and offers no hook in between.  So each row is first routed as
 * a plain insert, which tells us its partition and locks it.  If that partition
 * is new to the statement, we have core open it at once, and for the length of
 * that call its unique pmbtree indexes claim to be btrees.  All that core does
 * with the claim is to look up operators by btree's strategy numbers, which
 * are ours too.
 *
 * A table that has no such index cannot be spared this, because a partition may
 * gain one at any time until the statement locks it.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/inval.h"

#include "am/identify.h"
#include "hooks/pre18/routing.h"

typedef struct RoutedUpsert
{
	dlist_node link;
	MemoryContextCallback unlink;
	ModifyTableState *upsert;
	ModifyTableState *scout;  /* routes rows as for COPY, inserts nothing */
	ExecProcNodeMtd next_row; /* of the node that feeds the upsert */
} RoutedUpsert;

static dlist_head running_upserts = DLIST_STATIC_INIT(running_upserts);

/* The open indexes that claim to be btrees just now. */
static List *disguised_indexes = NIL;

static void
set_access_method(List *indexes, Oid am)
{
	ListCell *lc;

	foreach(lc, indexes)
		((Relation) lfirst(lc))->rd_rel->relam = am;
}

/* An invalidation reloads rd_rel. */
static void
renew_disguise(Datum arg, Oid relid)
{
	set_access_method(disguised_indexes, BTREE_AM_OID);
}

static ResultRelInfo *
route_row(ModifyTableState *state, TupleTableSlot *row)
{
	return ExecFindPartition(state, state->rootResultRelInfo,
							 state->mt_partition_tuple_routing, row,
							 state->ps.state);
}

/* Has core open the row's partition, which the scout has just found. */
static void
open_partition(ModifyTableState *upsert, ResultRelInfo *scouted,
			   TupleTableSlot *row)
{
	List *outer = disguised_indexes;
	List *indexes = NIL;
	Oid am = pmb_am_oid();

	for (int i = 0; i < scouted->ri_NumIndices; i++)
	{
		if (pmb_is_unique_index(scouted->ri_IndexRelationDescs[i]))
			indexes = lappend(indexes, scouted->ri_IndexRelationDescs[i]);
	}

	PG_TRY();
	{
		disguised_indexes = indexes;
		set_access_method(indexes, BTREE_AM_OID);
		route_row(upsert, row);
	}
	PG_FINALLY();
	{
		disguised_indexes = outer;
		set_access_method(indexes, am);
	}
	PG_END_TRY();
	list_free(indexes);
}

static RoutedUpsert *
find_upsert_fed_by(PlanState *source)
{
	dlist_iter iter;

	dlist_foreach(iter, &running_upserts)
	{
		RoutedUpsert *routed = dlist_container(RoutedUpsert, link, iter.cur);

		if (outerPlanState(routed->upsert) == source)
			return routed;
	}
	elog(ERROR, "plan node feeds no routed upsert");
}

/* Stands in for the function of the node that feeds the upsert. */
static TupleTableSlot *
scout_next_row(PlanState *source)
{
	RoutedUpsert *routed = find_upsert_fed_by(source);
	TupleTableSlot *row = routed->next_row(source);
	List **opened = &source->state->es_tuple_routing_result_relations;
	int nopened = list_length(*opened);
	ResultRelInfo *partition;

	if (TupIsNull(row))
		return row;

	partition = route_row(routed->scout, row);
	if (list_length(*opened) > nopened)
	{
		/* Triggers must not find the scout's copy of the partition. */
		*opened = list_truncate(*opened, nopened);
		open_partition(routed->upsert, partition, row);
	}
	return row;
}

/* Runs at the end of the statement, unless it fails. */
static void
close_scout(Datum arg)
{
	ModifyTableState *scout = (ModifyTableState *) DatumGetPointer(arg);

	ExecCleanupTupleRouting(scout, scout->mt_partition_tuple_routing);
}

static ModifyTableState *
open_scout(ModifyTableState *upsert)
{
	EState *estate = upsert->ps.state;
	ResultRelInfo *root = upsert->rootResultRelInfo;
	ModifyTableState *scout = makeNode(ModifyTableState);

	scout->ps.state = estate;
	scout->operation = CMD_INSERT;
	scout->mt_nrels = 1;
	scout->resultRelInfo = root;
	scout->rootResultRelInfo = root;
	scout->mt_partition_tuple_routing =
		ExecSetupPartitionTupleRouting(estate, root->ri_RelationDesc);
	RegisterExprContextCallback(CreateExprContext(estate), close_scout,
								PointerGetDatum(scout));
	return scout;
}

static void
unlink_upsert(void *arg)
{
	dlist_delete(&((RoutedUpsert *) arg)->link);
}

/* Call this in the statement's memory context, before its first row. */
void
pmb_prepare_routed_upsert(ModifyTableState *upsert)
{
	PlanState *source = outerPlanState(upsert);
	RoutedUpsert *routed = palloc0(sizeof(RoutedUpsert));

	routed->upsert = upsert;
	routed->scout = open_scout(upsert);
	routed->next_row = source->ExecProcNodeReal;
	routed->unlink.func = unlink_upsert;
	routed->unlink.arg = routed;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &routed->unlink);
	dlist_push_head(&running_upserts, &routed->link);
	ExecSetExecProcNode(source, scout_next_row);
}

void
pmb_routing_init(void)
{
	CacheRegisterRelcacheCallback(renew_disguise, (Datum) 0);
}
