/*
 * hierarchy.h
 *	  Which partitioned tables have a unique pmbtree index on a partition.
 */
#ifndef PMB_HOOKS_PRE18_HIERARCHY_H
#define PMB_HOOKS_PRE18_HIERARCHY_H

extern void pmb_partitions_init(void);
extern bool pmb_partitions_have_unique_index(Oid relid);

#endif /* PMB_HOOKS_PRE18_HIERARCHY_H */
