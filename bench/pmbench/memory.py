"""Speed when pmbtree.max_memory holds only a part of the index's tree."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import count

from .harness import METHODS, Bench, Figure
from .keys import BIGINT
from .report import Panel, Report, short
from .server import BenchError
from .spread import Spread

# What the tree's full size is divided by.  None leaves the setting at its default.
SHARES = {"all": None, "1/2": 2, "1/4": 4, "1/16": 16}

MIN_LIMIT_KB = 32
SECONDS_TO_SHRINK = 60

# As full as inserts leave an index.  From 90%, the later samples would pay for all the splits.
FILLFACTOR = "WITH (fillfactor = 70)"
ROWS_A_SAMPLED_ROW = 100


def allow_memory(bench: Bench, kilobytes: int) -> None:
    bench.sql(f"ALTER SYSTEM SET pmbtree.max_memory = {kilobytes}; SELECT pg_reload_conf()")
    deadline = time.monotonic() + SECONDS_TO_SHRINK
    while not bench.number(
        f"SELECT (setting::int = {kilobytes} AND pmbtree_shared_bytes() <= {kilobytes * 1024})::int"
        " FROM pg_settings WHERE name = 'pmbtree.max_memory'"
    ):
        if time.monotonic() > deadline:
            raise BenchError(f"pmbtree does not shrink to {kilobytes} kB")
        time.sleep(0.05)


def sample(bench: Bench, table: Spread, number: int) -> Iterator[Figure]:
    """Fixed counts, so that both indexes grow alike."""
    size = table.rows // ROWS_A_SAMPLED_ROW
    # The first lookups fill whatever memory is allowed.
    bench.look_up(table.sample(size, -number), size)
    yield "Lookup", "µs", bench.look_up(table.sample(size, number), size) * 1e6 / size
    seconds = bench.timed(f"INSERT INTO t {BIGINT.series(number * size + 1, (number + 1) * size)}")
    yield "Insert", "µs", seconds * 1e6 / size
    yield "Insert and pmbtree_flush()", "µs", (seconds + bench.finish_writes()) * 1e6 / size


def speed_by_memory(bench: Bench, report: Report) -> None:
    """Lookups and inserts against pmbtree.max_memory."""
    table = Spread(bench.options.rows)
    with bench.loading():
        for method in METHODS:
            bench.use(method)
            table.load(bench)
            bench.sql(bench.index_definition(method, parameters=FILLFACTOR))

    numbers = {method: count(1) for method in METHODS}
    for method in METHODS:
        bench.use(method)
        bench.require_index("SELECT k FROM t WHERE k = 1")
        bench.scan_index()
    full = int(bench.stat("shared_bytes")) // 1024
    default = int(bench.number("SELECT setting FROM pg_settings WHERE name = 'pmbtree.max_memory'"))
    limits = {
        share: max(MIN_LIMIT_KB, full // divisor) if divisor else max(default, 4 * full)
        for share, divisor in SHARES.items()
    }
    print(f"   the tree of {short(table.rows)} keys takes {full} kB", flush=True)

    # This takes most of btree's full-page images out of the samples.
    for method in METHODS:
        bench.use(method)
        list(sample(bench, table, next(numbers[method])))

    costs: dict[Panel, None] = {}
    for turn in range(bench.options.rounds):
        for share, limit in limits.items():
            allow_memory(bench, limit)
            for method in reversed(METHODS) if turn % 2 else METHODS:
                bench.use(method)
                for work, unit, value in sample(bench, table, next(numbers[method])):
                    panel = Panel(work, "memory allowed", unit)
                    costs[panel] = None
                    report.add(panel, method, share, value)

    for share, limit in limits.items():
        print(f"   {share}: {limit} kB")
        report.add(Panel("Limit", "memory allowed", "kB", plotted=False), "pmbtree", share, limit)
        report.compare(list(costs), share, f"{short(table.rows)} keys, by memory allowed", share)
    bench.restart()
