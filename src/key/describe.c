/*
 * describe.c
 *	  Choosing the key format of an index from its catalog entries.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "key/codec.h"
#include "key/collation.h"

/* Longer keys gain little from slots of one size. */
#define MAX_FIXED_LEN 120

static bool
orders_bytes(Oid collation)
{
	return OidIsValid(collation) && pmb_collation_is_c(collation);
}

/* The comparison function, not the type, decides: any class may use any type. */
static PmbCodec
choose_codec(Oid compare_proc, Oid collation)
{
	switch (compare_proc)
	{
		case F_BTINT2CMP:
		case F_BTINT4CMP:
		case F_BTINT8CMP:
		case F_DATE_CMP:
		case F_TIME_CMP:
		case F_TIMESTAMP_CMP:
		case F_TIMESTAMPTZ_CMP:
		case F_CASH_CMP:
			return PMB_CODEC_SIGNED;
		case F_BTBOOLCMP:
		case F_BTCHARCMP:
		case F_BTOIDCMP:
		case F_PG_LSN_CMP:
		case F_XID8CMP:
			return PMB_CODEC_UNSIGNED;
		case F_UUID_CMP:
			return PMB_CODEC_UUID;
		case F_BTTEXT_PATTERN_CMP:
			return PMB_CODEC_TEXT;
		case F_BTTEXTCMP:
			return orders_bytes(collation) ? PMB_CODEC_TEXT : PMB_CODEC_NONE;
		case F_BYTEACMP:
			return PMB_CODEC_BYTEA;
		case F_NETWORK_CMP:
			return PMB_CODEC_INET;
		case F_BTFLOAT4CMP:
		case F_BTFLOAT8CMP:
			return PMB_CODEC_FLOAT;
		case F_NUMERIC_CMP:
			return PMB_CODEC_NUMERIC;
		case F_BTBPCHAR_PATTERN_CMP:
			return PMB_CODEC_BPCHAR;
		case F_BPCHARCMP:
			return orders_bytes(collation) ? PMB_CODEC_BPCHAR : PMB_CODEC_NONE;
		case F_INTERVAL_CMP:
			return PMB_CODEC_INTERVAL;
		default:
			return PMB_CODEC_NONE;
	}
}

static inline bool
is_lossy(PmbCodec codec)
{
	return codec >= PMB_CODEC_FLOAT;
}

static Oid
compare_proc(Relation index, int column)
{
	Oid proc = index_getprocid(index, column + 1, BTORDER_PROC);

	if (!OidIsValid(proc))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("missing support function %d for attribute %d of index \"%s\"",
						BTORDER_PROC, column + 1, RelationGetRelationName(index))));
	return proc;
}

static void
prepare_comparator(Relation index, int column, SortSupport sort)
{
	Oid proc = index_getprocid(index, column + 1, BTSORTSUPPORT_PROC);

	sort->ssup_cxt = CurrentMemoryContext;
	sort->ssup_collation = index->rd_indcollation[column];
	if (OidIsValid(proc))
		OidFunctionCall1(proc, PointerGetDatum(sort));
	if (sort->comparator == NULL)
		PrepareSortSupportComparisonShim(compare_proc(index, column), sort);
}

static bool
has_equal_image(Relation index, int column)
{
	Oid proc = index_getprocid(index, column + 1, BTEQUALIMAGE_PROC);
	Oid type = index->rd_opcintype[column];

	/* The catalogs say yes for these, or once did, but their bytes can differ. */
	if (type == BPCHAROID || type == INTERVALOID || type == OIDVECTOROID)
		return false;
	return OidIsValid(proc) &&
		   DatumGetBool(OidFunctionCall1Coll(proc, index->rd_indcollation[column], ObjectIdGetDatum(type)));
}

static void
describe_key_column(PmbKeyDesc *desc, Relation index, int i)
{
	PmbColumn *column = &desc->columns[i];

	column->type = index->rd_opcintype[i];
	column->descending = (index->rd_indoption[i] & INDOPTION_DESC) != 0;
	column->nulls_first = (index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
	column->is_collated_string = column->len == -1 && OidIsValid(index->rd_indcollation[i]) && !IsPolymorphicType(column->type);
	prepare_comparator(index, i, &column->sort);

	column->codec = choose_codec(compare_proc(index, i), index->rd_indcollation[i]);
	column->equal_image = column->codec != PMB_CODEC_NONE ? !is_lossy(column->codec) : has_equal_image(index, i);
}

/* Do today's catalogs say that equal keys have equal bytes in their key columns? */
static bool
all_equal_image(const PmbKeyDesc *desc)
{
	for (int i = 0; i < desc->nkeys; i++)
	{
		if (desc->columns[i].codec == PMB_CODEC_NONE && !desc->columns[i].equal_image)
			return false;
	}
	return true;
}

/* The bytes of the first natts columns, or -1 if that varies. */
static int
fixed_length(const PmbKeyDesc *desc, int natts)
{
	int len = 0;

	for (int i = 0; i < natts; i++)
	{
		if (desc->columns[i].width < 0)
			return -1;
		len += 1 + desc->columns[i].width;
	}
	return len < PMB_MAX_ORDERED ? len : -1;
}

static uint32
sign(const PmbKeyDesc *desc, const PmbKeyFormat *format)
{
	uint32 signature = desc->nkeys;

	for (int i = 0; i < desc->natts; i++)
	{
		const PmbColumn *column = &desc->columns[i];
		int16 facts[] = {format->codecs[i], column->len, column->descending, column->nulls_first};

		signature = pmb_crc(signature, facts, sizeof(facts));
	}
	return signature ^ format->equal_image;
}

/* Find the ordered part, and the first columns after it that memcmp orders too. */
static void
find_encoded_columns(PmbKeyDesc *desc)
{
	const PmbColumn *columns = desc->columns;
	int i = 0;

	while (i < desc->nkeys && columns[i].codec != PMB_CODEC_NONE)
		i++;
	desc->nordered = i;
	while (i < desc->nkeys && columns[i].codec == PMB_CODEC_NONE)
		i++;
	desc->first_later = i;
	for (desc->later_len = 0; i < desc->nkeys && columns[i].codec != PMB_CODEC_NONE && columns[i].width > 0; i++)
		desc->later_len += 1 + columns[i].width;
}

/* Set all that follows from the codecs and from desc->equal_image. */
static void
derive(PmbKeyDesc *desc)
{
	PmbKeyFormat format = pmb_key_format(desc);

	desc->lossy = 0;
	for (int i = 0; i < desc->natts; i++)
	{
		PmbColumn *column = &desc->columns[i];

		column->width = column->len;
		if (column->codec == PMB_CODEC_INTERVAL)
			column->width = PMB_INTERVAL_WIDTH;
		desc->lossy |= (uint32) is_lossy(column->codec) << i;
	}
	find_encoded_columns(desc);

	desc->ordered_len = fixed_length(desc, desc->nordered);
	desc->fixed_len = fixed_length(desc, desc->natts);
	if (desc->fixed_len < 0 || desc->fixed_len > MAX_FIXED_LEN || desc->lossy != 0)
		desc->fixed_len = 0;
	desc->match_len = desc->fixed_len > 0 && desc->equal_image ? fixed_length(desc, desc->nkeys) : 0;
	desc->matchable = desc->equal_image && all_equal_image(desc);
	desc->signature = sign(desc, &format);
}

/* The keys that a build would make today.  Allocates in the current memory context, which must outlive the result. */
PmbKeyDesc *
pmb_key_describe(Relation index, const PmbStorage *storage)
{
	int natts = IndexRelationGetNumberOfAttributes(index);
	PmbKeyDesc *desc = palloc0(offsetof(PmbKeyDesc, columns) + natts * sizeof(PmbColumn));

	pmb_check_collations(index);
	desc->storage = storage;
	desc->natts = natts;
	desc->nkeys = IndexRelationGetNumberOfKeyAttributes(index);

	for (int i = 0; i < natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(index), i);
		PmbColumn *column = &desc->columns[i];

		column->len = attribute->attlen;
		column->alignment = att_align_nominal(1, attribute->attalign);
		column->by_value = attribute->attbyval;
		column->packable = column->len == -1 && get_typstorage(attribute->atttypid) != TYPSTORAGE_PLAIN;
		if (i < desc->nkeys)
			describe_key_column(desc, index, i);
	}

	desc->equal_image = all_equal_image(desc);
	derive(desc);
	return desc;
}

/* What the metapage must keep of a description. */
PmbKeyFormat
pmb_key_format(const PmbKeyDesc *desc)
{
	PmbKeyFormat format = {.equal_image = desc->equal_image};

	for (int i = 0; i < desc->natts; i++)
	{
		format.codecs[i] = desc->columns[i].codec;
		format.packable |= (uint32) desc->columns[i].packable << i;
	}
	return format;
}

/*
 * What a metapage of format 1 would have kept.  That format had fewer codecs,
 * and used them only for the ordered part.  Its signature tells whether the
 * build took the keys to be equal-image.
 */
PmbKeyFormat
pmb_key_format_1(const PmbKeyDesc *today, uint32 signature)
{
	PmbKeyFormat format = pmb_key_format(today);
	int n = 0;

	while (n < today->nordered && format.codecs[n] <= PMB_CODEC_BYTEA)
		n++;
	memset(format.codecs + n, PMB_CODEC_NONE, INDEX_MAX_KEYS - n);
	format.equal_image = false;
	format.equal_image = sign(today, &format) != signature;
	return format;
}

/*
 * Make today's description that of an earlier build.  A codec that does not fit
 * today's operator class is not taken, so the signature will not be the build's.
 */
void
pmb_key_adopt(PmbKeyDesc *desc, const PmbKeyFormat *format)
{
	desc->equal_image = format->equal_image != 0;
	for (int i = 0; i < desc->natts; i++)
	{
		desc->columns[i].packable = (format->packable >> i & 1) != 0;
		if (format->codecs[i] == PMB_CODEC_NONE)
			desc->columns[i].codec = PMB_CODEC_NONE;
	}
	derive(desc);
}
