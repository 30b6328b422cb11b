/*
 * activity.c
 *	  The functions behind pg_stat_pmbtree.  They load no tree and read no leaf.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/findings.h"
#include "cache/node.h"
#include "inspect/census.h"

PG_FUNCTION_INFO_V1(pmbtree_activity);
PG_FUNCTION_INFO_V1(pmbtree_findings);
PG_FUNCTION_INFO_V1(pmbtree_stat_reset);

#define STATE_COLUMNS	 12
#define FINDINGS_COLUMNS 4

typedef void (*TreeAction)(PmbTree *tree, Oid relid, void *arg);

/* Visit the loaded trees of this database, or one index's. */
static void
for_each_tree(Oid relid, TreeAction action, void *arg)
{
	PmbTreeRef *refs;
	int n;

	pmb_require_preload();
	pmb_report_counts();
	n = pmb_registry_list(&refs);
	for (const PmbTreeRef *ref = refs; ref < refs + n; ref++)
	{
		Oid owner = pmb_owner_of_file(&ref->id);

		CHECK_FOR_INTERRUPTS();
		if (!OidIsValid(owner))
			owner = ref->relid;
		if (pmb_locator_db(ref->id.locator) != MyDatabaseId || (OidIsValid(relid) && owner != relid))
			continue;
		pmb_visit_begin();
		if (pmb_visit_tree(ref->tree, ref->generation))
			action(ref->tree, owner, arg);
		pmb_visit_end();
	}
	pfree(refs);
}

static void
add_row(PmbTree *tree, Oid relid, void *arg)
{
	ReturnSetInfo *result = arg;
	PmbCensus census = pmb_take_census(tree, NULL);
	PmbLivePage oldest = {0};
	Datum values[STATE_COLUMNS + PMB_COUNTERS];
	bool nulls[STATE_COLUMNS + PMB_COUNTERS] = {0};
	uint64 counts[PMB_COUNTERS];
	Datum *next = values;

	*next++ = ObjectIdGetDatum(relid);
	*next++ = ObjectIdGetDatum(pmb_locator_number(tree->registration.id.locator));
	*next++ = Int64GetDatum(pmb_tree_bytes(tree));
	*next++ = Int64GetDatum(census.nodes);
	*next++ = Int64GetDatum(census.hot_nodes);
	*next++ = Int64GetDatum(census.leaves);
	*next++ = Int64GetDatum(census.mirrored);
	*next++ = Int64GetDatum(census.buffered);
	*next++ = Float8GetDatum((double) census.buffer_used / (double) Max(census.buffer_bytes, 1));
	nulls[next - values] = tree->standby;
	*next++ = Int64GetDatum((int64) tree->log.nlive * BLCKSZ);
	nulls[next - values] = tree->standby || !pmb_log_oldest(&tree->log, &oldest);
	*next++ = TimestampTzGetDatum(oldest.opened);
	*next++ = TimestampTzGetDatum(tree->counters.since);
	pmb_counters_read(&tree->counters, counts);
	for (int i = 0; i < PMB_COUNTERS; i++)
		*next++ = Int64GetDatum(counts[i]);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
pmbtree_activity(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts > STATE_COLUMNS + PMB_COUNTERS)
		elog(ERROR, "unexpected result type of pmbtree_activity");
	for_each_tree(InvalidOid, add_row, result);
	return (Datum) 0;
}

/* The relation of this database that has the files in which damage was found, or InvalidOid. */
static Oid
owner_of(const PmbFindings *findings)
{
	PmbFileId id = {findings->locator, INVALID_PROC_NUMBER};

	return pmb_owner_of_file(&id);
}

Datum
pmbtree_findings(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *lc;

	pmb_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts > FINDINGS_COLUMNS)
		elog(ERROR, "unexpected result type of pmbtree_findings");
	foreach(lc, pmb_findings_list(MyDatabaseId))
	{
		const PmbFindings *findings = lfirst(lc);
		Oid owner = owner_of(findings);
		Datum values[FINDINGS_COLUMNS] = {ObjectIdGetDatum(owner), Int64GetDatum(findings->reports),
										  Int64GetDatum(findings->checksum_failures), TimestampTzGetDatum(findings->last)};
		bool nulls[FINDINGS_COLUMNS] = {0};

		if (OidIsValid(owner))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
reset_counters(PmbTree *tree, Oid relid, void *arg)
{
	pmb_counters_reset(&tree->counters);
}

Datum
pmbtree_stat_reset(PG_FUNCTION_ARGS)
{
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	ListCell *lc;

	for_each_tree(relid, reset_counters, NULL);
	foreach(lc, pmb_findings_list(MyDatabaseId))
	{
		const PmbFindings *findings = lfirst(lc);

		if (!OidIsValid(relid) || owner_of(findings) == relid)
			pmb_findings_reset(findings->locator);
	}
	PG_RETURN_VOID();
}
