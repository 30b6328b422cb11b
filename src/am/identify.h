/*
 * identify.h
 *	  Telling pmbtree's indexes from others.
 */
#ifndef PMB_AM_IDENTIFY_H
#define PMB_AM_IDENTIFY_H

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* The access method's OID, or InvalidOid in a database without it. */
static inline Oid
pmb_am_oid(void)
{
	return get_am_oid("pmbtree", true);
}

static inline bool
pmb_is_unique_index(Relation index)
{
	return index->rd_index->indisunique &&
		   index->rd_rel->relam == pmb_am_oid();
}

/* Needs no lock, and is false for a relation that is gone. */
static inline bool
pmb_is_index_oid(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid relam;

	if (!HeapTupleIsValid(tuple))
		return false;
	relam = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return OidIsValid(relam) && relam == pmb_am_oid();
}

/* A shallow copy of an open index for tuplesort, which wants a btree though it reads only the classes. */
static inline Relation
pmb_disguise_as_btree(Relation index)
{
	Relation copy = memcpy(palloc(sizeof(RelationData)), index, sizeof(RelationData));

	copy->rd_rel = memcpy(palloc(CLASS_TUPLE_SIZE), index->rd_rel, CLASS_TUPLE_SIZE);
	copy->rd_rel->relam = BTREE_AM_OID;
	return copy;
}

#endif /* PMB_AM_IDENTIFY_H */
