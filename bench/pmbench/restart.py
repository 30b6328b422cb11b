"""The first query after a restart, and the memory that an index takes, as it grows."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .harness import MB, METHODS, Bench, Figure
from .keys import BIGINT
from .report import Panel, Report, Shape, short
from .spread import Spread

MAX_ROWS_TO_REPLAY = 20_000

# A tree's memory and load time follow from its leaves, so few keys can stand for many.
KEY_A_LEAF = "WITH (t_split = 4, fillfactor = 25)"

# About what a build puts in a leaf of a large index, at default settings.
BIGINTS_A_LEAF = 256


class Restarts:
    """The measurements at one size.  The methods index the same table, one after the other."""

    def __init__(self, bench: Bench, rows: int, sparse: bool) -> None:
        self.bench = bench
        self.table = Spread(rows)
        self.sparse = sparse
        self.added = 0

    def figures(self) -> Iterator[tuple[str, Figure]]:
        for method in METHODS:
            began = time.monotonic()
            self.build(method)
            print(f"      {method} was ready in {time.monotonic() - began:.0f} s", flush=True)
            if method == "pmbtree":
                yield from ((method, figure) for figure in self.memory())
            # In this order, since nothing brings evicted files back.
            for step in (self.cached, self.cold):
                for _ in range(self.bench.options.rounds):
                    yield from ((method, figure) for figure in step(method))
            self.bench.sql("DROP INDEX t_key")

    def build(self, method: str) -> None:
        bench = self.bench
        parameters = KEY_A_LEAF if self.sparse and method == "pmbtree" else ""
        with bench.loading():
            bench.use("restart")
            if method == METHODS[0]:
                self.table.load(bench)
            bench.sql(bench.index_definition(method, parameters=parameters))
            if parameters:
                bench.sql("ALTER INDEX t_key RESET (t_split, fillfactor)")
        bench.use("restart")
        bench.require_index("SELECT k FROM t WHERE k = 1")

    def memory(self) -> Iterator[Figure]:
        """pmbtree_stats() brings every node into memory."""
        row = self.bench.sql("SELECT shared_bytes, leaves, entries FROM pmbtree_stats('t_key')")
        shared, leaves, entries = map(int, row.split("|"))
        keys = leaves * BIGINTS_A_LEAF if self.sparse else entries
        yield "Shared memory", "bytes a key", shared / keys
        yield "Shared memory in all", "MB", shared / MB
        yield "Leaves", "count", leaves

    def restart(self, mode: str, evict: bool = False) -> tuple[float, float]:
        """The seconds from the start to an open connection, and those of the first lookup."""
        bench = self.bench
        bench.server.stop(mode)
        if evict:
            bench.server.evict_files()
        began = time.perf_counter()
        bench.server.start(bench.settings)
        bench.use("restart")
        return time.perf_counter() - began, bench.find(BIGINT.of(str(self.added)))

    def cached(self, method: str) -> Iterator[Figure]:
        """A crash in the middle of a checkpoint cycle, and a clean restart, with a live log."""
        bench, first = self.bench, self.added + 1
        self.added += min(self.table.rows // 50, MAX_ROWS_TO_REPLAY)
        bench.settle()
        bench.sql(f"SET synchronous_commit = on; INSERT INTO t {BIGINT.series(first, self.added)}")
        start, lookup = self.restart("immediate")
        yield "First query, crash", "ms", lookup * 1e3
        yield "Crash to first answer", "ms", (start + lookup) * 1e3
        yield "First query, clean, cached", "ms", self.restart("fast")[1] * 1e3
        if method == "pmbtree":
            yield "Live log", "MB", bench.counter("log_bytes") / MB

    def cold(self, _method: str) -> Iterator[Figure]:
        yield "First query, clean, cold", "ms", self.restart("fast", evict=True)[1] * 1e3


def first_query(bench: Bench, report: Report) -> None:
    """The first query after a restart, and shared memory, as the index grows."""
    sizes = [(rows, False) for rows in bench.options.sizes]
    sizes += [(leaves, True) for leaves in bench.options.leaves]
    for rows, sparse in sizes:
        size = f"as {short(rows * BIGINTS_A_LEAF)}" if sparse else short(rows)
        print(f"   measuring {short(rows)} {'leaves' if sparse else 'keys'}", flush=True)
        panels: dict[Panel, None] = {}
        for method, (work, unit, value) in Restarts(bench, rows, sparse).figures():
            shape = Shape.LOG_STEPS if unit == "ms" else Shape.STEPS
            panel = Panel(work, "keys", unit, shape, plotted=unit in ("ms", "bytes a key"))
            panels[panel] = None
            report.add(panel, method, size, value)
        costs = [panel for panel in panels if "btree" in report.series(panel)]
        report.compare(costs, size, "Restarts, by keys", size)
        for panel in panels:
            if panel not in costs:
                report.show(panel)
        bench.reset()
