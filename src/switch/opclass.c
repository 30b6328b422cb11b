/*
 * opclass.c
 *	  Finding an operator class's counterpart in the other access method.
 *
 * A counterpart is known by its operators, since either class may have been
 * renamed or moved.  Names only decide between equals, such as text_ops and
 * varchar_ops, so that a switch and a switch back end at the first class.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "switch/opclass.h"
#include "switch/rows.h"

/* Plans, foreign keys and exclusion constraints may rely on any operator of the family. */
static bool
has_operators_of(Oid family, Oid source)
{
	CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(source));
	bool has_all = true;

	for (int i = 0; has_all && i < operators->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple);

		has_all = member->amopopr ==
				  get_opfamily_member(family, member->amoplefttype, member->amoprighttype, member->amopstrategy);
	}
	ReleaseSysCacheList(operators);
	return has_all;
}

/* A key's syntax names no class, so a dump would restore it with the default one. */
static bool
can_stand_for(Form_pg_opclass candidate, Form_pg_opclass source, bool backs_key)
{
	return candidate->opcintype == source->opcintype &&
		   (candidate->opcdefault || !backs_key) &&
		   (candidate->opcnamespace == source->opcnamespace || !isAnyTempNamespace(candidate->opcnamespace)) &&
		   has_operators_of(candidate->opcfamily, source->opcfamily);
}

static int
likeness(Form_pg_opclass candidate, Form_pg_opclass source)
{
	return 4 * (candidate->opcdefault == source->opcdefault) +
		   2 * (strcmp(NameStr(candidate->opcname), NameStr(source->opcname)) == 0) +
		   (candidate->opcnamespace == source->opcnamespace);
}

static Oid
best_candidate(Form_pg_opclass source, Oid method, bool backs_key)
{
	CatCList *classes = SearchSysCacheList1(CLAAMNAMENSP, ObjectIdGetDatum(method));
	Oid best = InvalidOid;
	int best_likeness = -1;

	for (int i = 0; i < classes->n_members; i++)
	{
		Form_pg_opclass candidate = (Form_pg_opclass) GETSTRUCT(&classes->members[i]->tuple);

		if (can_stand_for(candidate, source, backs_key) && likeness(candidate, source) > best_likeness)
		{
			best = candidate->oid;
			best_likeness = likeness(candidate, source);
		}
	}
	ReleaseSysCacheList(classes);
	return best;
}

/* The method's class for a key column, counted from 0, or InvalidOid if it has none. */
Oid
pmb_counterpart_class(Relation index, int column, Oid method)
{
	Oid source = get_index_column_opclass(RelationGetRelid(index), column + 1);
	HeapTuple row;
	Oid counterpart;

	if (index->rd_rel->relam == method)
		return source;
	row = SearchSysCache1(CLAOID, ObjectIdGetDatum(source));
	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for operator class %u", source);
	counterpart = best_candidate((Form_pg_opclass) GETSTRUCT(row), method, pmb_backs_key(index));
	ReleaseSysCache(row);
	return counterpart;
}
