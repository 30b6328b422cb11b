/*
 * settings.c
 *	  Server settings and storage parameters.
 */
#include "postgres.h"

#include <limits.h>

#include "access/reloptions.h"
#include "utils/guc.h"

#include "base/ablation.h"
#include "base/settings.h"

#define DEFAULT_RETIRE_WORKERS 2
#define DEFAULT_MAX_MEMORY_KB  (1024 * 1024)
#define DEFAULT_VERSION_AGE_MS (60 * 1000)

int pmb_max_memory_kb = DEFAULT_MAX_MEMORY_KB;
int pmb_retire_workers = DEFAULT_RETIRE_WORKERS;
int pmb_version_age_ms = DEFAULT_VERSION_AGE_MS;
bool pmb_skip_redo = false;
bool pmb_multiple_split = true;

const PmbOptions pmb_default_options = {
	.fillfactor = 90,
	.t_node = 8,
	.t_split = PMB_MAX_SLOTS,
	.deduplicate_items = true,
};

static relopt_kind options_kind;

static void
define_settings(void)
{
	DefineCustomIntVariable("pmbtree.max_memory",
							"Sets the shared memory that all pmbtree indexes together may use.",
							"Memory is taken only as it is needed.",
							&pmb_max_memory_kb, DEFAULT_MAX_MEMORY_KB, 32, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("pmbtree.version_age",
							"Sets the age at which a version of an index's log is retired.",
							"A version that reaches its size is retired sooner, and a sparse one later.",
							&pmb_version_age_ms, DEFAULT_VERSION_AGE_MS, 10, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("pmbtree.retire_workers",
							"Sets how many processes retire long versions, and how many share the writes of one.",
							"They count toward max_worker_processes while they run.",
							&pmb_retire_workers, DEFAULT_RETIRE_WORKERS, 0, PMB_MAX_RETIRE_WORKERS,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("pmbtree.skip_redo",
							 "Skips pmbtree's WAL records during recovery.",
							 "Every index that they name will need REINDEX.",
							 &pmb_skip_redo, false,
							 PGC_POSTMASTER, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomBoolVariable("pmbtree.multiple_split",
							 "Lets a hot last-level node split into more than two.",
							 "Turn it off only to measure what it gains.",
							 &pmb_multiple_split, true,
							 PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	pmb_ablation_init();
	MarkGUCPrefixReserved("pmbtree");
}

static void
define_options(void)
{
	const PmbOptions *defaults = &pmb_default_options;

	options_kind = add_reloption_kind();
	add_int_reloption(options_kind, "fillfactor",
					  "Percentage of a leaf that a build or ascending keys fill",
					  defaults->fillfactor, 10, 100, ShareUpdateExclusiveLock);
	add_int_reloption(options_kind, "t_node",
					  "Most leaves that one flush of a surrogate buffer writes",
					  defaults->t_node, 1, 64, ShareUpdateExclusiveLock);
	add_int_reloption(options_kind, "t_split",
					  "Number of used slots at which a leaf splits",
					  defaults->t_split, 4, PMB_MAX_SLOTS, ShareUpdateExclusiveLock);
	add_bool_reloption(options_kind, "deduplicate_items",
					   "Store a repeated key once in each leaf",
					   defaults->deduplicate_items, ShareUpdateExclusiveLock);
	add_bool_reloption(options_kind, PMB_KEY_PARAMETER,
					   "Makes pmbtree the method of a primary key or unique constraint",
					   defaults->pmbtree, AccessExclusiveLock);
}

void
pmb_settings_init(void)
{
	define_settings();
	define_options();
}

bytea *
pmb_parse_options(Datum reloptions, bool validate)
{
	static const relopt_parse_elt table[] = {
		{"fillfactor", RELOPT_TYPE_INT, offsetof(PmbOptions, fillfactor)},
		{"t_node", RELOPT_TYPE_INT, offsetof(PmbOptions, t_node)},
		{"t_split", RELOPT_TYPE_INT, offsetof(PmbOptions, t_split)},
		{"deduplicate_items", RELOPT_TYPE_BOOL, offsetof(PmbOptions, deduplicate_items)},
		{PMB_KEY_PARAMETER, RELOPT_TYPE_BOOL, offsetof(PmbOptions, pmbtree)},
	};

	/* Without the preloaded library there is nothing to check them against. */
	if (options_kind == 0)
		return NULL;
	return build_reloptions(reloptions, validate, options_kind,
							sizeof(PmbOptions), table, lengthof(table));
}
