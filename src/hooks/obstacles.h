/*
 * obstacles.h
 *	  Why an index could not be a pmbtree on this server.
 */
#ifndef PMB_HOOKS_OBSTACLES_H
#define PMB_HOOKS_OBSTACLES_H

#include "switch/request.h"

extern const PmbObstacle *pmb_find_obstacle(Relation index);

#endif /* PMB_HOOKS_OBSTACLES_H */
