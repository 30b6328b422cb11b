/*
 * validate.c
 *	  Checks on operator classes and families.
 *
 * A pmbtree family has the members of a btree family, under the same numbers.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/nbtree.h"
#include "access/xact.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "am/identify.h"
#include "am/validate.h"

/* Bits 1 to BTMaxStrategyNumber of OpFamilyOpFuncGroup.operatorset. */
#define ALL_STRATEGIES ((UINT64CONST(1) << (BTMaxStrategyNumber + 1)) - 2)

typedef struct Validation
{
	const char *class_name;
	bool valid;
} Validation;

/* amvalidate reports every fault at INFO level, then returns false. */
static void
report_fault(Validation *validation, const char *detail)
{
	ereport(INFO,
			(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			 errmsg("pmbtree operator class \"%s\" is not valid",
					validation->class_name),
			 errdetail_internal("%s", detail)));
	validation->valid = false;
}

static bool
signature_is_exact(Form_pg_amproc member)
{
	Oid func = member->amproc;
	Oid left = member->amproclefttype;
	Oid right = member->amprocrighttype;

	switch (member->amprocnum)
	{
		case BTORDER_PROC:
			return check_amproc_signature(func, INT4OID, true, 2, 2,
										  left, right);
		case BTINRANGE_PROC:
			return check_amproc_signature(func, BOOLOID, true, 5, 5,
										  left, left, right, BOOLOID, BOOLOID);
		case BTEQUALIMAGE_PROC:
			return check_amproc_signature(func, BOOLOID, true, 1, 1, OIDOID);
		default:
			/* The others fill in a struct. */
			return check_amproc_signature(func, VOIDOID, true, 1, 1,
										  INTERNALOID);
	}
}

static void
check_functions(Validation *validation, CatCList *functions)
{
	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_amproc member =
			(Form_pg_amproc) GETSTRUCT(&functions->members[i]->tuple);

		if (member->amprocnum < 1 || member->amprocnum > BTNProcs ||
			!signature_is_exact(member))
			report_fault(validation,
						 psprintf(_("Function %s cannot be support function %d for types %s and %s."),
								  format_procedure(member->amproc),
								  member->amprocnum,
								  format_type_be(member->amproclefttype),
								  format_type_be(member->amprocrighttype)));
	}
}

static void
check_operators(Validation *validation, CatCList *operators)
{
	for (int i = 0; i < operators->n_members; i++)
	{
		Form_pg_amop member =
			(Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple);

		if (member->amopstrategy < 1 ||
			member->amopstrategy > BTMaxStrategyNumber ||
			member->amoppurpose != AMOP_SEARCH ||
			!check_amop_signature(member->amopopr, BOOLOID,
								  member->amoplefttype, member->amoprighttype))
			report_fault(validation,
						 psprintf(_("Operator %s cannot be search operator %d."),
								  format_operator(member->amopopr),
								  member->amopstrategy));
	}
}

/* The types that the family compares, starting with the class's own. */
static List *
compared_types(List *groups, Oid class_type)
{
	List *types = list_make1_oid(class_type);
	ListCell *lc;

	foreach(lc, groups)
	{
		OpFamilyOpFuncGroup *group = lfirst(lc);

		/* The offset type of an in_range function is never compared. */
		if (group->operatorset == 0 &&
			group->functionset == (UINT64CONST(1) << BTINRANGE_PROC))
			continue;
		types = list_append_unique_oid(types, group->lefttype);
		types = list_append_unique_oid(types, group->righttype);
	}
	return types;
}

static void
check_type_pair(Validation *validation, List *groups, Oid left, Oid right)
{
	uint64 operators = 0;
	uint64 functions = 0;
	ListCell *lc;

	foreach(lc, groups)
	{
		OpFamilyOpFuncGroup *group = lfirst(lc);

		if (group->lefttype == left && group->righttype == right)
		{
			operators = group->operatorset;
			functions = group->functionset;
		}
	}

	if (operators != ALL_STRATEGIES)
		report_fault(validation,
					 psprintf(_("Its family lacks operators for types %s and %s."),
							  format_type_be(left), format_type_be(right)));
	if ((functions & (UINT64CONST(1) << BTORDER_PROC)) == 0)
		report_fault(validation,
					 psprintf(_("Its family lacks a comparison function for types %s and %s."),
							  format_type_be(left), format_type_be(right)));
}

/* Any two types of a family must be comparable in every way. */
static void
check_completeness(Validation *validation, List *groups, Oid class_type)
{
	List *types = compared_types(groups, class_type);
	ListCell *left;
	ListCell *right;

	foreach(left, types)
	{
		foreach(right, types)
			check_type_pair(validation, groups, lfirst_oid(left),
							lfirst_oid(right));
	}
}

/* amvalidate: checks a class, and the whole of its family. */
bool
pmb_validate(Oid opclassoid)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclassoid));
	Form_pg_opclass opclass;
	CatCList *operators;
	CatCList *functions;
	Validation validation = {.valid = true};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclassoid);
	opclass = (Form_pg_opclass) GETSTRUCT(tuple);
	validation.class_name = NameStr(opclass->opcname);
	operators = SearchSysCacheList1(AMOPSTRATEGY,
									ObjectIdGetDatum(opclass->opcfamily));
	functions = SearchSysCacheList1(AMPROCNUM,
									ObjectIdGetDatum(opclass->opcfamily));

	check_operators(&validation, operators);
	check_functions(&validation, functions);
	check_completeness(&validation,
					   identify_opfamily_groups(operators, functions),
					   opclass->opcintype);

	ReleaseCatCacheList(functions);
	ReleaseCatCacheList(operators);
	ReleaseSysCache(tuple);
	return validation.valid;
}

/*
 * Refuses a function that could not even be called in its role.  Before 18,
 * core does this for btree alone.  Argument types are left to amvalidate, because btree
 * accepts binary-compatible ones and any of its classes must be mirrorable.
 */
static void
require_callable(const OpFamilyMember *member)
{
	Oid result = VOIDOID;
	int nargs = 1;

	if (member->number == BTORDER_PROC)
	{
		result = INT4OID;
		nargs = 2;
	}
	else if (member->number == BTINRANGE_PROC)
	{
		result = BOOLOID;
		nargs = 5;
	}
	else if (member->number == BTEQUALIMAGE_PROC)
		result = BOOLOID;

	if (get_func_rettype(member->object) != result ||
		get_func_nargs(member->object) != nargs)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("function %s cannot be pmbtree support function %d",
						format_procedure(member->object), member->number),
				 errdetail_plural("It must take %d argument and return %s.",
								  "It must take %d arguments and return %s.",
								  nargs, nargs, format_type_be(result))));
}

/* The rest of what core demands of btree's support functions. */
static void
require_fitting_types(const OpFamilyMember *member)
{
	Oid *arguments;
	int nargs;

	get_func_signature(member->object, &arguments, &nargs);
	if (member->number == BTSORTSUPPORT_PROC && arguments[0] != INTERNALOID)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("function %s cannot be pmbtree support function %d",
						format_procedure(member->object), member->number),
				 errdetail("Its argument must be of type internal.")));
	if (member->number == BTEQUALIMAGE_PROC && member->lefttype != member->righttype)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("function %s cannot be pmbtree support function %d",
						format_procedure(member->object), member->number),
				 errdetail("It cannot be registered for two different types.")));
}

/*
 * A key is stored as it comes, so reading it as another type would crash.  The
 * method admits STORAGE only for name_ops, since a name is a valid cstring.
 */
static void
require_own_storage(Oid opclassoid)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclassoid));
	Form_pg_opclass opclass;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclassoid);
	opclass = (Form_pg_opclass) GETSTRUCT(tuple);
	if (OidIsValid(opclass->opckeytype) && !(opclass->opcintype == NAMEOID && opclass->opckeytype == CSTRINGOID))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("storage type cannot be different from data type for access method \"%s\"", "pmbtree")));
	ReleaseSysCache(tuple);
}

/*
 * An index cannot work without the operators and the comparison function of
 * its own type, so those live as long as the class.  Any other member can be
 * dropped from the family.
 */
static void
set_dependency(OpFamilyMember *member, Oid opfamilyoid, Oid opclassoid)
{
	Oid owner = InvalidOid;

	if (member->lefttype == member->righttype &&
		(!member->is_func || member->number == BTORDER_PROC))
	{
		if (OidIsValid(opclassoid) &&
			get_opclass_input_type(opclassoid) == member->lefttype)
			owner = opclassoid;
		else
			owner = opclass_for_family_datatype(pmb_am_oid(), opfamilyoid,
												member->lefttype);
	}

	member->ref_is_hard = OidIsValid(owner);
	member->ref_is_family = !OidIsValid(owner);
	member->refobjid = OidIsValid(owner) ? owner : opfamilyoid;
}

/* amadjustmembers: opclassoid is invalid for ALTER OPERATOR FAMILY. */
void
pmb_adjust_members(Oid opfamilyoid, Oid opclassoid, List *operators,
				   List *functions)
{
	ListCell *lc;

	if (OidIsValid(opclassoid))
	{
		/* Make the class that is being created visible. */
		CommandCounterIncrement();
		require_own_storage(opclassoid);
	}

	foreach(lc, operators)
		set_dependency(lfirst(lc), opfamilyoid, opclassoid);
	foreach(lc, functions)
	{
		require_callable(lfirst(lc));
		require_fitting_types(lfirst(lc));
		set_dependency(lfirst(lc), opfamilyoid, opclassoid);
	}
}
