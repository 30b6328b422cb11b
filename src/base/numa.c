/*
 * numa.c
 *	  Which NUMA node a process is running on.
 */
#include "postgres.h"

#include "storage/fd.h"

#include "base/numa.h"

uint32 pmb_numa_nodes = 1;

/* The file is a list such as "0-1,4".  Nodes of memory alone are not in it. */
void
pmb_numa_init(void)
{
	FILE *file = AllocateFile("/sys/devices/system/node/has_cpu", "r");
	char list[256];
	const char *last;

	if (file == NULL)
		return;
	if (fgets(list, sizeof(list), file) != NULL)
	{
		for (last = list + strlen(list); last > list && last[-1] != '-' && last[-1] != ',';)
			last--;
		pmb_numa_nodes = strtoul(last, NULL, 10) + 1;
	}
	FreeFile(file);
}
