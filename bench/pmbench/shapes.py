"""Work beside the usual: keyset pagination, lists, other keys, and small or many indexes."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .harness import MB, METHODS, Bench, Figure, turns
from .keys import BIGINT, KeyType
from .report import Panel, Report, short
from .server import BenchError, Session

GROUPS = 10
ROWS_A_PROBE = 200
ROWS_A_NEW_ROW = 25

# Each is run for many places p.a, p.b in an index on (a, b), where b takes only even values.
CONDITIONS = {
    "keyset page": "(a, b) > (p.a, p.b) ORDER BY a, b LIMIT 50",
    "keyset page, backward": "(a, b) < (p.a, p.b) ORDER BY a DESC, b DESC LIMIT 50",
    "list, adjacent values": "a = p.a AND b = ANY (p.adjacent)",
    "list, absent values": "a = p.a AND b = ANY (p.absent)",
    "list, scattered values": "a = p.a AND b = ANY (p.scattered)",
    "list and a limit": "a = p.a AND b = ANY (p.scattered) AND b > p.b",
    "lists on two columns": "a IN (1, 3, 5, 7) AND b = ANY (p.adjacent)",
}

KEYS = {
    "wide keys": KeyType('text COLLATE "C"', "repeat(md5({}::text), 6)"),
    "duplicates": KeyType("bigint", f"{BIGINT.expression} % 500"),
    "numeric": KeyType("numeric", f"round({BIGINT.expression} % 1000000000 / 100.0, 2)"),
    "covering": KeyType("uuid", "md5({}::text)::uuid", included="split_part(k::text, 'a', 1)"),
}

PARTITIONS = 100
REPEATS = 50
QUEUE_JOBS = 10_000

# Each is run and committed many times.
SMALL_WORK = {
    "TRUNCATE": "TRUNCATE t; INSERT INTO t VALUES (1)",
    "temporary table": "CREATE TEMP TABLE x ON COMMIT DROP AS SELECT generate_series(1, 100) k; "
    "CREATE INDEX ON x USING {} (k); INSERT INTO x VALUES (1)",
}

QUEUE_TURN = (
    "INSERT INTO t VALUES (i); DELETE FROM t "
    "WHERE ctid = (SELECT ctid FROM t ORDER BY k LIMIT 1 FOR UPDATE SKIP LOCKED)"
)


class Queries:
    """Times queries in turn, and holds both methods to the same answers."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.answers: dict[str, str] = {}

    def timed(self, query: str) -> float:
        self.bench.require_index(query)
        answer = self.bench.sql(query)
        if self.answers.setdefault(query, answer) != answer:
            raise BenchError(f"the two indexes give different answers to {query}")
        return self.bench.timed(query)


def conditions(bench: Bench) -> Iterator[tuple[str, Figure]]:
    rows = bench.options.rows
    values, probes = rows // GROUPS, rows // ROWS_A_PROBE
    for method in METHODS:
        bench.use(method)
        bench.sql(f"""
            CREATE TABLE t (a int, b int); {bench.index_definition(method, "t (a, b)")};
            INSERT INTO t SELECT n % {GROUPS}, n / {GROUPS} * 2
                FROM generate_series(0, {rows - 1}) n ORDER BY hashint4(n);
            CREATE TABLE probe AS SELECT n % {GROUPS} AS a, b,
                ARRAY(SELECT b + 2 * i FROM generate_series(1, 100) i) AS adjacent,
                ARRAY(SELECT b + 2 * i + 1 FROM generate_series(1, 100) i) AS absent,
                ARRAY(SELECT abs(hashint4(b + i) % {values}) * 2
                      FROM generate_series(1, 20) i) AS scattered
                FROM generate_series(1, {probes}) n,
                     LATERAL (SELECT abs(hashint4(n) % {values}) * 2 AS b) place;
            VACUUM ANALYZE t, probe""")
        bench.finish_writes()

    queries = Queries(bench)
    for _, method in turns(METHODS, bench.options.rounds):
        bench.use(method)
        for work, condition in CONDITIONS.items():
            seconds = queries.timed(
                "SELECT count(*), sum(r.b) FROM probe p, "
                f"LATERAL (SELECT b FROM t WHERE {condition} OFFSET 0) r"
            )
            yield method, (work, "µs", seconds * 1e6 / probes)


def key_round(queries: Queries, key: KeyType, turn: int) -> Iterator[Figure]:
    """Read, then add rows and vacuum them away, which leaves the same answers."""
    bench, rows = queries.bench, queries.bench.options.rows
    probes, new_rows = rows // ROWS_A_PROBE, rows // ROWS_A_NEW_ROW
    for work, condition in (
        ("lookup", "k = p.k LIMIT 1"),
        ("100-row range", "k >= p.k ORDER BY k LIMIT 100"),
    ):
        seconds = queries.timed(
            f"SELECT count(*) FROM ({key.series(1, probes)}) p, "
            f"LATERAL (SELECT k FROM t WHERE {condition}) r"
        )
        yield work, "µs", seconds * 1e6 / probes
    yield "full scan", "ms", queries.timed("SELECT count(*) FROM (TABLE t ORDER BY k) s") * 1e3
    bench.sql("SET enable_bitmapscan = on; SET enable_indexscan = off")
    seconds = queries.timed(f"SELECT count(*) FROM t WHERE k >= {key.of('1')}")
    yield "bitmap scan", "ms", seconds * 1e3
    bench.sql("SET enable_bitmapscan = off; RESET enable_indexscan")
    yield "size", "MB", bench.index_bytes() / MB

    first = rows + 1 + turn * new_rows
    seconds = bench.timed(f"INSERT INTO t {key.series(first, first + new_rows - 1)}")
    yield "insert", "µs a row", (seconds + bench.finish_writes()) * 1e6 / new_rows
    bench.sql("DELETE FROM t WHERE age(xmin) = (SELECT min(age(xmin)) FROM t)")
    yield "VACUUM", "ms", (bench.timed("VACUUM (INDEX_CLEANUP on) t") + bench.finish_writes()) * 1e3


def keys(bench: Bench, key: KeyType) -> Iterator[tuple[str, Figure]]:
    bench.grow_tables(bench.options.rows, key)
    queries = Queries(bench)
    for turn, method in turns(METHODS, bench.options.rounds):
        bench.use(method)
        yield from ((method, figure) for figure in key_round(queries, key, turn))


def first_lookup(bench: Bench, schema: str) -> float:
    """Time a new connection's lookup in every partition."""
    session = Session(bench.server.programs / "psql")
    try:
        session.sql("SET enable_seqscan = off")
        began = time.perf_counter()
        session.sql(f"SELECT count(*) FROM {schema}.parts WHERE k = 7")
        return time.perf_counter() - began
    finally:
        session.close()


def each_of(bench: Bench, times: int, body: str) -> float:
    """Time so many transactions in the server, and return the µs of one."""
    loop = f"FOR i IN 1 .. {times} LOOP {body}; COMMIT; END LOOP"
    return bench.timed(f"DO $$BEGIN {loop}; END$$") * 1e6 / times


def definitions(bench: Bench) -> Iterator[tuple[str, Figure]]:
    """Work whose cost is in an index's files or in its table, and not in its entries."""
    rows = bench.options.rows // GROUPS
    partitions = "; ".join(
        f"CREATE TABLE parts_{p} PARTITION OF parts FOR VALUES IN ({p})" for p in range(PARTITIONS)
    )
    for method in METHODS:
        bench.use(method)
        bench.sql(f"""
            CREATE TABLE t (k int); {bench.index_definition(method)};
            CREATE TABLE parts (p int, k int) PARTITION BY LIST (p);
            CREATE INDEX ON parts USING {method} (k); {partitions};
            INSERT INTO parts SELECT n % {PARTITIONS}, n FROM generate_series(1, {rows}) n;
            VACUUM ANALYZE parts""")
        bench.finish_writes()

    for _, method in turns(METHODS, bench.options.rounds):
        bench.use(method)
        for work, body in SMALL_WORK.items():
            yield method, (work, "µs", each_of(bench, REPEATS, body.format(method)))
        bench.sql("SET enable_seqscan = off")
        yield method, ("queue", "µs", each_of(bench, QUEUE_JOBS, QUEUE_TURN))
        yield method, ("new connection, partitions", "ms", first_lookup(bench, method) * 1e3)
        bench.sql(
            f"CREATE TABLE c AS {BIGINT.series(1, rows)}; "
            f"{bench.index_definition(method, 'c (k)')}; ANALYZE c; RESET enable_seqscan"
        )
        yield method, ("CLUSTER", "ms", bench.timed("CLUSTER c USING c_key") * 1e3)
        bench.sql("DROP TABLE c")


def ratios(bench: Bench, report: Report) -> None:
    """Keyset pagination, lists, other keys, and small or many indexes."""
    subjects = {"two columns": conditions(bench)}
    subjects |= {name: keys(bench, key) for name, key in KEYS.items()}
    subjects["definitions"] = definitions(bench)
    for subject, figures in subjects.items():
        title = f"{short(bench.options.rows)} rows, {subject}"
        print(f"   {title}", flush=True)
        # The planner's choice between kinds of scan is not what is measured.
        for plan in ("seqscan", "bitmapscan", "memoize"):
            bench.sql(f"SET enable_{plan} = off")
        costs: dict[Panel, None] = {}
        for method, (work, unit, value) in figures:
            panel = Panel(work, "keys", unit, plotted=False)
            costs[panel] = None
            report.add(panel, method, subject, value)
        report.compare(list(costs), subject, title)
        bench.reset()
