/*
 * worker.h
 *	  The background worker.
 */
#ifndef PMB_RECOVERY_WORKER_H
#define PMB_RECOVERY_WORKER_H

extern void pmb_register_worker(void);
extern PGDLLEXPORT void pmb_worker_main(Datum arg);

#endif /* PMB_RECOVERY_WORKER_H */
