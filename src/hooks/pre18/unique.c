/*
 * unique.c
 *	  The roles that core gives to no unique index but a btree before PostgreSQL 18.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "hooks/pre18/replident.h"
#include "hooks/pre18/unique.h"
#include "switch/rows.h"

static const PmbObstacle referenced = {
	"Before PostgreSQL 18, a foreign key can reference only a btree index.",
	"Keep a unique btree index on the referenced columns, and name them in the foreign key."};

static const PmbObstacle partitioned = {
	"Before PostgreSQL 18, a unique index on a partitioned table must be a btree.",
	"Keep the btree, or give each partition a key of its own."};

static const PmbObstacle refreshing = {
	"Before PostgreSQL 18, REFRESH MATERIALIZED VIEW CONCURRENTLY needs a unique btree index.",
	"Keep one unique btree index on the materialized view."};

static const PmbObstacle hypertable = {
	"Before PostgreSQL 18, ON CONFLICT fails on a TimescaleDB hypertable with a unique index that is not a btree.",
	"Keep the btree."};

static bool
is_referenced(Relation index)
{
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&key, Anum_pg_constraint_conindid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(index)));
	scan = systable_beginscan(constraints, InvalidOid, false, NULL, 1, &key);
	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
		found = ((Form_pg_constraint) GETSTRUCT(tuple))->contype == CONSTRAINT_FOREIGN;
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
	return found;
}

static bool
can_refresh_concurrently(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisunique && index->rd_index->indisvalid &&
		   pmb_has_only_columns(index);
}

static bool
is_needed_to_refresh(Relation view, Relation index)
{
	bool needed = view->rd_rel->relkind == RELKIND_MATVIEW && can_refresh_concurrently(index);
	ListCell *lc;

	if (!needed)
		return false;
	foreach(lc, RelationGetIndexList(view))
	{
		Relation other = index_open(lfirst_oid(lc), AccessShareLock);

		if (other != index && can_refresh_concurrently(other))
			needed = false;
		index_close(other, AccessShareLock);
	}
	return needed;
}

static Oid
named_table(Relation catalog, HeapTuple row)
{
	TupleDesc desc = RelationGetDescr(catalog);
	char *schema = SPI_getvalue(row, desc, SPI_fnumber(desc, "schema_name"));
	char *name = SPI_getvalue(row, desc, SPI_fnumber(desc, "table_name"));

	if (schema == NULL || name == NULL)
		return InvalidOid;
	return get_relname_relid(name, get_namespace_oid(schema, true));
}

/* A hypertable's chunks inherit from it. */
static bool
is_hypertable_or_chunk(Oid table)
{
	Oid schema = get_namespace_oid("_timescaledb_catalog", true);
	Oid relid = get_relname_relid("hypertable", schema);
	Relation catalog;
	SysScanDesc scan;
	HeapTuple row;
	bool found = false;

	if (get_rel_relkind(relid) != RELKIND_RELATION)
		return false;
	catalog = table_open(relid, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (!found && HeapTupleIsValid(row = systable_getnext(scan)))
	{
		Oid root = named_table(catalog, row);

		found = root == table || list_member_oid(find_inheritance_children(root, NoLock), table);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* The part of pmb_find_obstacle() that PostgreSQL 18 does without. */
const PmbObstacle *
pmb_find_btree_role(Relation table, Relation index)
{
	if (!index->rd_index->indisunique)
		return NULL;
	if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX || index->rd_rel->relispartition)
		return &partitioned;
	if (is_referenced(index))
		return &referenced;
	if (is_needed_to_refresh(table, index))
		return &refreshing;
	if (is_hypertable_or_chunk(RelationGetRelid(table)))
		return &hypertable;
	return pmb_subscriber_obstacle(table, RelationGetRelid(index));
}

/*
 * Core refuses two of these roles itself, one as an internal error, and does not
 * say what to do instead.  Completes such an error, and returns whether it was one.
 */
bool
pmb_explain_btree_role(ErrorData *error)
{
	const PmbObstacle *obstacle;

	if (strcmp(error->message_id, "only b-tree indexes are supported for foreign keys") == 0)
		obstacle = &referenced;
	else if (strcmp(error->message_id, "cannot match partition key to an index using access method \"%s\"") == 0)
		obstacle = &partitioned;
	else
		return false;

	error->sqlerrcode = ERRCODE_FEATURE_NOT_SUPPORTED;
	error->detail = pstrdup(obstacle->reason);
	error->hint = pstrdup(obstacle->hint);
	return true;
}
