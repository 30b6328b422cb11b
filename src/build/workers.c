/*
 * workers.c
 *	  Scanning and sorting a table in several processes, for a build.
 *
 * Each process spools and sorts the rows that it scans.  The workers then send
 * theirs to the leader, as finished keys, and it merges them with its own.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "storage/shm_mq.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/workers.h"

enum
{
	KEY_SHARED = 1,
	KEY_TABLE_SCAN,
	KEY_QUEUES
};

#define QUEUE_SIZE	 ((Size) 1024 * 1024)
#define MESSAGE_SIZE (64 * 1024)

typedef struct Shared
{
	Oid heap;
	Oid index;
	bool concurrent;
	int memory_kb; /* for each process */

	slock_t mutex;
	IndexBuildResult totals;
	bool broken_hot_chain;
} Shared;

/* A message is a series of these, each followed by its key. */
typedef struct Row
{
	PmbTid tid;
	uint16 len;
	uint16 ordered_len;
	uint8 fingerprint;
	bool alive;
} Row;

typedef struct Source
{
	shm_mq_handle *queue; /* NULL for the leader's own spool */
	const char *next;
	const char *end;
	PmbEntry entry;
	uint64 head;
	bool alive;
} Source;

struct PmbBuildTeam
{
	PmbHandle *handle;
	Relation heap;
	ParallelContext *context;
	Snapshot snapshot;
	PmbSpool *spool;
	binaryheap *heads;
	Source *current; /* whose entry was returned last */
	int nsources;
	Source sources[FLEXIBLE_ARRAY_MEMBER];
};

int (*pmb_build_workers_hook)(Relation heap, Relation rel);

static void *
share(ParallelContext *context, uint64 key, Size size)
{
	void *memory = shm_toc_allocate(context->toc, size);

	shm_toc_insert(context->toc, key, memory);
	return memory;
}

static void
launch(PmbBuildTeam *build, bool concurrent)
{
	ParallelContext *context = build->context;
	Size scan_size = table_parallelscan_estimate(build->heap, build->snapshot);
	Shared *shared;
	char *queues;

	shm_toc_estimate_chunk(&context->estimator, sizeof(Shared));
	shm_toc_estimate_chunk(&context->estimator, scan_size);
	shm_toc_estimate_chunk(&context->estimator, context->nworkers * QUEUE_SIZE);
	shm_toc_estimate_keys(&context->estimator, KEY_QUEUES);
	InitializeParallelDSM(context);
	if (context->seg == NULL)
		return;

	shared = share(context, KEY_SHARED, sizeof(Shared));
	*shared = (Shared){.heap = RelationGetRelid(build->heap),
					   .index = build->handle->relid,
					   .concurrent = concurrent,
					   .memory_kb = Max(maintenance_work_mem / (context->nworkers + 1), 64)};
	SpinLockInit(&shared->mutex);
	table_parallelscan_initialize(build->heap, share(context, KEY_TABLE_SCAN, scan_size), build->snapshot);

	queues = share(context, KEY_QUEUES, context->nworkers * QUEUE_SIZE);
	for (int i = 0; i < context->nworkers; i++)
		shm_mq_set_receiver(shm_mq_create(queues + i * QUEUE_SIZE, QUEUE_SIZE), MyProc);
	LaunchParallelWorkers(context);

	for (int i = 0; i < context->nworkers_launched; i++)
		build->sources[i].queue = shm_mq_attach((shm_mq *) (queues + i * QUEUE_SIZE), context->seg,
												context->worker[i].bgwhandle);
	build->nsources = context->nworkers_launched + 1;
}

PmbBuildTeam *
pmb_team_begin(PmbHandle *handle, Relation heap, IndexInfo *info)
{
	int nworkers = pmb_build_workers_hook != NULL ? pmb_build_workers_hook(heap, handle->storage.rel) : info->ii_ParallelWorkers;
	PmbBuildTeam *build;

	if (nworkers == 0)
		return NULL;
	build = palloc0(offsetof(PmbBuildTeam, sources) + (nworkers + 1) * sizeof(Source));
	build->handle = handle;
	build->heap = heap;
	build->snapshot = info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;

	EnterParallelMode();
	build->context = CreateParallelContext("pmbtree", "pmb_build_worker_main", nworkers);
	launch(build, info->ii_Concurrent);
	elog(DEBUG1, "launched %d workers to build a pmbtree index", build->context->nworkers_launched);
	if (build->context->nworkers_launched > 0)
		return build;
	pmb_team_end(build);
	return NULL;
}

/* Scan a share of the table, and sort it. */
static PmbSpool *
participate(PmbHandle *handle, Relation heap, shm_toc *toc)
{
	Shared *shared = shm_toc_lookup(toc, KEY_SHARED, false);
	IndexInfo *info = BuildIndexInfo(handle->storage.rel);
	PmbSpool *spool = pmb_spool_begin(handle, heap, shared->memory_kb);
	double heap_tuples;

	info->ii_Concurrent = shared->concurrent;
	heap_tuples = pmb_spool_table(spool, info, pmb_begin_parallel_table_scan(heap, shm_toc_lookup(toc, KEY_TABLE_SCAN, false)));

	SpinLockAcquire(&shared->mutex);
	shared->totals.heap_tuples += heap_tuples;
	shared->totals.index_tuples += spool->nrows;
	shared->broken_hot_chain |= info->ii_BrokenHotChain;
	SpinLockRelease(&shared->mutex);
	return spool;
}

static void
send_rows(PmbSpool *spool, shm_mq_handle *queue)
{
	StringInfoData message;
	PmbEntry entry;
	bool more = true;
	Row row = {0};

	initStringInfo(&message);
	while (more)
	{
		resetStringInfo(&message);
		while (message.len < MESSAGE_SIZE && (more = pmb_spool_next(spool, &entry, &row.alive)))
		{
			row = (Row){entry.tid, entry.key.len, entry.key.ordered_len, entry.fingerprint, row.alive};
			appendBinaryStringInfo(&message, (const char *) &row, sizeof(row));
			appendBinaryStringInfo(&message, entry.key.data, entry.key.len);
		}
		appendStringInfoSpaces(&message, PMB_KEY_SLACK);

		/* The leader detaches only if it has failed. */
		if (shm_mq_send(queue, message.len, message.data, false, true) != SHM_MQ_SUCCESS)
			return;
	}
}

void
pmb_build_worker_main(dsm_segment *segment, shm_toc *toc)
{
	const Shared *shared = shm_toc_lookup(toc, KEY_SHARED, false);
	shm_mq *mq = (shm_mq *) ((char *) shm_toc_lookup(toc, KEY_QUEUES, false) + ParallelWorkerNumber * QUEUE_SIZE);
	Relation heap = table_open(shared->heap, shared->concurrent ? ShareUpdateExclusiveLock : ShareLock);
	Relation rel = index_open(shared->index, shared->concurrent ? RowExclusiveLock : AccessExclusiveLock);
	shm_mq_handle *queue;
	PmbSpool *spool;

	shm_mq_set_sender(mq, MyProc);
	queue = shm_mq_attach(mq, segment, NULL);
	spool = participate(pmb_handle_open_to_build(rel), heap, toc);
	send_rows(spool, queue);
	shm_mq_detach(queue);

	pmb_spool_end(spool);
	index_close(rel, NoLock);
	table_close(heap, NoLock);
}

static bool
receive_row(const PmbKeyDesc *desc, Source *source)
{
	Row row;

	while (source->next == source->end)
	{
		Size len;
		void *message;

		/* If the worker failed, pmb_team_end raises its error. */
		if (shm_mq_receive(source->queue, &len, &message, false) != SHM_MQ_SUCCESS)
			return false;
		source->next = message;
		source->end = source->next + len - PMB_KEY_SLACK;
	}
	memcpy(&row, source->next, sizeof(row));
	source->entry = (PmbEntry){{source->next + sizeof(row), row.len, row.ordered_len, desc->nkeys}, row.tid, row.fingerprint};
	source->alive = row.alive;
	source->next += sizeof(row) + row.len;
	return true;
}

static inline bool
advance(PmbBuildTeam *build, Source *source)
{
	if (source->queue != NULL ? !receive_row(build->handle->desc, source) : !pmb_spool_next(build->spool, &source->entry, &source->alive))
		return false;
	source->head = pmb_head(source->entry.key.data, source->entry.key.ordered_len);
	return true;
}

/* The heap puts the greatest first. */
static int
compare_sources(Datum left, Datum right, void *desc)
{
	const Source *a = (const Source *) DatumGetPointer(left);
	const Source *b = (const Source *) DatumGetPointer(right);

	if (a->head != b->head)
		return a->head < b->head ? 1 : -1;
	return pmb_compare_entries(desc, &b->entry, &a->entry);
}

/* Do the leader's share, and wait until the workers have done theirs. */
PmbSpool *
pmb_team_scan(PmbBuildTeam *build, IndexInfo *info, IndexBuildResult *result)
{
	const Shared *shared = shm_toc_lookup(build->context->toc, KEY_SHARED, false);

	build->spool = participate(build->handle, build->heap, build->context->toc);
	build->heads = binaryheap_allocate(build->nsources, compare_sources, (void *) build->handle->desc);
	for (Source *source = build->sources; source < build->sources + build->nsources; source++)
	{
		if (advance(build, source))
			binaryheap_add(build->heads, PointerGetDatum(source));
	}

	/* Each worker has added its counts before it sent anything. */
	*result = shared->totals;
	info->ii_BrokenHotChain |= shared->broken_hot_chain;
	return build->spool;
}

/* The entry is valid until the next call. */
bool
pmb_team_next(PmbBuildTeam *build, PmbEntry *entry, bool *alive)
{
	if (build->current != NULL && advance(build, build->current))
		binaryheap_replace_first(build->heads, PointerGetDatum(build->current));
	else if (build->current != NULL)
		binaryheap_remove_first(build->heads);
	if (binaryheap_empty(build->heads))
		return false;

	build->current = (Source *) DatumGetPointer(binaryheap_first(build->heads));
	*entry = build->current->entry;
	*alive = build->current->alive;
	return true;
}

void
pmb_team_end(PmbBuildTeam *build)
{
	WaitForParallelWorkersToFinish(build->context);
	if (IsMVCCSnapshot(build->snapshot))
		UnregisterSnapshot(build->snapshot);
	DestroyParallelContext(build->context);
	ExitParallelMode();
}
