/*
 * crashpoint.h
 *	  Places where tests crash the server or inject a fault.
 *
 * They exist only in a build with -DPMB_CRASH_POINTS, and act only under the
 * library that test/crash preloads.  Those tests find the names in the source,
 * and fail if they cannot reach one.
 */
#ifndef PMB_BASE_CRASHPOINT_H
#define PMB_BASE_CRASHPOINT_H

#ifdef PMB_CRASH_POINTS

/* May never return.  Returns true if the operation is to fail. */
extern bool pmb_reach_point(const char *name) __attribute__((weak, visibility("default")));

#define PMB_INJECT_FAULT(name) (pmb_reach_point != NULL && pmb_reach_point(name))
#define PMB_CRASH_POINT(name)  ((void) PMB_INJECT_FAULT(name))

#else

#define PMB_INJECT_FAULT(name) false
#define PMB_CRASH_POINT(name)  ((void) 0)

#endif

/* A threshold of large indexes, and the value by which those tests have small ones meet it. */
#define PMB_SCALED(real, small) (PMB_INJECT_FAULT("scale-down") ? (small) : (real))

#endif /* PMB_BASE_CRASHPOINT_H */
