/*
 * conditions.c
 *	  Turning a scan's keys into one condition for each column.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "lib/qunique.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "read/conditions.h"

static const PmbValue null_value = {.isnull = true};

typedef struct ElementOrder
{
	const PmbColumn *column;
	FmgrInfo *compare; /* NULL if the elements have the column's type */
} ElementOrder;

PmbConditions *
pmb_conditions_create(Relation rel, const PmbKeyDesc *desc)
{
	PmbConditions *conditions = palloc0(offsetof(PmbConditions, columns) + desc->nkeys * sizeof(PmbCondition));

	conditions->rel = rel;
	conditions->desc = desc;
	return conditions;
}

void
pmb_conditions_free(PmbConditions *conditions)
{
	if (conditions->arrays != NULL)
		MemoryContextDelete(conditions->arrays);
	if (conditions->arguments != NULL)
		pfree(conditions->arguments);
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
family_proc(const PmbConditions *conditions, int column, Oid left, Oid right, bool missing_ok)
{
	Oid proc = get_opfamily_proc(conditions->rel->rd_opfamily[column], left, right, BTORDER_PROC);

	if (!OidIsValid(proc) && !missing_ok)
		elog(ERROR, "missing support function %d(%u,%u) for attribute %d of index \"%s\"",
			 BTORDER_PROC, left, right, column + 1, RelationGetRelationName(conditions->rel));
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
		fmgr_info_cxt(family_proc(conditions, argument->key->sk_attno - 1, column->type, type, false),
					  &argument->cross, GetMemoryChunkContext(conditions));
		argument->cross_type = type;
	}
	argument->has_cross = true;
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
		fmgr_info(family_proc(conditions, argument->key->sk_attno - 1, type, type, false), &compare);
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

/* Add an argument.  Returns false if no row can satisfy its key. */
static inline bool
read_key(PmbConditions *conditions, ScanKey key)
{
	PmbArgument *argument = &conditions->arguments[conditions->narguments++];

	argument->key = key;
	argument->is_filter = argument->has_cross = argument->is_member = false;
	argument->nmembers = 0;
	argument->strategy = key->sk_flags & SK_SEARCHNULL ? BTEqualStrategyNumber : key->sk_strategy;
	argument->nvalues = 1;
	argument->datums = &key->sk_argument;
	argument->values = &argument->single;
	conditions->ncolumns = Max(conditions->ncolumns, key->sk_attno);

	if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
		argument->single = null_value;
	else if (key->sk_flags & SK_ISNULL)
		argument->nvalues = 0;
	else if (key->sk_flags & SK_SEARCHARRAY)
		read_array(conditions, argument);
	else
		argument->single = make_value(conditions, argument, key->sk_argument);
	return argument->nvalues > 0;
}

/* The members of the comparison that begins at a key.  Any but a row comparison has one: itself. */
static inline int
find_members(ScanKey key, ScanKey *members)
{
	int n = 1;

	if (unlikely(key->sk_flags & SK_ROW_HEADER))
	{
		*members = (ScanKey) DatumGetPointer(key->sk_argument);
		while (!((*members)[n - 1].sk_flags & SK_ROW_END))
			n++;
		return n;
	}
	*members = key;
	while (PMB_PRE18 && unlikely(key[n - 1].sk_func.fn_oid == PMB_ROW_GOES_ON))
		n++;
	return n;
}

/*
 * Add the members of a row comparison.  A tie passes on to the next member, and
 * fails if that is NULL.  Returns false if no row can satisfy the comparison.
 */
static bool
read_row(PmbConditions *conditions, ScanKey members, int nmembers)
{
	PmbArgument *first = &conditions->arguments[conditions->narguments];
	bool less = members->sk_strategy < BTEqualStrategyNumber;
	int n = 0;

	for (; n < nmembers && !(members[n].sk_flags & SK_ISNULL); n++)
	{
		read_key(conditions, &members[n]);
		if (n > 0)
		{
			first[n - 1].strategy = less ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber;
			first[n - 1].is_member = first[n].is_member = true;
			first->nmembers = n + 1;
			conditions->columns[members[n].sk_attno - 1].has_ties = true;
			conditions->has_rows = true;
		}
	}
	if (n > 0 && n < nmembers)
		first[n - 1].strategy = less ? BTLessStrategyNumber : BTGreaterStrategyNumber;
	return n > 0;
}

static pg_noinline void
allocate_arguments(PmbConditions *conditions, int n)
{
	if (conditions->arguments != NULL)
		pfree(conditions->arguments);
	conditions->arguments = MemoryContextAllocZero(GetMemoryChunkContext(conditions), n * sizeof(PmbArgument));
	conditions->max_arguments = n;
}

/* Returns false if no row can satisfy one of the keys. */
static inline bool
read_keys(PmbConditions *conditions, ScanKey keys, int nkeys)
{
	ScanKey members;
	int needed = 0;

	for (int i = 0; i < nkeys; i++)
		needed += keys[i].sk_flags & SK_ROW_HEADER ? find_members(&keys[i], &members) : 1;
	if (needed > conditions->max_arguments)
		allocate_arguments(conditions, needed);

	for (int i = 0; i < nkeys;)
	{
		int n = find_members(&keys[i], &members);

		if (!(n > 1 ? read_row(conditions, members, n) : read_key(conditions, members)))
			return false;
		i += members == &keys[i] ? n : 1;
	}
	return true;
}

/* A family need not compare two types that it compares with the column's. */
static bool
is_comparable(const PmbConditions *conditions, const PmbArgument *argument)
{
	int column = argument->key->sk_attno - 1;

	for (const PmbArgument *other = conditions->arguments; other < argument; other++)
	{
		if (other->has_cross && !other->is_filter && other->key->sk_attno - 1 == column &&
			(!OidIsValid(family_proc(conditions, column, argument->cross_type, other->cross_type, true)) ||
			 !OidIsValid(family_proc(conditions, column, other->cross_type, argument->cross_type, true))))
			return false;
	}
	return true;
}

static inline Oid
cross_type_of(const PmbValue *value)
{
	return ((const PmbArgument *) ((const char *) value->cross - offsetof(PmbArgument, cross)))->cross_type;
}

static pg_noinline int
compare_with_cross(PmbConditions *conditions, int column, const PmbValue *a, const PmbValue *b)
{
	const PmbColumn *described = &conditions->desc->columns[column];
	PmbValue mixed = {a->datum, false, &conditions->mixed};
	Oid proc;
	int order;

	if (a->cross == NULL)
	{
		order = pmb_compare_value(described, b, a->datum, a->isnull);
		INVERT_COMPARE_RESULT(order);
		return order;
	}
	if (a->cross == b->cross && a->datum == b->datum)
		return 0;
	proc = family_proc(conditions, column, cross_type_of(b), cross_type_of(a), false);
	if (conditions->mixed.fn_oid != proc)
		fmgr_info_cxt(proc, &conditions->mixed, GetMemoryChunkContext(conditions));
	return pmb_compare_value(described, &mixed, b->datum, false);
}

/* In the index's order.  Each value is stored, or of an argument that is not a filter. */
static inline int
compare_values(PmbConditions *conditions, int column, const PmbValue *a, const PmbValue *b)
{
	if (unlikely(b->cross != NULL))
		return compare_with_cross(conditions, column, a, b);
	return pmb_compare_value(&conditions->desc->columns[column], a, b->datum, b->isnull);
}

/*
 * The number of points before a value, and whether the next equals it.  A scan
 * meets values mostly in order, so the search widens from where the last ended.
 */
int
pmb_rank_among_points(PmbConditions *conditions, int column, PmbCondition *condition, const PmbValue *value,
					  bool *found)
{
	int from = 0;
	int to = condition->npoints;
	int at = Min(condition->hint, to - 1);

	*found = false;
	for (int step = 1; from < to; step = Min(2 * step, condition->npoints))
	{
		int order = compare_values(conditions, column, &condition->points[at], value);

		if (order == 0)
		{
			*found = true;
			return condition->hint = at;
		}
		if (order < 0)
			from = at + 1;
		else
			to = at;
		at += order < 0 ? step : -step;
		if (at < from || at >= to)
			at = (from + to) / 2;
	}
	return condition->hint = from;
}

/* Does a stored value meet a condition of its column? */
bool
pmb_satisfies(PmbConditions *conditions, int column, PmbCondition *condition, const PmbValue *value)
{
	const PmbColumn *described = &conditions->desc->columns[column];
	bool found;

	if (condition->npoints == 0)
		return !condition->is_empty && !pmb_exceeds(described, &condition->limits[PMB_LOW], PMB_LOW, value) &&
			   !pmb_exceeds(described, &condition->limits[PMB_HIGH], PMB_HIGH, value);
	pmb_rank_among_points(conditions, column, condition, value, &found);
	return found;
}

static inline void
set_points(PmbCondition *condition, const PmbValue *points, int npoints)
{
	condition->points = points;
	condition->npoints = npoints;
	condition->is_empty = npoints == 0;
	if (npoints == 0)
		return;
	condition->limits[PMB_LOW] = (PmbLimit){true, false, points[0]};
	condition->limits[PMB_HIGH] = (PmbLimit){true, false, points[npoints - 1]};
}

/* Keep the points that an equality has too.  Equalities come before limits. */
static inline void
narrow_to_points(PmbConditions *conditions, int column, PmbCondition *condition, PmbArgument *argument)
{
	int kept = condition->npoints > 0 ? 0 : argument->nvalues;

	for (int i = 0; condition->npoints > 0 && i < argument->nvalues; i++)
	{
		bool found;

		pmb_rank_among_points(conditions, column, condition, &argument->values[i], &found);
		if (found)
			argument->values[kept++] = argument->values[i];
	}
	set_points(condition, argument->values, kept);
}

/* Keep what is within a limit at one end. */
static void
narrow_to_limit(PmbConditions *conditions, int column, PmbCondition *condition, PmbEnd end, const PmbLimit *limit)
{
	const PmbLimit *old = &condition->limits[end];
	const PmbLimit *opposite = &condition->limits[pmb_opposite(end)];
	int order;

	if (condition->npoints > 0)
	{
		bool found;
		int rank = pmb_rank_among_points(conditions, column, condition, &limit->value, &found);

		rank += found && limit->strict == (end == PMB_LOW);
		if (end == PMB_LOW)
			set_points(condition, condition->points + rank, condition->npoints - rank);
		else
			set_points(condition, condition->points, rank);
		return;
	}
	if (old->set)
	{
		order = compare_values(conditions, column, &limit->value, &old->value);
		if (order == 0 ? !limit->strict : (order > 0) == (end == PMB_HIGH))
			return;
	}
	condition->limits[end] = *limit;
	if (opposite->set)
	{
		order = compare_values(conditions, column, &limit->value, &opposite->value);
		condition->is_empty |= order == 0 ? limit->strict || opposite->strict : (order < 0) == (end == PMB_HIGH);
	}
}

/* Keep what meets an inequality or IS NOT NULL. */
static void
narrow_to_inequality(PmbConditions *conditions, int column, PmbCondition *condition, const PmbArgument *argument)
{
	static const PmbLimit not_null = {true, true, {.isnull = true}};
	const PmbColumn *described = &conditions->desc->columns[column];
	PmbEnd null_end = described->nulls_first ? PMB_LOW : PMB_HIGH;

	if (!(argument->key->sk_flags & SK_SEARCHNOTNULL))
	{
		PmbEnd end;
		PmbLimit limit = pmb_argument_limit(described, argument, &end);

		narrow_to_limit(conditions, column, condition, end, &limit);
	}
	if (!condition->limits[null_end].set)
		condition->limits[null_end] = not_null;
	else if (condition->limits[null_end].value.isnull)
		narrow_to_limit(conditions, column, condition, null_end, &not_null);
}

/* Narrow a column's condition by the row comparisons that the values of the earlier columns leave tied. */
void
pmb_apply_ties(PmbConditions *conditions, int column, const PmbValue *earlier, PmbCondition *condition)
{
	for (int i = 0; i < conditions->narguments; i++)
	{
		const PmbArgument *members = &conditions->arguments[i];

		for (int m = 0; m < members->nmembers && !members[m].is_filter; m++)
		{
			int own = members[m].key->sk_attno - 1;

			if (own == column && m > 0)
				narrow_to_inequality(conditions, column, condition, &members[m]);
			if (own >= column || compare_values(conditions, own, &members[m].single, &earlier[own]) != 0)
				break;
		}
	}
}

/* Returns false if the keys of some column contradict each other. */
static inline bool
intersect(PmbConditions *conditions)
{
	PmbArgument *end = conditions->arguments + conditions->narguments;

	for (PmbArgument *argument = conditions->arguments; argument < end; argument++)
	{
		int column = argument->key->sk_attno - 1;

		if (unlikely(argument->has_cross) && !is_comparable(conditions, argument))
			conditions->has_filters = argument->is_filter = true;
		else if (argument->strategy == BTEqualStrategyNumber)
			narrow_to_points(conditions, column, &conditions->columns[column], argument);
		if (conditions->columns[column].is_empty)
			return false;
	}
	for (PmbArgument *argument = conditions->arguments; argument < end; argument++)
	{
		int column = argument->key->sk_attno - 1;

		if (argument->is_filter || argument->strategy == BTEqualStrategyNumber ||
			(argument->is_member && argument->nmembers == 0))
			continue;
		narrow_to_inequality(conditions, column, &conditions->columns[column], argument);
		if (conditions->columns[column].is_empty)
			return false;
	}
	return true;
}

static inline void
count_ranges(PmbConditions *conditions)
{
	const PmbCondition *next = conditions->columns;
	const PmbCondition *end = next + conditions->ncolumns;
	int64 product;

	conditions->nranges = 1;
	conditions->nfixed = 0;
	for (; next < end && next->npoints > 0 && !next->has_ties; next++)
	{
		if (pg_mul_s64_overflow(conditions->nranges, next->npoints, &product))
			break;
		conditions->nranges = product;
		conditions->nfixed += product == 1;
	}
	conditions->nleading = next - conditions->columns;
	conditions->nsettled = conditions->nleading + (next < end && next->npoints == 0);
}

/* The keys must stay in place until the next call. */
void
pmb_conditions_set(PmbConditions *conditions, ScanKey keys, int nkeys)
{
	if (conditions->arrays != NULL)
		MemoryContextReset(conditions->arrays);
	memset(conditions->columns, 0, conditions->desc->nkeys * sizeof(PmbCondition));
	conditions->narguments = 0;
	conditions->nranges = 0;
	conditions->ncolumns = 0;
	conditions->has_filters = conditions->has_rows = false;
	if (read_keys(conditions, keys, nkeys) && intersect(conditions))
		count_ranges(conditions);
}
