/*
 * arbiter.c
 *	  ON CONFLICT targets that name an operator class.
 *
 * The parser looks the name up among btree's classes, and the planner then
 * wants an index with that very family, which no pmbtree has.  Naming our class
 * instead would lose the btrees that match as well.  So core infers the indexes
 * from the target without its classes, and we keep those whose classes fit.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "optimizer/plancat.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "am/identify.h"
#include "hooks/arbiter.h"

static bool
same_operator(Oid family, Oid other_family, Oid type, StrategyNumber strategy)
{
	return get_opfamily_member(family, type, type, strategy) ==
		   get_opfamily_member(other_family, type, type, strategy);
}

/* Whether a key column has the btree class, or a pmbtree class with the same order and equality. */
static bool
has_class(Relation index, int column, Oid btree_class)
{
	Oid family = index->rd_opfamily[column];
	Oid type = index->rd_opcintype[column];
	Oid btree_family = get_opclass_family(btree_class);

	if (type != get_opclass_input_type(btree_class))
		return false;
	if (!pmb_is_unique_index(index))
		return family == btree_family;
	return same_operator(family, btree_family, type, BTLessStrategyNumber) &&
		   same_operator(family, btree_family, type, BTEqualStrategyNumber);
}

/* Whether one key column has the element's value, its class, and its collation if it names one. */
static bool
has_element(Relation index, List *expressions, const InferenceElem *element)
{
	int nexpressions = 0;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		AttrNumber attribute = index->rd_index->indkey.values[i];
		bool same_value;

		if (attribute == InvalidAttrNumber)
			same_value = equal(element->expr, list_nth(expressions, nexpressions++));
		else
			same_value = IsA(element->expr, Var) && ((Var *) element->expr)->varattno == attribute;

		if (same_value && has_class(index, i, element->inferopclass) &&
			(!OidIsValid(element->infercollid) || element->infercollid == index->rd_indcollation[i]))
			return true;
	}
	return false;
}

/* Inference has locked the index.  The target's Vars are those of range table entry varno. */
static bool
has_named_classes(Oid indexoid, List *target, int varno)
{
	Relation index = index_open(indexoid, NoLock);
	List *expressions = RelationGetIndexExpressions(index);
	bool matches = true;
	ListCell *lc;

	ChangeVarNodes((Node *) expressions, 1, varno, 0);
	foreach(lc, target)
	{
		InferenceElem *element = lfirst_node(InferenceElem, lc);

		if (OidIsValid(element->inferopclass) && !has_element(index, expressions, element))
			matches = false;
	}
	index_close(index, NoLock);
	return matches;
}

static bool
names_a_class(List *target)
{
	ListCell *lc;

	foreach(lc, target)
	{
		if (OidIsValid(lfirst_node(InferenceElem, lc)->inferopclass))
			return true;
	}
	return false;
}

static List *
without_classes(List *target)
{
	List *copy = copyObject(target);
	ListCell *lc;

	foreach(lc, copy)
		lfirst_node(InferenceElem, lc)->inferopclass = InvalidOid;
	return copy;
}

/*
 * Choose the arbiters of an INSERT whose final paths are made, or return NULL if
 * core's choice will do.  Otherwise the target has lost its classes, so that
 * core will choose too many, and the plan needs pmb_install_arbiters.
 */
PmbArbiters *
pmb_choose_arbiters(PlannerInfo *root, List *paths)
{
	OnConflictExpr *clause = root->parse->onConflict;
	List *target = clause->arbiterElems;
	List *candidates;
	List *indexes = NIL;
	PmbArbiters *arbiters;
	ListCell *lc;

	if (!names_a_class(target))
		return NULL;

	clause->arbiterElems = without_classes(target);
	candidates = infer_arbiter_indexes(root);
	foreach(lc, candidates)
	{
		if (has_named_classes(lfirst_oid(lc), target, root->parse->resultRelation))
			indexes = lappend_oid(indexes, lfirst_oid(lc));
	}
	if (indexes == NIL)
	{
		/* Core will find none either, and report it. */
		clause->arbiterElems = target;
		return NULL;
	}

	arbiters = palloc0(sizeof(PmbArbiters));
	arbiters->indexes = indexes;
	foreach(lc, paths)
		arbiters->epq_params = bms_add_member(arbiters->epq_params, lfirst_node(ModifyTablePath, lc)->epqParam);
	return arbiters;
}

static void
install_if_own(Plan *plan, const PmbArbiters *arbiters)
{
	if (plan != NULL && IsA(plan, ModifyTable) && bms_is_member(((ModifyTable *) plan)->epqParam, arbiters->epq_params))
		((ModifyTable *) plan)->arbiterIndexes = arbiters->indexes;
}

/* An INSERT is the top of the plan, or in WITH the top of a subplan. */
void
pmb_install_arbiters(PlannedStmt *statement, const PmbArbiters *arbiters)
{
	ListCell *lc;

	install_if_own(statement->planTree, arbiters);
	foreach(lc, statement->subplans)
		install_if_own(lfirst(lc), arbiters);
}
