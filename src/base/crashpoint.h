/*
 * crashpoint.h
 *	  Places where tests crash the server or inject a fault.
 */
#ifndef PMB_BASE_CRASHPOINT_H
#define PMB_BASE_CRASHPOINT_H

#define PMB_CRASH_POINT(name)  ((void) 0)
#define PMB_INJECT_FAULT(name) false

#endif /* PMB_BASE_CRASHPOINT_H */
