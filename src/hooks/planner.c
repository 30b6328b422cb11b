/*
 * planner.c
 *	  Makes the planner treat a pmbtree index as it treats a btree.
 *
 * Core reserves several optimizations for btree's OID or for the OIDs of
 * its operator families: index conditions from row comparisons, patterns,
 * subnets and bare booleans, proofs of uniqueness, and probes for a column's
 * extremes.  All hold for any ordered index with the same operators, so the
 * planner's description of a pmbtree index is given btree's OIDs.  A plan
 * names only the index and operators, so the executor never sees this.
 * ON CONFLICT with an operator class needs more work (see arbiter.c), and
 * before 18 so do row comparisons (see pre18/row_comparison.c).
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/catcache.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "am/cost.h"
#include "am/identify.h"
#include "hooks/arbiter.h"
#include "hooks/hooks.h"
#include "key/collation.h"
#include "switch/upsert.h"

/* Remembers the answers of families_match(); a miss only costs time. */
#define FAMILY_CACHE_SIZE 64

typedef struct FamilyMatch
{
	Oid family;
	Oid btree_family;
	bool matches;
} FamilyMatch;

static FamilyMatch family_cache[FAMILY_CACHE_SIZE];
static uint64 family_cache_resets;
static create_upper_paths_hook_type prev_create_upper_paths_hook;
static planner_hook_type next_planner;

/* Where the innermost plan_statement() collects its PmbArbiters. */
static List **chosen_arbiters;

static void
reset_family_cache(Datum arg, int cacheid, uint32 hashvalue)
{
	memset(family_cache, 0, sizeof(family_cache));
	family_cache_resets++;
}

static bool
is_btree_copy(Form_pg_amop member, Form_pg_amop btree_member)
{
	return btree_member->amopmethod == BTREE_AM_OID &&
		   btree_member->amopopr == member->amopopr &&
		   btree_member->amopstrategy == member->amopstrategy;
}

/*
 * Whether two families have just the same operators.  They cease to when an
 * extension adds to btree's, and the planner must not then choose an operator
 * that the executor cannot find in ours.
 */
static bool
families_match(Oid family, Oid btree_family)
{
	CatCList *ours = SearchSysCacheList1(AMOPSTRATEGY,
										 ObjectIdGetDatum(family));
	CatCList *theirs = SearchSysCacheList1(AMOPSTRATEGY,
										   ObjectIdGetDatum(btree_family));
	bool matches = ours->n_members == theirs->n_members;

	/* Both lists are in order of types and strategy. */
	for (int i = 0; matches && i < ours->n_members; i++)
		matches = is_btree_copy((Form_pg_amop) GETSTRUCT(&ours->members[i]->tuple),
								(Form_pg_amop) GETSTRUCT(&theirs->members[i]->tuple));

	ReleaseCatCacheList(theirs);
	ReleaseCatCacheList(ours);
	return matches;
}

static bool
families_match_cached(Oid family, Oid btree_family)
{
	FamilyMatch *entry = &family_cache[family % FAMILY_CACHE_SIZE];
	uint64 resets = family_cache_resets;
	bool matches;

	if (entry->family == family && entry->btree_family == btree_family)
		return entry->matches;

	matches = families_match(family, btree_family);
	if (resets == family_cache_resets)
		*entry = (FamilyMatch){family, btree_family, matches};
	return matches;
}

static void
describe_as_btree(IndexOptInfo *index)
{
	bool all_match = true;

	/* Core has looked up the btree family that sorts as each column does. */
	if (index->sortopfamily == NULL)
		return;

	for (int i = 0; i < index->nkeycolumns; i++)
	{
		if (families_match_cached(index->opfamily[i], index->sortopfamily[i]))
			index->opfamily[i] = index->sortopfamily[i];
		else
			all_match = false;
	}
	if (all_match)
		index->relam = BTREE_AM_OID;
}

static bool
has_collation_conflict(const IndexOptInfo *index)
{
	for (int i = 0; i < index->nkeycolumns; i++)
	{
		if (pmb_collation_conflicts(index->opfamily[i], index->opcintype[i], index->indexcollations[i]))
			return index->relam == pmb_am_oid();
	}
	return false;
}

static void
adjust_indexes(Oid relid, RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, rel->indexlist)
	{
		IndexOptInfo *index = lfirst_node(IndexOptInfo, lc);

		/* Such an index may hold duplicates.  Opening it is an error, which only a plan that scans it should get. */
		if (has_collation_conflict(index))
		{
			index->unique = false;
			continue;
		}

		/* A partitioned index, which is never scanned, has no estimator. */
		if (index->amcostestimate != pmb_cost_estimate)
			continue;
		if (!index->hypothetical)
			pmb_estimate_size(index, relid);
		describe_as_btree(index);
	}
}

#if PG_VERSION_NUM >= 190000
#define relation_hook build_simple_rel_hook
static build_simple_rel_hook_type prev_relation_hook;

/* This runs for subqueries and functions too, which have no indexes. */
static void
after_relation_info(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	if (prev_relation_hook)
		prev_relation_hook(root, rel, entry);
	adjust_indexes(entry->relid, rel);
}
#else
#define relation_hook get_relation_info_hook
static get_relation_info_hook_type prev_relation_hook;

static void
after_relation_info(PlannerInfo *root, Oid relid, bool inhparent, RelOptInfo *rel)
{
	if (prev_relation_hook)
		prev_relation_hook(root, relid, inhparent, rel);
	adjust_indexes(relid, rel);
}
#endif

static void
after_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
	if (stage == UPPERREL_FINAL && root->parse->onConflict != NULL && chosen_arbiters != NULL)
	{
		PmbArbiters *arbiters = pmb_choose_arbiters(root, output->pathlist);

		if (arbiters != NULL)
			*chosen_arbiters = lappend(*chosen_arbiters, arbiters);
		pmb_settle_arbiter(root->parse);
	}
	if (prev_create_upper_paths_hook)
		prev_create_upper_paths_hook(root, stage, input, output, extra);
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, PMB_PLANNER_PARAMS)
{
	List **outer = chosen_arbiters;
	List *chosen = NIL;
	PlannedStmt *statement;
	ListCell *lc;

	if (query->onConflict == NULL && !query->hasModifyingCTE)
		return next_planner(query, text, options, PMB_PLANNER_ARGS);

	PG_TRY();
	{
		chosen_arbiters = &chosen;
		statement = next_planner(query, text, options, PMB_PLANNER_ARGS);
	}
	PG_FINALLY();
	{
		chosen_arbiters = outer;
	}
	PG_END_TRY();

	foreach(lc, chosen)
		pmb_install_arbiters(statement, lfirst(lc));
	return statement;
}

void
pmb_planner_hooks_init(void)
{
	CacheRegisterSyscacheCallback(AMOPSTRATEGY, reset_family_cache, (Datum) 0);
	prev_relation_hook = relation_hook;
	relation_hook = after_relation_info;
	prev_create_upper_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = after_upper_paths;
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_statement;
}
