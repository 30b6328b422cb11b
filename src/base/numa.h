/*
 * numa.h
 *	  Which NUMA node a process is running on.
 */
#ifndef PMB_BASE_NUMA_H
#define PMB_BASE_NUMA_H

#include <sched.h>

extern uint32 pmb_numa_nodes;

extern void pmb_numa_init(void);

/* Not a system call.  The answer may be out of date at once. */
static inline uint32
pmb_numa_node(void)
{
	unsigned int node = 0;

	(void) getcpu(NULL, &node);
	return node;
}

#endif /* PMB_BASE_NUMA_H */
