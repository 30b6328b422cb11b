/*
 * collation.c
 *	  Operator classes that cannot serve a nondeterministic collation.
 *
 * The pattern classes order by bytes, but their equality is the type's own,
 * which follows the collation.  If that can call different bytes equal, equal
 * keys lie apart: a lookup misses rows, and a unique index takes duplicates.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "key/collation.h"

/* Whether a key column's order and its equality disagree.  The members tell, since a mirror's OID is not fixed. */
bool
pmb_collation_conflicts(Oid family, Oid type, Oid collation)
{
	Oid compare;
	Oid equals;

	if (!OidIsValid(collation) || collation == DEFAULT_COLLATION_OID || get_collation_isdeterministic(collation))
		return false;

	compare = get_opfamily_proc(family, type, type, BTORDER_PROC);
	equals = get_opcode(get_opfamily_member(family, type, type, BTEqualStrategyNumber));
	return (compare == F_BTTEXT_PATTERN_CMP && equals == F_TEXTEQ) ||
		   (compare == F_BTBPCHAR_PATTERN_CMP && equals == F_BPCHAREQ);
}

/*
 * Refuse to use an index with such a column, which version 1.0 could create.
 * pg_upgrade only carries the index over, and must not fail on it.
 */
void
pmb_check_collations(Relation index)
{
	if (IsBinaryUpgrade)
		return;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (pmb_collation_conflicts(index->rd_opfamily[i], index->rd_opcintype[i], index->rd_indcollation[i]))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot use index \"%s\"", RelationGetRelationName(index)),
					 errdetail("Its column %d has a pattern operator class, which does not support the nondeterministic collation \"%s\".",
							   i + 1, get_collation_name(index->rd_indcollation[i])),
					 errhint("Drop the index, and create it with the default operator class or a deterministic collation.")));
	}
}
