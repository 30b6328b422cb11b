/*
 * unique.c
 *	  The roles that core gives to no unique index but a btree before PostgreSQL 18.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "am/identify.h"
#include "hooks/catalog.h"
#include "hooks/pre18/replident.h"
#include "hooks/pre18/unique.h"
#include "switch/hypertable.h"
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
	"Keep its unique indexes btrees."};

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

/* A hypertable's chunks inherit from it. */
static bool
is_hypertable_or_chunk(Oid table)
{
	ListCell *lc;

	foreach(lc, pmb_hypertables())
	{
		if (lfirst_oid(lc) == table || list_member_oid(find_inheritance_children(lfirst_oid(lc), NoLock), table))
			return true;
	}
	return false;
}

/* Between TimescaleDB's timescaledb_pre_restore() and timescaledb_post_restore(). */
static bool
is_restoring(void)
{
	const char *setting = GetConfigOption("timescaledb.restoring", true, false);
	bool value;

	return setting != NULL && parse_bool(setting, &value) && value;
}

/*
 * For a relation that a user's statement has just entered in the catalogs.  A
 * hypertable that has a unique pmbtree already must still get chunks, and be restored.
 */
void
pmb_check_hypertable_index(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	bool is_ours = OidIsValid(rel->rd_rel->relam) && rel->rd_rel->relam == pmb_am_oid();
	Form_pg_index row;

	RelationClose(rel);
	if (!is_ours || IsBinaryUpgrade || is_restoring())
		return;
	row = (Form_pg_index) GETSTRUCT(pmb_altered_row(IndexRelationId, IndexRelidIndexId, relid));
	if (row->indisunique && list_member_oid(pmb_hypertables(), row->indrelid))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot create a unique pmbtree index on hypertable \"%s\"", get_rel_name(row->indrelid)),
				 errdetail("%s", hypertable.reason),
				 errhint("%s", hypertable.hint)));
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
