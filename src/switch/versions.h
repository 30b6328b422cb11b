/*
 * versions.h
 *	  The calls of this folder that differ between PostgreSQL 15, 16, 17 and 18.
 */
#ifndef PMB_SWITCH_VERSIONS_H
#define PMB_SWITCH_VERSIONS_H

#include "base/compat.h"

#if PG_VERSION_NUM >= 180000
#define pmb_make_index_info(...) makeIndexInfo(__VA_ARGS__, false, false)
#elif PG_VERSION_NUM >= 160000
#define pmb_make_index_info(...) makeIndexInfo(__VA_ARGS__, false)
#else
#define pmb_make_index_info(...) makeIndexInfo(__VA_ARGS__)
#endif

#if PG_VERSION_NUM >= 160000
#define pmb_may_create_in_tablespace(oid) \
	(object_aclcheck(TableSpaceRelationId, oid, GetUserId(), ACL_CREATE) == ACLCHECK_OK)
#else
#define pmb_may_create_in_tablespace(oid) (pg_tablespace_aclcheck(oid, GetUserId(), ACL_CREATE) == ACLCHECK_OK)
#endif

#if PG_VERSION_NUM >= 170000
#define pmb_may_reindex(table) (pg_class_aclcheck(table, GetUserId(), ACL_MAINTAIN) == ACLCHECK_OK)
#else
#define pmb_may_reindex(table) pmb_owns_relation(table)
#endif

#if PG_VERSION_NUM >= 170000
#define PMB_MAY_NOT_REINDEX ACLCHECK_NO_PRIV
#define pmb_reindex_index(statement, index, persistence, params) \
	reindex_index(statement, index, false, persistence, params)
#else
#define PMB_MAY_NOT_REINDEX			   ACLCHECK_NOT_OWNER
#define RangeVarCallbackMaintainsTable RangeVarCallbackOwnsTable
#define pmb_reindex_index(statement, index, persistence, params) \
	reindex_index(index, false, persistence, params)
#endif

#endif /* PMB_SWITCH_VERSIONS_H */
