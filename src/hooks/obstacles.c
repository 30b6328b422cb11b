/*
 * obstacles.c
 *	  Why an index could not be a pmbtree on this server.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "hooks/obstacles.h"
#include "switch/refusal.h"

PG_FUNCTION_INFO_V1(pmbtree_switch_obstacle);

const PmbObstacle *(*pmb_role_obstacle_hook)(Relation table, Relation index);

static const PmbObstacle on_catalog = {
	"The server itself depends on the indexes of system catalogs and TOAST tables being btrees.",
	"Only the indexes of ordinary tables and materialized views can be pmbtrees."};

/*
 * What would stop working if an index, in the roles that it has now, were a
 * pmbtree, or NULL.  Its operator classes are not examined.  The caller has
 * locked the index and its table.
 */
const PmbObstacle *
pmb_find_obstacle(Relation index)
{
	Relation table = table_open(index->rd_index->indrelid, NoLock);
	const PmbObstacle *obstacle = IsSystemRelation(table) ? &on_catalog : NULL;

	if (obstacle == NULL && pmb_role_obstacle_hook != NULL)
		obstacle = pmb_role_obstacle_hook(table, index);
	table_close(table, NoLock);
	return obstacle;
}

/* Why REINDEX (METHOD pmbtree) would refuse an index, or NULL. */
Datum
pmbtree_switch_obstacle(PG_FUNCTION_ARGS)
{
	const char *reason = pmb_foresee_refusal(PG_GETARG_OID(0), pmb_find_obstacle);

	if (reason == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(reason));
}
