/*
 * bundling.h
 *	  When a transaction's inserts may wait to share WAL records.
 */
#ifndef PMB_WRITE_BUNDLING_H
#define PMB_WRITE_BUNDLING_H

#include "cache/handle.h"

extern void pmb_bundling_consider(PmbHandle *handle);
extern void pmb_bundling_finish(void);
extern void pmb_bundling_after_statement(void);
extern void pmb_bundling_before_build(PmbHandle *handle);
extern void pmb_bundling_abandon(SubTransactionId aborted);
extern void pmb_bundling_before_commit(void);
extern void pmb_bundling_after_transaction(void);

#endif /* PMB_WRITE_BUNDLING_H */
