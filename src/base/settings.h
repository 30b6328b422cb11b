/*
 * settings.h
 *	  Server settings and storage parameters.
 */
#ifndef PMB_BASE_SETTINGS_H
#define PMB_BASE_SETTINGS_H

#include "utils/rel.h"

/* The slots of a leaf: as many as keep its working header in two cache lines. */
#define PMB_MAX_SLOTS 320

/*
 * The storage parameter that stands for the USING clause which PRIMARY KEY and
 * UNIQUE lack.  Such a constraint's index has it, as "pmbtree=true", if and only
 * if it is a pmbtree, because that is all that pg_dump says about the method.
 */
#define PMB_KEY_PARAMETER "pmbtree"

typedef struct PmbOptions
{
	int32 vl_len_;
	int fillfactor;
	int t_node;	 /* the most leaves that one leaf-count flush writes */
	int t_split; /* the leaf count at which a leaf splits */
	bool deduplicate_items;
	bool pmbtree; /* PMB_KEY_PARAMETER, which has no effect on the index itself */
} PmbOptions;

#define PMB_MAX_RETIRE_WORKERS 32

extern int pmb_max_memory_kb;
extern int pmb_retire_workers;
extern int pmb_version_age_ms;
extern bool pmb_skip_redo;
extern bool pmb_multiple_split;
extern const PmbOptions pmb_default_options;

extern void pmb_settings_init(void);
extern bytea *pmb_parse_options(Datum reloptions, bool validate);

/* Valid until the next invalidation.  Background processes pass NULL. */
static inline const PmbOptions *
pmb_options(Relation index)
{
	if (index == NULL || index->rd_options == NULL)
		return &pmb_default_options;
	return (const PmbOptions *) index->rd_options;
}

#endif /* PMB_BASE_SETTINGS_H */
