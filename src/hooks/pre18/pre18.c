/*
 * pre18.c
 *	  The entry points of this folder.
 */
#include "postgres.h"

#include "catalog/pg_index.h"

#include "am/identify.h"
#include "hooks/pre18/pre18.h"

void
pmb_pre18_init(void)
{
	pmb_pre18_build_init();
	pmb_upsert_hook_init();
}

void
pmb_pre18_object_access(ObjectAccessType access, Oid catalog, Oid object, int column)
{
	if (access == OAT_POST_ALTER && catalog == IndexRelationId && pmb_is_index_oid(object))
		pmb_refuse_replica_identity(object);
}
