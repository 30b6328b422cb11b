/*
 * findings.h
 *	  Counting the damage that has been found in each index.
 */
#ifndef PMB_BASE_FINDINGS_H
#define PMB_BASE_FINDINGS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "base/compat.h"

typedef struct PmbFindings
{
	RelFileLocator locator; /* the hash key */
	int64 reports;
	int64 checksum_failures; /* among those */
	TimestampTz last;
} PmbFindings;

extern void pmb_findings_init(void);
extern void pmb_findings_add(RelFileLocator locator, bool failed_checksum);
extern List *pmb_findings_list(Oid database);
extern void pmb_findings_reset(RelFileLocator locator);

#endif /* PMB_BASE_FINDINGS_H */
