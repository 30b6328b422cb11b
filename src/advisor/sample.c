/*
 * sample.c
 *	  pmbtree_advise_sample, which tells pmbtree_advise where a btree's recent keys went.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "advisor/leaf.h"
#include "base/compat.h"

PG_FUNCTION_INFO_V1(pmbtree_advise_sample);

/* Enough to tell one scattered row in a hundred from one in ten. */
#define PICKS 256

typedef struct Sampler
{
	Relation btree;
	IndexInfo *info;
	ExprState *predicate;
	EState *estate;
	TupleTableSlot *slot;
	PmbTimeline *timeline;
} Sampler;

/* The row's index tuple, or NULL if a partial index leaves the row out. */
static IndexTuple
form_entry(Sampler *sampler, const PmbRow *row)
{
	ItemPointerData tid = row->tid;
	ExprContext *context = GetPerTupleExprContext(sampler->estate);
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	IndexTuple entry;

	context->ecxt_scantuple = sampler->slot;
	if (!table_tuple_fetch_row_version(sampler->timeline->heap, &tid, GetActiveSnapshot(), sampler->slot) ||
		!ExecQual(sampler->predicate, context))
		return NULL;
	FormIndexDatum(sampler->info, sampler->slot, sampler->estate, values, nulls);
	entry = index_form_tuple(RelationGetDescr(sampler->btree), values, nulls);
	entry->t_tid = tid;
	return entry;
}

/* A row that is in no leaf has no gap, and no image. */
static PmbLeafUse
leaf_use_of(Sampler *sampler, const PmbRow *row)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(sampler->estate));
	IndexTuple entry = form_entry(sampler, row);
	PmbLeafUse use = {.burst = 1};

	if (entry != NULL)
		use = pmb_leaf_use(sampler->timeline, sampler->btree, row, entry);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(sampler->estate);
	return use;
}

static void
put_result(ReturnSetInfo *result, const PmbTimeline *timeline, PmbLeafUse use)
{
	Datum values[] = {
		Float8GetDatum(use.gap),
		Float8GetDatum(use.burst),
		Int32GetDatum(use.image_bytes),
		Int64GetDatum((int64) timeline->ages[PMB_TIMELINE_SPANS / 16]),
		Int64GetDatum((int64) timeline->ages[PMB_TIMELINE_SPANS / 2]),
		Int64GetDatum((int64) timeline->ages[PMB_TIMELINE_SPANS - PMB_TIMELINE_SPANS / 16]),
	};
	bool nulls[lengthof(values)] = {0};

	if (result->setDesc->natts != lengthof(values))
		elog(ERROR, "unexpected result type of pmbtree_advise_sample");
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
sample_btree(Relation heap, Relation btree, ReturnSetInfo *result)
{
	Sampler sampler = {.btree = btree, .estate = CreateExecutorState()};
	MemoryContext caller = MemoryContextSwitchTo(sampler.estate->es_query_cxt);
	const PmbRow *picks[PICKS];
	int npicks;

	sampler.info = BuildIndexInfo(btree);
	sampler.predicate = ExecPrepareQual(sampler.info->ii_Predicate, sampler.estate);
	sampler.slot = table_slot_create(heap, NULL);
	sampler.timeline = pmb_timeline_read(heap);

	npicks = pmb_timeline_pick(sampler.timeline, picks, PICKS);
	for (int i = 0; i < npicks; i++)
		put_result(result, sampler.timeline, leaf_use_of(&sampler, picks[i]));

	ExecDropSingleTupleTableSlot(sampler.slot);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(sampler.estate);
}

/* The index's functions are the table owner's code, so they get that role's rights, as in ANALYZE. */
static void
sample_as_owner(Relation heap, Relation btree, ReturnSetInfo *result)
{
	int settings = NewGUCNestLevel();
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(heap->rd_rel->relowner, context | SECURITY_RESTRICTED_OPERATION);
	RestrictSearchPath();
	sample_btree(heap, btree, result);
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, context);
}

static bool
may_read_all_rows(Oid heapid)
{
	return pg_class_aclcheck(heapid, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(heapid, InvalidOid, true) != RLS_ENABLED;
}

static bool
can_be_sampled(Relation heap, Relation index)
{
	return index->rd_rel->relkind == RELKIND_INDEX && index->rd_rel->relam == BTREE_AM_OID &&
		   index->rd_index->indrelid == RelationGetRelid(heap) && index->rd_index->indisvalid &&
		   heap->rd_tableam == GetHeapamTableAmRoutine() && !RELATION_IS_OTHER_TEMP(heap) &&
		   (RelationIsPermanent(heap) || !RecoveryInProgress());
}

/*
 * Returns a row for each of some recent rows of the btree's table.  Where that
 * cannot or may not be read it returns none, so that advice on the rest goes on.
 */
Datum
pmbtree_advise_sample(PG_FUNCTION_ARGS)
{
	Oid heapid = IndexGetRelation(PG_GETARG_OID(0), true);
	Relation heap = NULL;
	Relation index = NULL;

	InitMaterializedSRF(fcinfo, 0);
	if (OidIsValid(heapid) && may_read_all_rows(heapid))
		heap = try_relation_open(heapid, AccessShareLock);
	if (heap == NULL)
		return (Datum) 0;

	index = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
	if (index != NULL)
	{
		if (can_be_sampled(heap, index))
			sample_as_owner(heap, index, (ReturnSetInfo *) fcinfo->resultinfo);
		relation_close(index, AccessShareLock);
	}
	relation_close(heap, AccessShareLock);
	return (Datum) 0;
}
