/*
 * findings.c
 *	  Counting the damage that has been found in each index.
 *
 * The counts are kept apart from the trees, since a damaged index may have none.
 * They belong to its files, so REINDEX starts them again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "base/arena.h"
#include "base/findings.h"

/* NULL unless the library is preloaded. */
static dshash_table *findings;

void
pmb_findings_init(void)
{
	findings = pmb_region_hash_table(sizeof(RelFileLocator), sizeof(PmbFindings));
}

/* Count a report of damage.  A checksum failure also counts in pg_stat_database, where sites look already. */
void
pmb_findings_add(RelFileLocator locator, bool failed_checksum)
{
	PmbFindings *entry;
	bool found;

	/* The postmaster and an exiting process have no statistics, and a critical section may not allocate. */
	if (findings == NULL || MyProc == NULL || proc_exit_inprogress || CritSectionCount > 0)
		return;

	entry = dshash_find_or_insert(findings, &locator, &found);
	if (!found)
		*entry = (PmbFindings){.locator = locator};
	entry->reports++;
	entry->checksum_failures += failed_checksum;
	entry->last = GetCurrentTimestamp();
	dshash_release_lock(findings, entry);

	if (failed_checksum)
	{
		pgstat_prepare_report_checksum_failure(pmb_locator_db(locator));
		pgstat_report_checksum_failures_in_db(pmb_locator_db(locator), 1);
	}
}

/* Copies of a database's PmbFindings, those of files that are gone included. */
List *
pmb_findings_list(Oid database)
{
	dshash_seq_status status;
	const PmbFindings *entry;
	List *list = NIL;

	dshash_seq_init(&status, findings, false);
	while ((entry = dshash_seq_next(&status)) != NULL)
	{
		if (pmb_locator_db(entry->locator) == database)
			list = lappend(list, memcpy(palloc(sizeof(PmbFindings)), entry, sizeof(PmbFindings)));
	}
	dshash_seq_term(&status);
	return list;
}

void
pmb_findings_reset(RelFileLocator locator)
{
	(void) dshash_delete_key(findings, &locator);
}
