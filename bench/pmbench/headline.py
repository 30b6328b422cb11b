"""btree's cost divided by pmbtree's, for each kind of work, from one client."""

from __future__ import annotations

from collections.abc import Iterator

from .harness import MB, METHODS, Bench, Figure
from .keys import KEY_TYPES, KeyType
from .report import Panel, Report, short
from .server import BenchError

# The shares of the table that a round writes or probes.
DENSE, SPARSE = 25, 2000

READS = {
    "lookup": (1, "SELECT count(*) FROM probe JOIN t USING (k)"),
    "100-row range": (
        10,
        "SELECT count(*) FROM (TABLE probe LIMIT {}) p, "
        "LATERAL (SELECT k FROM t WHERE k >= p.k ORDER BY k LIMIT 100) r",
    ),
    "100-row range, backward": (
        10,
        "SELECT count(*) FROM (TABLE probe LIMIT {}) p, LATERAL "
        "(SELECT k FROM t WHERE k <= p.k ORDER BY k DESC LIMIT 100) r",
    ),
}


class Comparison:
    """The measurements for one key type.  The methods take turns within each round."""

    def __init__(self, bench: Bench, key: KeyType) -> None:
        self.bench = bench
        self.key = key
        self.rows = bench.options.headline_rows
        self.batch = self.rows // DENSE
        self.heap_wal = 0.0
        self.answers: dict[str, str] = {}

    def costs(self) -> Iterator[tuple[str, Figure]]:
        self.bench.grow_tables(self.rows, self.key)
        for step in (self.inserts, self.reads, self.size, self.churn, self.build):
            print(f"   measuring {step.__name__}", flush=True)
            for turn in range(self.bench.options.rounds):
                for method in METHODS:
                    self.bench.use(method)
                    yield from ((method, cost) for cost in step(turn))

    def stage(self, table: str, query: str) -> None:
        """Compute keys beforehand, to keep that out of the timings."""
        self.bench.sql(
            f"DROP TABLE IF EXISTS {table}; CREATE TEMP TABLE {table} AS {query}; ANALYZE {table}"
        )

    def wal_without_index(self) -> float:
        self.bench.sql(f"CREATE TABLE bare (k {self.key.column})")
        before = self.bench.wal_position()
        self.bench.sql("INSERT INTO bare TABLE warm")
        spent = self.bench.wal_position() - before
        self.bench.sql("DROP TABLE bare")
        return spent

    def inserts(self, turn: int) -> Iterator[Figure]:
        bench, sparse = self.bench, self.rows // SPARSE
        first = self.rows + 1 + turn * (2 * self.batch + sparse)
        for table, count in (("cold", self.batch), ("warm", self.batch), ("sparse", sparse)):
            self.stage(table, self.key.series(first, first + count - 1))
            first += count
        self.heap_wal = self.heap_wal or self.wal_without_index()

        bench.settle()
        start = bench.server.usage()
        times, wal = {}, {}
        for table, state in (("cold", "after a checkpoint"), ("warm", "warm")):
            before = bench.wal_position()
            times[state] = bench.timed(f"INSERT INTO t TABLE {table}")
            wal[state] = bench.wal_position() - before - self.heap_wal
        bench.settle()
        dense = bench.server.usage()
        bench.sql("INSERT INTO t TABLE sparse")
        bench.settle()
        end = bench.server.usage()

        rows = 2 * self.batch
        for state, seconds in times.items():
            yield f"insert, {state}", "µs a row", seconds * 1e6 / self.batch
        yield "insert, server CPU", "µs a row", (dense.cpu_seconds - start.cpu_seconds) * 1e6 / rows
        for state, written in wal.items():
            yield f"index WAL, {state}", "bytes a row", written / self.batch
        yield (
            "bytes written, dense",
            "bytes a row",
            (dense.bytes_written - start.bytes_written) / rows,
        )
        yield (
            "bytes written, sparse",
            "bytes a row",
            (end.bytes_written - dense.bytes_written) / sparse,
        )

    def reads(self, turn: int) -> Iterator[Figure]:
        bench = self.bench
        if turn == 0:
            old_key = self.key.of(f"1 + abs(hashint4(n)::bigint) % {self.rows}")
            self.stage("probe", f"SELECT {old_key} AS k FROM generate_series(1, {self.batch}) n")
            bench.sql("VACUUM ANALYZE t")
        bench.sql("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_memoize = off")
        for name, (share, template) in READS.items():
            probes = self.batch // share
            query = template.format(probes)
            bench.require_index(query)
            answer = bench.sql(query) if turn == 0 else self.answers[name]
            if self.answers.setdefault(name, answer) != answer:
                raise BenchError(f"the two indexes give different answers to {query}")
            yield name, "µs", bench.timed(query) * 1e6 / probes

    def size(self, _turn: int) -> Iterator[Figure]:
        yield "size", "MB", self.bench.index_bytes() / MB

    def churn(self, turn: int) -> Iterator[Figure]:
        """Give a stretch of the table new keys, and vacuum the old ones away."""
        bench = self.bench
        pages = int(bench.number("SELECT relpages FROM pg_class WHERE oid = 't'::regclass"))
        stretch = max(1, pages // max(DENSE, 2 * bench.options.rounds))
        where = f"ctid >= '({turn * stretch},0)' AND ctid < '({(turn + 1) * stretch},0)'"
        count = bench.number(f"SELECT count(*) FROM t WHERE {where}")
        new_key = self.key.of("-nextval('renumber')")
        bench.sql("CREATE SEQUENCE IF NOT EXISTS renumber CACHE 100000")

        bench.settle()
        yield (
            "update",
            "µs a row",
            bench.timed(f"UPDATE t SET k = {new_key} WHERE {where}") * 1e6 / count,
        )
        bench.settle()
        wal = bench.wal_position()
        yield "VACUUM", "s", bench.timed("VACUUM (INDEX_CLEANUP on) t")
        yield "VACUUM WAL", "MB", (bench.wal_position() - wal) / MB
        bench.finish_writes()

    def build(self, _turn: int) -> Iterator[Figure]:
        self.bench.settle()
        yield "build", "s", self.bench.timed("REINDEX INDEX t_key")


def ratios(bench: Bench, report: Report) -> None:
    """pmbtree beside btree, from one client."""
    for name in bench.options.keys:
        keys = f"{short(bench.options.headline_rows)} {name} keys"
        print(f"   loading {keys}", flush=True)
        panels: dict[Panel, None] = {}
        for method, (work, unit, cost) in Comparison(bench, KEY_TYPES[name]).costs():
            panel = Panel(work, "keys", unit, plotted=False)
            panels[panel] = None
            report.add(panel, method, keys, cost)

        report.compare(list(panels), keys, f"{short(bench.options.headline_rows)} keys", name)
        bench.reset()
