/*
 * request.h
 *	  What a REINDEX (METHOD ...) command asks for.
 */
#ifndef PMB_SWITCH_REQUEST_H
#define PMB_SWITCH_REQUEST_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

/* Why an index cannot have a method.  Whole sentences, fit for errdetail and errhint. */
typedef struct PmbObstacle
{
	const char *reason;
	const char *hint;
} PmbObstacle;

/* What would stop working on this server if a locked index were a pmbtree, or NULL. */
typedef const PmbObstacle *(*PmbObstacleFinder)(Relation index);

typedef struct PmbSwitchRequest
{
	const ReindexStmt *statement;
	PmbObstacleFinder find_obstacle;
	Oid method;
	Oid tablespace; /* InvalidOid leaves each index where it is */
	bool concurrently;
	bool may_commit; /* false in a transaction block or a function */
	bool verbose;
} PmbSwitchRequest;

#endif /* PMB_SWITCH_REQUEST_H */
