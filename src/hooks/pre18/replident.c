/*
 * replident.c
 *	  Keeps a PostgreSQL 17 subscriber from having to find rows through a pmbtree.
 *
 * An apply worker finds the row of an UPDATE or DELETE through the table's
 * replica identity index, or else its primary key.  15 and 16 assume btree's
 * strategy numbers, which are ours, and 18 asks the method.  17 knows only btree
 * and hash, and would fail on the first such change.  So there we refuse each
 * statement that would leave a subscribed table with a pmbtree in that role.
 * A publisher never searches the index.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_subscription.h"
#include "catalog/pg_subscription_rel.h"
#include "replication/slot.h"
#include "replication/walreceiver.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/identify.h"
#include "hooks/catalog.h"
#include "hooks/pre18/replident.h"

#if PG_VERSION_NUM >= 170000

static const PmbObstacle subscribed = {
	"A PostgreSQL 17 subscriber cannot find rows through a pmbtree index.",
	"On the subscriber, keep the key a btree, or make a unique btree index the table's replica identity."};

/* The tables whose indexes, identity or parent have changed since the last check. */
static List *changed_tables;
static MemoryContextCallback forget_at_transaction_end;

static bool
is_subscribed(Oid table)
{
	List *candidates = list_make1_oid(table);
	ListCell *lc;
	bool found = false;

	if (get_rel_relispartition(table))
		candidates = list_concat(candidates, get_partition_ancestors(table));
	foreach(lc, candidates)
	{
		CatCList *states = SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(lfirst_oid(lc)));

		found |= states->n_members > 0;
		ReleaseCatCacheList(states);
	}
	return found;
}

static Oid
lookup_index(Relation table)
{
	Oid identity = RelationGetReplicaIndex(table);

	return OidIsValid(identity) ? identity : RelationGetPrimaryKeyIndex(table);
}

/* Why an index of the table could not be a pmbtree, or NULL. */
const PmbObstacle *
pmb_subscriber_obstacle(Relation table, Oid index)
{
	return index == lookup_index(table) && is_subscribed(RelationGetRelid(table)) ? &subscribed : NULL;
}

static void
refuse(Oid index)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("pmbtree index \"%s\" cannot identify the rows of subscribed table \"%s\"",
					get_rel_name(index), get_rel_name(IndexGetRelation(index, false))),
			 errdetail("%s", subscribed.reason),
			 errhint("%s", subscribed.hint)));
}

/* A pmbtree that an apply worker would search for one of the tables or their partitions, or InvalidOid. */
static Oid
find_unfit_index(List *tables)
{
	ListCell *lc;

	foreach(lc, tables)
	{
		Oid relid = lfirst_oid(lc);
		char kind = get_rel_relkind(relid);
		Oid index = InvalidOid;
		Relation table;

		if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
			continue;

		/* An apply worker's lock, which waits for a switch that is building its index. */
		table = try_table_open(relid, RowExclusiveLock);
		if (table == NULL)
			continue;
		if (kind == RELKIND_PARTITIONED_TABLE)
			index = find_unfit_index(find_inheritance_children(relid, AccessShareLock));
		else if (is_subscribed(relid))
			index = lookup_index(table);
		table_close(table, NoLock);
		if (pmb_is_index_oid(index))
			return index;
	}
	return InvalidOid;
}

static void
forget_changes(void *arg)
{
	changed_tables = NIL;
	forget_at_transaction_end.func = NULL;
}

static void
note_change(Oid table)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (forget_at_transaction_end.func == NULL)
	{
		forget_at_transaction_end.func = forget_changes;
		MemoryContextRegisterResetCallback(TopTransactionContext, &forget_at_transaction_end);
	}
	changed_tables = lappend_oid(changed_tables, table);
	MemoryContextSwitchTo(caller);
}

/*
 * Without its replica identity index, a table is left with its primary key.
 * A concurrent drop commits as it goes, so it must be judged in advance.
 */
static void
before_index_drop(Oid index, int flags)
{
	Relation table;
	Oid key;

	if (!get_index_isreplident(index))
		return;
	table = table_open(IndexGetRelation(index, false), AccessShareLock);
	key = RelationGetPrimaryKeyIndex(table);
	if ((flags & PERFORM_DELETION_CONCURRENTLY) == 0)
		note_change(RelationGetRelid(table));
	else if (pmb_is_index_oid(key) && is_subscribed(RelationGetRelid(table)))
		refuse(key);
	table_close(table, NoLock);
}

static void
after_constraint_create(Oid constraint)
{
	HeapTuple tuple = pmb_altered_row(ConstraintRelationId, ConstraintOidIndexId, constraint);
	Form_pg_constraint row = (Form_pg_constraint) GETSTRUCT(tuple);

	if (row->contype == CONSTRAINT_PRIMARY)
		note_change(row->conrelid);
	heap_freetuple(tuple);
}

/* Notes the tables that pmb_replident_after_statement() must check. */
void
pmb_replident_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (column != 0 || !OidIsValid(pmb_am_oid()))
		return;
	if (access == OAT_POST_CREATE && catalog == ConstraintRelationId)
		after_constraint_create(object);
	else if (access == OAT_POST_ALTER && catalog == IndexRelationId)
		note_change(IndexGetRelation(object, false));
	else if (access == OAT_POST_ALTER && catalog == InheritsRelationId)
		note_change(object);
	else if (access == OAT_DROP && catalog == RelationRelationId && get_rel_relkind(object) == RELKIND_INDEX)
		before_index_drop(object, ((ObjectAccessDrop *) arg)->dropflags);
}

static List *
tables_of_subscription(const char *name)
{
	List *tables = NIL;
	ListCell *lc;

	foreach(lc, GetSubscriptionRelations(get_subscription_oid(name, false), false))
		tables = lappend_oid(tables, ((SubscriptionRelState *) lfirst(lc))->relid);
	return tables;
}

/* The subscription to which a statement may have added tables, or NULL. */
static const char *
subscription_filled_by(Node *statement)
{
	if (IsA(statement, CreateSubscriptionStmt))
		return ((CreateSubscriptionStmt *) statement)->subname;
	if (!IsA(statement, AlterSubscriptionStmt))
		return NULL;
	switch (((AlterSubscriptionStmt *) statement)->kind)
	{
		case ALTER_SUBSCRIPTION_SET_PUBLICATION:
		case ALTER_SUBSCRIPTION_ADD_PUBLICATION:
		case ALTER_SUBSCRIPTION_DROP_PUBLICATION:
		case ALTER_SUBSCRIPTION_REFRESH:
			return ((AlterSubscriptionStmt *) statement)->subname;
		default:
			return NULL;
	}
}

static bool
creates_slot(const CreateSubscriptionStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, lc);

		if (strcmp(option->defname, "create_slot") == 0 || strcmp(option->defname, "connect") == 0)
		{
			if (!defGetBoolean(option))
				return false;
		}
	}
	return true;
}

/*
 * Core learns a new subscription's tables and creates its slot with no hook in
 * between.  A rollback would leave the slot to hold the publisher's WAL for ever.
 */
static void
drop_slot(const Subscription *subscription)
{
	char *failure;
	WalReceiverConn *publisher = walrcv_connect(subscription->conninfo, true, true,
												subscription->passwordrequired && !subscription->ownersuperuser,
												subscription->name, &failure);

	if (publisher == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_CONNECTION_FAILURE),
				 errmsg("could not connect to the publisher to drop replication slot \"%s\": %s",
						subscription->slotname, failure)));
	PG_TRY();
	{
		ReplicationSlotDropAtPubNode(publisher, subscription->slotname, true);
	}
	PG_FINALLY();
	{
		walrcv_disconnect(publisher);
	}
	PG_END_TRY();
}

/* Refuses a whole statement, not a part of another, that has given a pmbtree the role. */
void
pmb_replident_after_statement(Node *statement)
{
	const char *subscription = subscription_filled_by(statement);
	List *tables = changed_tables;
	Oid index;

	if (tables == NIL && (subscription == NULL || !OidIsValid(pmb_am_oid())))
		return;
	changed_tables = NIL;
	CommandCounterIncrement();
	if (subscription != NULL)
		tables = list_concat(tables_of_subscription(subscription), tables);

	index = find_unfit_index(tables);
	if (!OidIsValid(index))
		return;
	if (IsA(statement, CreateSubscriptionStmt) && creates_slot((CreateSubscriptionStmt *) statement))
		drop_slot(GetSubscription(get_subscription_oid(subscription, false), false));
	refuse(index);
}

#else

const PmbObstacle *
pmb_subscriber_obstacle(Relation table, Oid index)
{
	return NULL;
}

void
pmb_replident_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
}

void
pmb_replident_after_statement(Node *statement)
{
}

#endif
