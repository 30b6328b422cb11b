/*
 * replident.h
 *	  Keeps a PostgreSQL 17 subscriber from having to find rows through a pmbtree.
 */
#ifndef PMB_HOOKS_PRE18_REPLIDENT_H
#define PMB_HOOKS_PRE18_REPLIDENT_H

#include "catalog/objectaccess.h"
#include "nodes/nodes.h"

#include "hooks/obstacles.h"

extern const PmbObstacle *pmb_subscriber_obstacle(Relation table, Oid index);
extern void pmb_replident_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg);
extern void pmb_replident_after_statement(Node *statement);

#endif /* PMB_HOOKS_PRE18_REPLIDENT_H */
