/*
 * standby.h
 *	  Trees that follow redo.
 */
#ifndef PMB_CACHE_STANDBY_H
#define PMB_CACHE_STANDBY_H

#include "cache/handle.h"

/* Some log records that redo has put in a block. */
typedef struct PmbAppended
{
	BlockNumber block;
	uint16 offset;
	uint16 len;
} PmbAppended;

/* standby.c */
extern void pmb_tree_follow(PmbHandle *handle, PmbAppended appended, const PmbLogPageHeader *header, const char *records);
extern void pmb_tree_promote(PmbHandle *handle, const PmbMeta *meta);

/* backlog.c */
extern void pmb_backlog_begin(PmbTree *tree);
extern void pmb_backlog_add(PmbTree *tree, PmbAppended appended);
extern uint32 pmb_backlog_settle(PmbHandle *handle, uint64 build_id, PmbLogSurvey *survey);
extern void pmb_backlog_end(PmbHandle *handle);

#endif /* PMB_CACHE_STANDBY_H */
