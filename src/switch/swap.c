/*
 * swap.c
 *	  Putting twins in the place of their indexes.
 *
 * index_concurrently_swap hands over the name, the constraints, the comment,
 * the statistics and the roles.  But it expects two plain indexes of one method.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_opclass.h"
#include "commands/defrem.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "switch/rows.h"
#include "switch/swap.h"
#include "switch/twin.h"

/* What is needed of an index's row in pg_index as it was before the swap. */
typedef struct Flags
{
	int indnkeyatts;
	bool indisvalid;
	bool indimmediate;
	bool indcheckxmin;
} Flags;

static void
set_parent(Oid relid, Oid parent)
{
	Relation index = index_open(relid, NoLock);

	IndexSetParentIndex(index, parent);
	index_close(index, NoLock);
}

/* The swap exchanges all dependencies.  An index depends on its method only through its classes. */
static void
depend_on_own_classes(Oid index, int ncolumns)
{
	ObjectAddresses *classes = new_object_addresses();
	ObjectAddress address;

	deleteDependencyRecordsForClass(RelationRelationId, index, OperatorClassRelationId, DEPENDENCY_NORMAL);
	for (int column = 1; column <= ncolumns; column++)
	{
		ObjectAddressSet(address, OperatorClassRelationId, get_index_column_opclass(index, column));
		add_exact_object_address(&address, classes);
	}
	ObjectAddressSet(address, RelationRelationId, index);
	record_object_address_dependencies(&address, classes, DEPENDENCY_NORMAL);
	free_object_addresses(classes);
}

static Flags
index_flags(Oid relid)
{
	Relation index = index_open(relid, NoLock);
	Form_pg_index row = index->rd_index;
	Flags flags = {row->indnkeyatts, row->indisvalid, row->indimmediate, row->indcheckxmin};

	index_close(index, NoLock);
	return flags;
}

static void
swap_member(const PmbMember *member, const PmbSwitchRequest *request)
{
	Flags before = index_flags(member->index);
	char *name = ChooseRelationName(get_rel_name(member->index), NULL, PMB_REPLACED_LABEL,
									get_rel_namespace(member->index), false);
	bool is_built = request->concurrently && !member->partitioned;

	index_concurrently_swap(member->twin, member->index, name);
	CommandCounterIncrement();
	depend_on_own_classes(member->twin, before.indnkeyatts);
	depend_on_own_classes(member->index, before.indnkeyatts);

	/* The replaced index still takes inserts, and must not refuse a duplicate that is allowed for now. */
	if (!before.indimmediate)
		pmb_set_index_flag(member->index, Anum_pg_index_indimmediate, false);

	/* A partitioned index may lack partitions, and reindex_index tells from these whether to trust HOT chains. */
	if (!is_built && !before.indisvalid)
		pmb_set_index_flag(member->twin, Anum_pg_index_indisvalid, false);
	if (!is_built && before.indcheckxmin)
		pmb_set_index_flag(member->twin, Anum_pg_index_indcheckxmin, true);

	/* pg_dump includes an invalid partitioned index if it is ready.  No plan scans one. */
	if (request->may_commit && member->partitioned)
	{
		pmb_set_index_flag(member->twin, Anum_pg_index_indisready, true);
		index_set_state_flags(member->index, INDEX_DROP_SET_DEAD);
	}
	CacheInvalidateRelcacheByRelid(member->table);
	CommandCounterIncrement();
}

/*
 * Give each member's place to its twin.  Members and twins must be locked.
 *
 * The replaced indexes remain partitions of each other, because a running
 * ON CONFLICT finds its arbiter in each partition through the one in its plan.
 */
void
pmb_swap_members(List *members, const PmbSwitchRequest *request)
{
	ListCell *lc;

	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		if (member->parent != NULL)
			set_parent(member->index, InvalidOid);
	}
	foreach(lc, members)
		swap_member(lfirst(lc), request);
	foreach(lc, members)
	{
		PmbMember *member = lfirst(lc);

		if (member->parent == NULL)
			continue;
		set_parent(member->index, member->parent->index);
		set_parent(member->twin, member->parent->twin);
	}
}
