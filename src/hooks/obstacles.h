/*
 * obstacles.h
 *	  Why an index could not be a pmbtree on this server.
 */
#ifndef PMB_HOOKS_OBSTACLES_H
#define PMB_HOOKS_OBSTACLES_H

#include "switch/request.h"

/* Set on a server that reserves some roles for btree. */
extern const PmbObstacle *(*pmb_role_obstacle_hook)(Relation table, Relation index);

extern const PmbObstacle *pmb_find_obstacle(Relation index);

#endif /* PMB_HOOKS_OBSTACLES_H */
