/*
 * pre18.c
 *	  The entry points of this folder.
 */
#include "postgres.h"

#include "hooks/pre18/foreign_keys.h"
#include "hooks/pre18/pre18.h"
#include "hooks/pre18/replident.h"

void
pmb_pre18_init(void)
{
	pmb_pre18_build_init();
	pmb_upsert_hook_init();
	pmb_foreign_keys_init();
}

void
pmb_pre18_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	pmb_replident_object_access(access, catalog, object, column, arg);
}

/* For a whole statement, other than one that controls the transaction. */
void
pmb_pre18_after_statement(Node *statement)
{
	pmb_replident_after_statement(statement);
}
