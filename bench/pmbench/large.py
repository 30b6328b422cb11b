"""Random uuids in a large index, plain and unique: at a steady rate, and beyond memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from .harness import MB, METHODS, Bench, Figure
from .keys import KEY_TYPES
from .report import Panel, Report, short
from .storage import WRITE_BACK_SECONDS, device_bytes, leaving_available, limit_cgroup, writing_back

UUID = KEY_TYPES["uuid"]
BATCH = 1000
KINDS = {"plain": False, "unique": True}


@dataclass
class Table:
    """One method's table, whose rows have the numbers from 1 to last."""

    bench: Bench
    method: str
    rows: int
    last: int = 0
    vacuumed_pages: int = 0

    def index(self, unique: bool, parameters: str) -> None:
        bench = self.bench
        with bench.loading():
            bench.use(self.method)
            if not self.last:
                bench.sql(f"CREATE TABLE t AS {UUID.series(1, self.rows)}")
                self.last = self.rows
            bench.sql("DROP INDEX IF EXISTS t_key; VACUUM (FREEZE, ANALYZE) t")
            bench.sql(bench.index_definition(self.method, unique=unique, parameters=parameters))
        bench.use(self.method)
        bench.require_index(f"SELECT k FROM t WHERE k = {UUID.of('1')}")

    def insert(self, count: int = BATCH) -> float:
        self.last += count
        return self.bench.timed(f"INSERT INTO t {UUID.series(self.last - count + 1, self.last)}")

    def sample(self, count: int, seed: int) -> str:
        """A query for keys of the later half of the first rows, which are never deleted."""
        number = f"{self.rows} - abs(hashint8extended(n, {seed}) % {self.rows // 2})"
        return f"SELECT {UUID.of(number)} AS k FROM generate_series(1, {count}) n"


def compare(
    bench: Bench,
    report: Report,
    title: str,
    rows: int,
    measure: Callable[[Table], Iterator[Figure]],
    parameters: str = "",
) -> None:
    costs: dict[Panel, None] = {}
    for method in METHODS:
        table = Table(bench, method, rows)
        for kind, unique in KINDS.items():
            print(f"   {title}: {kind} {method}", flush=True)
            table.index(unique, parameters)
            for work, unit, value in measure(table):
                panel = Panel(work, "index", unit, plotted=False)
                costs[panel] = None
                report.add(panel, method, f"{title}, {kind}", value)
        bench.reset()
    for kind in KINDS:
        print(f"   {title}, {kind}")
        report.compare(list(costs), f"{title}, {kind}", title, kind)


def traffic(table: Table, before: tuple[int, int], rows: int) -> Iterator[Figure]:
    read, written = device_bytes(table.bench.server)
    yield "bytes written", "a row", (written - before[1]) / rows
    yield "bytes read", "a row", (read - before[0]) / rows


def checkpoint_cycle(table: Table, rate: int, seconds: int) -> Iterator[Figure]:
    """A cycle that is longer than --period is played faster, and so are the timers in it."""
    bench = table.bench
    period = min(seconds, bench.options.period)
    pace = period / seconds
    age = bench.number("SELECT setting FROM pg_settings WHERE name = 'pmbtree.version_age'")
    bench.restart({"pmbtree.version_age": f"{max(10, round(age * pace))}ms"})
    bench.use(table.method)
    bench.scan_index()
    bench.settle()

    batches = max(1, min(rate * seconds, table.rows // 3) // BATCH)
    before, began = device_bytes(bench.server), time.monotonic()
    with writing_back(bench.server, WRITE_BACK_SECONDS * pace):
        for batch in range(1, batches + 1):
            table.insert()
            time.sleep(max(0, began + period * batch / batches - time.monotonic()))
    if (late := time.monotonic() - began - period) > period / 10:
        print(f"      the inserts fell {late:.1f} s behind: raise --period", flush=True)
    bench.settle()
    yield from traffic(table, before, batches * BATCH)


def steady_rate(bench: Bench, report: Report) -> None:
    """Device bytes for each row that arrives at a steady rate."""
    options = bench.options
    # The smaller index gains up to a third, so it begins as full as inserts would keep it.
    for rows, rate, seconds, parameters in (
        (options.headline_rows, 1500, 900, "WITH (fillfactor = 70)"),
        (options.large_rows, 20_000, 120, ""),
    ):
        title = f"{short(rows)} uuids, {short(rate)} rows/s for {seconds // 60} min"
        cycle = partial(checkpoint_cycle, rate=rate, seconds=seconds)
        compare(bench, report, title, rows, cycle, parameters)
    bench.restart()


class Beyond:
    """The measurements of one index in a server that has only --memory."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.bench = bench = table.bench
        assert bench.options.memory
        self.limit = bench.options.memory * MB
        self.settings = {**bench.settings, "shared_buffers": f"{self.limit // 4 // 1024}kB"}
        self.probes = max(100, table.rows // 1000)

    def figures(self) -> Iterator[Figure]:
        server, cgroup = self.bench.server, self.bench.options.cgroup
        server.stop()
        with ExitStack() as conditions:
            if cgroup:
                limit_cgroup(cgroup, self.limit)
            else:
                conditions.enter_context(leaving_available(self.limit))
            conditions.enter_context(writing_back(server))
            self.start_cold()
            yield "first query", "ms", self.bench.find(UUID.of(str(self.table.last))) * 1e3
            # A server that is in use has full caches.
            self.bench.look_up(self.table.sample(3 * self.probes, 0), 3 * self.probes)
            for step in (self.inserts, self.reads, self.crash, self.vacuum):
                yield from step()

    def start_cold(self) -> float:
        self.bench.server.evict_files()
        began = time.perf_counter()
        self.bench.server.start(self.settings, self.bench.options.cgroup)
        self.bench.use(self.table.method)
        return time.perf_counter() - began

    def insert_batches(self, rows: int, seconds: float) -> list[float]:
        """The time of each, until either limit is reached."""
        times, deadline = [self.table.insert()], time.monotonic() + seconds
        while len(times) * BATCH < rows and time.monotonic() < deadline:
            times.append(self.table.insert())
        return times

    def inserts(self) -> Iterator[Figure]:
        before = device_bytes(self.bench.server)
        began = time.perf_counter()
        times = self.insert_batches(self.table.rows // 10, self.bench.options.period)
        self.bench.settle()
        rows = len(times) * BATCH
        yield "insert", "µs a row", (time.perf_counter() - began) * 1e6 / rows
        yield "slowest 1,000 rows", "ms", max(times) * 1e3
        yield from traffic(self.table, before, rows)

    def reads(self) -> Iterator[Figure]:
        """With pmbtree's work on the latest inserts still put off."""
        bench, probes = self.bench, self.probes
        self.insert_batches(self.table.rows // 40, bench.options.period / 4)
        bench.sql("CHECKPOINT")
        yield "lookup", "µs", bench.look_up(self.table.sample(probes, 1), probes) * 1e6 / probes
        ranges = (
            f"SELECT count(*) FROM ({self.table.sample(probes // 4, 2)}) p, "
            "LATERAL (SELECT k FROM t WHERE k >= p.k ORDER BY k LIMIT 100) r"
        )
        bench.require_index(ranges)
        yield "100-row range", "µs", bench.timed(ranges) * 1e6 / (probes // 4)

    def crash(self) -> Iterator[Figure]:
        self.bench.sql("SET synchronous_commit = on")
        self.table.insert(2 * self.probes)
        self.bench.server.stop("immediate")
        seconds = self.start_cold() + self.bench.find(UUID.of(str(self.table.last)))
        yield "crash to first answer", "s", seconds

    def vacuum(self) -> Iterator[Figure]:
        """Of a hundredth of the rows, from the table's beginning."""
        bench, table = self.bench, self.table
        first = table.vacuumed_pages
        pages = bench.number("SELECT relpages FROM pg_class WHERE oid = 't'::regclass")
        table.vacuumed_pages += max(1, int(pages) // 100)
        bench.sql(
            f"DELETE FROM t WHERE ctid >= '({first},0)' AND ctid < '({table.vacuumed_pages},0)'"
        )
        bench.settle()
        began = time.perf_counter()
        bench.sql("VACUUM (INDEX_CLEANUP on) t")
        bench.settle()
        yield "VACUUM", "s", time.perf_counter() - began


def beyond_memory(bench: Bench, report: Report) -> None:
    """Writes, reads, VACUUM and recovery of an index larger than memory."""
    rows = bench.options.large_rows
    title = f"{short(rows)} uuids in {bench.options.memory} MB"
    compare(bench, report, title, rows, lambda table: Beyond(table).figures())
    bench.restart()
