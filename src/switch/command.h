/*
 * command.h
 *	  REINDEX (METHOD ...), which switches an index between btree and pmbtree.
 */
#ifndef PMB_SWITCH_COMMAND_H
#define PMB_SWITCH_COMMAND_H

#include "switch/request.h"

extern bool pmb_is_switch(const Node *statement);
extern void pmb_run_switch(const ReindexStmt *statement, const char *text, bool is_top_level, PmbObstacleFinder find_obstacle);

#endif /* PMB_SWITCH_COMMAND_H */
