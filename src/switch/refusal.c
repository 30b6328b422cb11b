/*
 * refusal.c
 *	  Why an index cannot be switched.
 *
 * Here an obstacle without a reason stands for none, and one may lack a hint.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/catalog.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "am/identify.h"
#include "switch/hypertable.h"
#include "switch/members.h"
#include "switch/opclass.h"
#include "switch/refusal.h"

static const char *const on_catalog = "The indexes of a system catalog must be btrees.";

static PmbObstacle
refuse_root(Relation index)
{
	Oid method = index->rd_rel->relam;

	if (IsCatalogRelationOid(index->rd_index->indrelid))
		return (PmbObstacle){on_catalog};
	if (IsToastRelation(index))
		return (PmbObstacle){"The index of a TOAST table must be a btree."};
	if (RELATION_IS_OTHER_TEMP(index))
		return (PmbObstacle){"The table is a temporary table of another session."};
	if (method != BTREE_AM_OID && method != pmb_am_oid())
		return (PmbObstacle){psprintf("The index uses access method \"%s\", not btree or pmbtree.", get_am_name(method))};
	if (index->rd_rel->relispartition)
		return (PmbObstacle){
			"A partition of an index must have the access method of its parent.",
			psprintf("Switch index \"%s\" instead.",
					 get_rel_name(llast_oid(get_partition_ancestors(RelationGetRelid(index)))))};
	return (PmbObstacle){0};
}

static PmbObstacle
refuse_classes(Relation index, Oid method)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (OidIsValid(pmb_counterpart_class(index, i, method)))
			continue;
		return (PmbObstacle){
			psprintf("Access method \"%s\" has no counterpart of operator class %s, or one that lacks operators.",
					 get_am_name(method),
					 generate_opclass_name(get_index_column_opclass(RelationGetRelid(index), i + 1))),
			method == BTREE_AM_OID ? NULL : "A superuser can add it with pmbtree_mirror_opclasses()."};
	}
	return (PmbObstacle){0};
}

static PmbObstacle
refuse_member(Relation index, const PmbSwitchRequest *request)
{
	const PmbObstacle *obstacle = NULL;

	/* A pmbtree is merely rebuilt, and has all the roles that it can have. */
	if (index->rd_rel->relam == BTREE_AM_OID && request->method != BTREE_AM_OID)
		obstacle = request->find_obstacle(index);
	if (obstacle != NULL)
		return *obstacle;
	if (request->concurrently && index->rd_index->indisexclusion)
		return (PmbObstacle){"The index of an exclusion constraint cannot be built concurrently.", "Omit CONCURRENTLY."};
	return refuse_classes(index, request->method);
}

/* Its chunks' indexes would stay as they are.  The advisor knows this reason by its first word. */
static PmbObstacle
refuse_hypertable(const PmbMember *root)
{
	if (!list_member_oid(pmb_hypertables(), root->table))
		return (PmbObstacle){0};
	return (PmbObstacle){"TimescaleDB does not reindex one index of a hypertable.",
						 "Create another index with the method, and drop this one."};
}

static PmbObstacle
first_refusal(List *members, const PmbSwitchRequest *request)
{
	PmbObstacle refusal = {0};

	for (int i = 0; refusal.reason == NULL && i < list_length(members); i++)
	{
		Relation index = index_open(((PmbMember *) list_nth(members, i))->index, NoLock);

		if (i == 0)
			refusal = refuse_root(index);
		if (refusal.reason == NULL)
			refusal = refuse_member(index, request);
		index_close(index, NoLock);
	}
	return refusal.reason == NULL && members != NIL ? refuse_hypertable(linitial(members)) : refusal;
}

/* Whether locked members can be switched.  If not, the reason is reported at the given level. */
bool
pmb_check_switch(List *members, const PmbSwitchRequest *request, int level)
{
	PmbObstacle refusal = first_refusal(members, request);

	if (refusal.reason != NULL)
		ereport(level,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot switch index \"%s\" to %s",
						get_rel_name(((PmbMember *) linitial(members))->index), get_am_name(request->method)),
				 errdetail_internal("%s", refusal.reason),
				 refusal.hint != NULL ? errhint("%s", refusal.hint) : 0));
	return refusal.reason == NULL;
}

/* Call this before locking a table, since even a wait for a catalog's lock would stall every session. */
void
pmb_check_not_catalog(Oid table)
{
	if (OidIsValid(table) && IsCatalogRelationOid(table))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot switch the indexes of \"%s\"", get_rel_name(table)),
				 errdetail_internal("%s", on_catalog)));
}

/* Why REINDEX (METHOD pmbtree) would refuse an index, or NULL.  Keeps no lock, since a query may ask about every index. */
const char *
pmb_foresee_refusal(Oid index, PmbObstacleFinder find_obstacle)
{
	char kind = get_rel_relkind(index);
	PmbSwitchRequest request = {.find_obstacle = find_obstacle, .method = get_index_am_oid("pmbtree", false)};
	List *members;
	PmbObstacle refusal;

	if (kind != '\0' && kind != RELKIND_INDEX && kind != RELKIND_PARTITIONED_INDEX)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not an index", get_rel_name(index))));
	members = pmb_lock_members(index, AccessShareLock);
	refusal = first_refusal(members, &request);
	pmb_unlock_members(members, AccessShareLock);

	return refusal.hint == NULL ? refusal.reason : psprintf("%s %s", refusal.reason, refusal.hint);
}
