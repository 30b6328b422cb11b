/*
 * headers.c
 *	  Publishing a version's header changes in the order of the directory.
 *
 * In the order of the log, each record would dirty a random page of the directory, and a
 * kernel that is short of memory would write that page again for every few records.  So
 * only each leaf's last header is kept, and each page is then visited once.
 */
#include "postgres.h"

#include "access/xlogutils.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/crashpoint.h"
#include "log/headers.h"
#include "pool/request.h"

/* The changes are written whenever they take about so much memory. */
#define MAX_BYTES ((Size) 64 * 1024 * 1024)

/* How many changes ahead their pages are asked for. */
#define READ_AHEAD 8192

typedef struct Change
{
	uint32 id;
	char status;
	bool has_fill;
	bool has_dead;
	bool has_shape;
	PmbFillPart fill;
	PmbDirEntry *rest; /* for the other two parts, if it has either */
} Change;

#define SH_PREFIX			changes
#define SH_ELEMENT_TYPE		Change
#define SH_KEY_TYPE			uint32
#define SH_KEY				id
#define SH_HASH_KEY(_, key) murmurhash32(key)
#define SH_EQUAL(_, a, b)	((a) == (b))
#define SH_SCOPE			static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define ST_SORT			 sort_changes
#define ST_ELEMENT_TYPE	 Change
#define ST_COMPARE(a, b) (((a)->id > (b)->id) - ((a)->id < (b)->id))
#define ST_SCOPE		 static
#define ST_DEFINE
#include "lib/sort_template.h"

struct PmbHeaders
{
	PmbPool *pool;
	PmbLayout layout;
	MemoryContext context;
	changes_hash *changes;
	Size bytes;
};

static void
clear(PmbHeaders *headers)
{
	MemoryContextReset(headers->context);
	headers->changes = changes_create(headers->context, 64, NULL);
	headers->bytes = 0;
}

PmbHeaders *
pmb_headers_begin(PmbPool *pool, PmbLayout layout)
{
	PmbHeaders *headers = palloc(sizeof(PmbHeaders));

	*headers = (PmbHeaders){pool, layout, AllocSetContextCreate(CurrentMemoryContext, "pmbtree headers", ALLOCSET_DEFAULT_SIZES)};
	clear(headers);
	return headers;
}

static void
keep_part(void *arg, uint32 id, Size offset, const void *part, Size len)
{
	PmbHeaders *headers = arg;
	bool found;
	Change *change = changes_insert(headers->changes, id, &found);

	if (!found)
	{
		change->has_fill = change->has_dead = change->has_shape = false;
		change->rest = NULL;
		headers->bytes += 2 * sizeof(Change);
	}
	if (offset == offsetof(PmbDirEntry, fill))
	{
		memcpy(&change->fill, part, sizeof(PmbFillPart));
		change->has_fill = true;
	}
	if (offset + len == sizeof(PmbFillPart))
		return;
	if (change->rest == NULL)
	{
		change->rest = MemoryContextAlloc(headers->context, sizeof(PmbDirEntry));
		headers->bytes += sizeof(PmbDirEntry);
	}
	memcpy((char *) change->rest + offset, part, len);
	change->has_dead = true;
	change->has_shape |= len == sizeof(PmbDirEntry);
}

/* The parts that a leaf's records have set are adjacent. */
static void
publish_change(PmbHeaders *headers, const Change *change)
{
	PmbDirEntry entry;
	Size from = change->has_fill ? 0 : offsetof(PmbDirEntry, dead);
	Size to = change->has_dead ? offsetof(PmbDirEntry, shape) : offsetof(PmbDirEntry, dead);

	if (change->rest != NULL)
		entry = *change->rest;
	entry.fill = change->fill;
	if (change->has_shape)
		to = sizeof(PmbDirEntry);
	pmb_publish_part(headers->pool, headers->layout, change->id, from, (const char *) &entry + from, to - from);
}

/* Ask for the pages of some sorted changes. */
static void
read_ahead(PmbHeaders *headers, const Change *change, const Change *end)
{
	PmbRequest request = {headers->pool};

	for (; change < end; change++)
		pmb_request_add(&request, pmb_entry_page(headers->layout, change->id));
	pmb_request_send(&request);
}

static void
publish_changes(PmbHeaders *headers)
{
	Change *changes = headers->changes->data;
	bool may_be_slow = !headers->pool->segments[0].is_pmem && headers->changes->members > PMB_GROUP_PAGES;
	Size n = 0;

	/* The table is not needed again, so it is packed and sorted in place. */
	for (uint64 i = 0; i < headers->changes->size; i++)
	{
		if (changes[i].status == changes_SH_IN_USE)
			changes[n++] = changes[i];
	}
	sort_changes(changes, n);
	for (Size i = 0, asked = 0; i < n; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (; may_be_slow && asked < Min(i + READ_AHEAD, n); asked += READ_AHEAD)
			read_ahead(headers, changes + asked, changes + Min(asked + READ_AHEAD, n));
		publish_change(headers, &changes[i]);
		if (InRecovery)
			PMB_CRASH_POINT("redo-publishing");
		else
			PMB_CRASH_POINT("retire-publishing");
	}
	clear(headers);
}

/* Publish, by pmb_headers_end, a record whose WAL is flushed and whose data is in the pool.  The next pmb_pool_sync covers both. */
void
pmb_headers_add(PmbHeaders *headers, const PmbRecord *record)
{
	pmb_record_persist_data(headers->pool, record);
	pmb_record_headers(record, keep_part, headers);
	if (headers->bytes > MAX_BYTES || PMB_WITHOUT(PMB_DEFERRED_PERSIST))
		publish_changes(headers);
}

void
pmb_headers_end(PmbHeaders *headers)
{
	publish_changes(headers);
	MemoryContextDelete(headers->context);
	pfree(headers);
}
