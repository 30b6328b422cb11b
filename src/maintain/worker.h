/*
 * worker.h
 *	  The background worker.
 */
#ifndef PMB_MAINTAIN_WORKER_H
#define PMB_MAINTAIN_WORKER_H

extern void pmb_register_worker(void);
extern PGDLLEXPORT void pmb_worker_main(Datum arg);
extern PGDLLEXPORT void pmb_retirer_main(Datum arg);

#endif /* PMB_MAINTAIN_WORKER_H */
