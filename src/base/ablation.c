/*
 * ablation.c
 *	  The setting that turns a technique off, in a build for the benchmark.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "base/ablation.h"

#ifdef PMB_ABLATION
int pmb_technique_off = PMB_NO_TECHNIQUE;
#endif

void
pmb_ablation_init(void)
{
#ifdef PMB_ABLATION
	static const struct config_enum_entry techniques[] = {
		{"nothing", PMB_NO_TECHNIQUE, false},
		{"optimistic_descent", PMB_OPTIMISTIC_DESCENT, false},
		{"lagging_upper", PMB_LAGGING_UPPER, false},
		{"prefix_heads", PMB_PREFIX_HEADS, false},
		{"cached_order", PMB_CACHED_ORDER, false},
		{"small_folios", PMB_SMALL_FOLIOS, false},
		{"read_cache", PMB_READ_CACHE, false},
		{"carry_forward", PMB_CARRY_FORWARD, false},
		{"squeeze", PMB_SQUEEZE, false},
		{"shared_records", PMB_SHARED_RECORDS, false},
		{"hot_ranges", PMB_HOT_RANGES, false},
		{"hot_division", PMB_HOT_DIVISION, false},
		{"deferred_persist", PMB_DEFERRED_PERSIST, false},
		{NULL, 0, false},
	};

	DefineCustomEnumVariable("pmbtree.without", "Turns one technique off, to measure what it gains.", NULL,
							 &pmb_technique_off, PMB_NO_TECHNIQUE, techniques,
							 PGC_SIGHUP, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
#endif
}
