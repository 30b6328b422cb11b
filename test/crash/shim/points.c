/*
 * points.c
 *	  Counting the visits to crash points, and acting on chosen ones.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim.h"

#define STALL_MICROSECONDS 40000

/* PowerPoints.pm writes these structures. */
typedef enum Action
{
	COUNT,
	HALT,  /* the whole server, for the test to kill */
	STALL, /* this process, for a moment */
	HOLD,  /* this process, until the point is disarmed */
	FAIL
} Action;

typedef struct Point
{
	char name[48];
	atomic_uint visits;
	atomic_uint action;
	unsigned first; /* the visits to act on, counted from 1 */
	unsigned last;
} Point;

typedef struct Control
{
	atomic_uint halted;
	Point points[127]; /* up to the first without a name */
} Control;

static Control *control;

const char *
rig_directory(void)
{
	return getenv("POWER_RIG");
}

/* An error passed on to the server could be taken for one of its own. */
void
require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "PANIC:  the shim could not %s: %s\n", what, strerror(errno));
	abort();
}

__attribute__((constructor)) static void
map_control(void)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/control", rig_directory());
	fd = open(path, O_RDWR);
	require(fd >= 0, "open the control file");
	control = mmap(NULL, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(control != MAP_FAILED, "map the control file");
	close(fd);
}

/* The point, if this visit is one to act on. */
static const Point *
visit(const char *name)
{
	for (Point *point = control->points; point->name[0] != '\0'; point++)
	{
		if (strcmp(point->name, name) == 0)
		{
			unsigned number = ++point->visits;

			return number >= point->first && number <= point->last ? point : NULL;
		}
	}
	return NULL;
}

/* It ends only if the test, having seen no halt, disarmed the point just then. */
static void
halt(const Point *point)
{
	control->halted = true;
	while (point->action == HALT)
		usleep(STALL_MICROSECONDS);
	control->halted = false;
}

/*
 * Once one process has halted, every other does at its next point.  Each sync
 * is one, so nothing becomes durable while the test comes to kill them all.
 */
bool
pmb_reach_point(const char *name)
{
	const Point *point;

	while (control->halted)
		usleep(STALL_MICROSECONDS);
	point = visit(name);
	if (point == NULL)
		return false;
	if (point->action == STALL)
		usleep(STALL_MICROSECONDS);
	else if (point->action == HALT)
		halt(point);
	while (point->action == HOLD)
		usleep(STALL_MICROSECONDS / 10);
	if (point->action != FAIL)
		return false;
	errno = ENOMEM;
	return true;
}
