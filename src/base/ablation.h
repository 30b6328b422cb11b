/*
 * ablation.h
 *	  Switches with which the benchmark measures each technique on and off.
 *
 * They exist only in a build with -DPMB_ABLATION, where the setting
 * pmbtree.without names the one that is off.
 */
#ifndef PMB_BASE_ABLATION_H
#define PMB_BASE_ABLATION_H

typedef enum PmbTechnique
{
	PMB_NO_TECHNIQUE,
	PMB_OPTIMISTIC_DESCENT,
	PMB_LAGGING_UPPER,
	PMB_PREFIX_HEADS,
	PMB_CACHED_ORDER,
	PMB_SMALL_FOLIOS,
	PMB_READ_CACHE,
	PMB_CARRY_FORWARD,
	PMB_SQUEEZE,
	PMB_SHARED_RECORDS,
	PMB_HOT_RANGES,
	PMB_HOT_DIVISION,
	PMB_DEFERRED_PERSIST
} PmbTechnique;

#ifdef PMB_ABLATION
extern int pmb_technique_off;

#define PMB_WITHOUT(technique) (pmb_technique_off == (technique))
#else
#define PMB_WITHOUT(technique) false
#endif

extern void pmb_ablation_init(void);

#endif /* PMB_BASE_ABLATION_H */
