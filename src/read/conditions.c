/*
 * conditions.c
 *	  Turning a scan's keys into ranges of the index.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "lib/qunique.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "read/conditions.h"

/* Further arrays are enumerated while that makes no more ranges than this. */
#define MAX_COMBINATIONS 4096

static const PmbValue null_value = {.isnull = true};

typedef struct ElementOrder
{
	const PmbColumn *column;
	FmgrInfo *compare; /* NULL if the elements have the column's type */
} ElementOrder;

PmbConditions *
pmb_conditions_create(Relation rel, const PmbKeyDesc *desc, int nkeys)
{
	Size size = MAXALIGN(offsetof(PmbConditions, columns) + desc->nkeys * sizeof(PmbCondition));
	PmbConditions *conditions = palloc0(size + nkeys * sizeof(PmbArgument));

	conditions->rel = rel;
	conditions->desc = desc;
	conditions->arguments = (PmbArgument *) ((char *) conditions + size);
	return conditions;
}

void
pmb_conditions_free(PmbConditions *conditions)
{
	if (conditions->arrays != NULL)
		MemoryContextDelete(conditions->arrays);
	pfree(conditions);
}

static inline const PmbColumn *
column_of(const PmbConditions *conditions, ScanKey key)
{
	return &conditions->desc->columns[key->sk_attno - 1];
}

static inline Oid
type_of(const PmbConditions *conditions, ScanKey key)
{
	return OidIsValid(key->sk_subtype) ? key->sk_subtype : column_of(conditions, key)->type;
}

static Oid
family_proc(const PmbConditions *conditions, ScanKey key, Oid left, Oid right, bool missing_ok)
{
	Oid proc = get_opfamily_proc(conditions->rel->rd_opfamily[key->sk_attno - 1], left, right, BTORDER_PROC);

	if (!OidIsValid(proc) && !missing_ok)
		elog(ERROR, "missing support function %d(%u,%u) for attribute %d of index \"%s\"",
			 BTORDER_PROC, left, right, key->sk_attno, RelationGetRelationName(conditions->rel));
	return proc;
}

static inline bool
is_integer(Oid type)
{
	return type == INT8OID || type == INT4OID || type == INT2OID;
}

/* An integer that the column's type can hold takes the fast path whatever its own. */
static inline bool
convert_integer(const PmbColumn *column, Oid type, Datum *datum)
{
	int64 value;
	int shift;

	if (column->codec != PMB_CODEC_SIGNED || !is_integer(column->type) || !is_integer(type))
		return false;
	if (type == INT8OID)
		value = DatumGetInt64(*datum);
	else
		value = type == INT4OID ? DatumGetInt32(*datum) : DatumGetInt16(*datum);

	shift = 64 - 8 * column->len;
	if ((int64) ((uint64) value << shift) >> shift != value)
		return false;
	*datum = Int64GetDatum(value);
	return true;
}

static inline PmbValue
make_value(PmbConditions *conditions, PmbArgument *argument, Datum datum)
{
	const PmbColumn *column = column_of(conditions, argument->key);
	Oid type = type_of(conditions, argument->key);

	if (likely(type == column->type) || convert_integer(column, type, &datum))
		return (PmbValue){datum, false, NULL};
	if (argument->cross_type != type)
	{
		fmgr_info_cxt(family_proc(conditions, argument->key, column->type, type, false),
					  &argument->cross, GetMemoryChunkContext(conditions));
		argument->cross_type = type;
	}
	return (PmbValue){datum, false, &argument->cross};
}

/* In the index's order. */
static int
compare_elements(const void *left, const void *right, void *arg)
{
	const ElementOrder *order = arg;
	PmbValue value = {*(const Datum *) left, false, order->compare};

	return pmb_compare_value(order->column, &value, *(const Datum *) right, false);
}

static void
sort_elements(PmbConditions *conditions, PmbArgument *argument)
{
	Oid type = type_of(conditions, argument->key);
	ElementOrder order = {column_of(conditions, argument->key), NULL};
	FmgrInfo compare;

	if (type != order.column->type)
	{
		fmgr_info(family_proc(conditions, argument->key, type, type, false), &compare);
		order.compare = &compare;
	}
	qsort_arg(argument->datums, argument->nvalues, sizeof(Datum), compare_elements, &order);
	argument->nvalues = (int) qunique_arg(argument->datums, argument->nvalues, sizeof(Datum), compare_elements, &order);
}

static void
read_array(PmbConditions *conditions, PmbArgument *argument)
{
	MemoryContext caller;
	ArrayType *array;
	int16 len;
	bool by_value;
	char align;
	bool *nulls;
	int n;

	if (conditions->arrays == NULL)
		conditions->arrays = AllocSetContextCreate(GetMemoryChunkContext(conditions), "pmbtree arrays",
												   ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(conditions->arrays);
	array = DatumGetArrayTypeP(argument->key->sk_argument);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &len, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), len, by_value, align, &argument->datums, &nulls, &n);

	argument->nvalues = 0;
	for (int i = 0; i < n; i++)
	{
		if (!nulls[i])
			argument->datums[argument->nvalues++] = argument->datums[i];
	}
	sort_elements(conditions, argument);

	argument->values = palloc_extended(argument->nvalues * sizeof(PmbValue), MCXT_ALLOC_HUGE);
	for (int i = 0; i < argument->nvalues; i++)
		argument->values[i] = make_value(conditions, argument, argument->datums[i]);
	MemoryContextSwitchTo(caller);
}

/* No values means that no row can satisfy the key. */
static inline void
read_argument(PmbConditions *conditions, PmbArgument *argument, ScanKey key)
{
	argument->key = key;
	argument->is_filter = false;
	argument->nvalues = 1;
	argument->datums = &key->sk_argument;
	argument->values = &argument->single;

	if (unlikely(key->sk_flags & SK_ROW_HEADER))
		elog(ERROR, "pmbtree does not support row comparisons as index conditions");
	else if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
		argument->single = null_value;
	else if (key->sk_flags & SK_ISNULL)
		argument->nvalues = 0;
	else if (key->sk_flags & SK_SEARCHARRAY)
		read_array(conditions, argument);
	else
		argument->single = make_value(conditions, argument, key->sk_argument);
}

static inline bool
is_equality(ScanKey key)
{
	if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
		return (key->sk_flags & SK_SEARCHNULL) != 0;
	return key->sk_strategy == BTEqualStrategyNumber;
}

/* The equality with the fewest values becomes the column's condition. */
static inline void
offer_points(PmbCondition *condition, const PmbArgument *argument)
{
	if (condition->npoints > 0 && condition->npoints <= argument->nvalues)
		return;
	condition->points = argument->values;
	condition->npoints = argument->nvalues;
	condition->limits[PMB_LOW] = (PmbLimit){true, false, argument->values[0]};
	condition->limits[PMB_HIGH] = (PmbLimit){true, false, argument->values[argument->nvalues - 1]};
}

/* Compare two arguments for one column, in the index's order, if the family can. */
static bool
compare_limits(PmbConditions *conditions, const PmbArgument *argument, const PmbValue *value,
			   const PmbValue *other, int *order)
{
	const PmbColumn *column = column_of(conditions, argument->key);
	PmbValue probe = *value;
	FmgrInfo compare;

	if (other->cross != NULL)
	{
		Oid other_type = ((PmbArgument *) ((char *) other->cross - offsetof(PmbArgument, cross)))->cross_type;
		Oid proc = family_proc(conditions, argument->key, other_type,
							   value->cross != NULL ? argument->cross_type : column->type, true);

		if (!OidIsValid(proc))
			return false;
		fmgr_info(proc, &compare);
		probe.cross = &compare;
	}
	*order = pmb_compare_value(column, &probe, other->datum, other->isnull);
	return true;
}

/* Returns false if the key must be a filter instead. */
static bool
offer_limit(PmbConditions *conditions, PmbCondition *condition, const PmbArgument *argument)
{
	ScanKey key = argument->key;
	const PmbColumn *column = column_of(conditions, key);
	PmbLimit *null_end = &condition->limits[column->nulls_first ? PMB_LOW : PMB_HIGH];
	PmbEnd end;
	PmbLimit limit;
	int order = 0;

	if (!null_end->set)
		*null_end = (PmbLimit){true, true, null_value};
	if (key->sk_flags & SK_SEARCHNOTNULL)
		return true;

	/* Of an array, the element that admits the most. */
	end = (key->sk_strategy < BTEqualStrategyNumber) != column->descending ? PMB_HIGH : PMB_LOW;
	limit = (PmbLimit){true, key->sk_strategy == BTLessStrategyNumber || key->sk_strategy == BTGreaterStrategyNumber,
					   argument->values[end == PMB_HIGH ? argument->nvalues - 1 : 0]};

	if (condition->limits[end].set && !condition->limits[end].value.isnull)
	{
		if (!compare_limits(conditions, argument, &limit.value, &condition->limits[end].value, &order))
			return false;
		if (order == 0 ? !limit.strict : (order > 0) == (end == PMB_HIGH))
			return true;
	}
	condition->limits[end] = limit;
	return true;
}

static void
choose_ranges(PmbConditions *conditions)
{
	const PmbCondition *next = conditions->columns;
	const PmbCondition *end = next + conditions->ncolumns;

	conditions->nranges = 1;
	for (; next < end && next->npoints > 0; next++)
	{
		if (conditions->nranges > 1 && next->npoints > 1 && conditions->nranges * next->npoints > MAX_COMBINATIONS)
			break;
		conditions->nranges *= next->npoints;
	}
	conditions->nleading = next - conditions->columns;
	conditions->nsettled = conditions->nleading + (next < end && next->npoints == 0);
}

/* The keys must stay in place until the next call. */
void
pmb_conditions_set(PmbConditions *conditions, ScanKey keys, int nkeys)
{
	PmbArgument *arguments = conditions->arguments;

	if (conditions->arrays != NULL)
		MemoryContextReset(conditions->arrays);
	memset(conditions->columns, 0, conditions->desc->nkeys * sizeof(PmbCondition));
	conditions->narguments = nkeys;
	conditions->nranges = 0;
	conditions->ncolumns = 0;
	conditions->has_filters = false;

	for (int i = 0; i < nkeys; i++)
	{
		read_argument(conditions, &arguments[i], &keys[i]);
		if (arguments[i].nvalues == 0)
			return;
		if (is_equality(&keys[i]))
			offer_points(&conditions->columns[keys[i].sk_attno - 1], &arguments[i]);
		conditions->ncolumns = Max(conditions->ncolumns, keys[i].sk_attno);
	}

	for (int i = 0; i < nkeys; i++)
	{
		PmbCondition *condition = &conditions->columns[keys[i].sk_attno - 1];

		if (condition->npoints > 0)
			arguments[i].is_filter = condition->points != arguments[i].values;
		else
			arguments[i].is_filter = !offer_limit(conditions, condition, &arguments[i]);
		conditions->has_filters |= arguments[i].is_filter;
	}
	choose_ranges(conditions);
}

/* Can the range's one key be found by its fingerprint? */
static inline bool
form_match(const PmbKeyDesc *desc, const PmbValue *values, PmbKeyBuffer *match)
{
	Datum datums[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	int i = 0;

	do
	{
		if (values[i].cross != NULL)
			return false;
		datums[i] = values[i].datum;
		isnull[i] = values[i].isnull;
	} while (++i < desc->nkeys);
	return desc->matchable && pmb_key_form_match(desc, datums, isnull, match);
}

/* Ranges are numbered in the index's order. */
void
pmb_range_set(const PmbConditions *conditions, int64 number, PmbScanRange *range)
{
	const PmbKeyDesc *desc = conditions->desc;
	PmbBounds *bounds = &range->bounds;
	PmbValue *values = range->cuts[PMB_LOW].values;
	int n = conditions->nleading;

	range->number = number;
	for (int i = n - 1; i >= 0; i--)
	{
		int npoints = conditions->columns[i].npoints;

		values[i] = conditions->columns[i].points[npoints > 1 ? number % npoints : 0];
		if (npoints > 1)
			number /= npoints;
	}

	if (n == desc->nkeys)
	{
		bounds->match = form_match(desc, values, &range->match) ? &range->match : NULL;
		pmb_probe_from_values(desc, values, n, PMB_BEFORE, range->cuts[PMB_LOW].ordered, &bounds->ends[PMB_LOW]);
		bounds->ends[PMB_HIGH] = bounds->ends[PMB_LOW];
		bounds->ends[PMB_HIGH].side = PMB_AFTER;
		return;
	}

	bounds->match = NULL;
	memcpy(range->cuts[PMB_HIGH].values, values, n * sizeof(PmbValue));
	for (int end = PMB_LOW; end <= PMB_HIGH; end++)
	{
		const PmbLimit *limit = &conditions->columns[n].limits[end];
		PmbCut *cut = &range->cuts[end];

		cut->values[n] = limit->value;
		pmb_probe_from_values(desc, cut->values, n + limit->set, pmb_limit_side(limit, end),
							  cut->ordered, &bounds->ends[end]);
	}
}
