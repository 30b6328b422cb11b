"""How costs grow with the index, and what happens when it outgrows memory."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from .harness import MB, METHODS, Bench
from .keys import BIGINT
from .pgbench import BATCH, INSERT_BATCH, SEARCH_BATCH, Load
from .report import Panel, Report, Shape, short
from .server import BenchError

# What was measured, its unit, and the value.
Figure = tuple[str, str, float]

# Less than this and the server itself would not fit.
MIN_MEMORY_LIMIT = 96 * MB
MAX_ROWS_TO_REPLAY = 200_000


def build_table(bench: Bench, method: str, rows: int, grown: bool = False) -> float:
    """Fill and index t.  Returns the time of the build, or of the inserts that replace it."""
    bench.use(method)
    if grown:
        seconds = bench.timed(
            f"CREATE TABLE t (k bigint); {bench.index_definition(method)};"
            f"INSERT INTO t {BIGINT.series(1, rows)}"
        )
        bench.sql("VACUUM ANALYZE t")
    else:
        # At this level a new table's rows need no WAL.
        bench.server.stop()
        bench.server.start({**bench.settings, "wal_level": "minimal", "max_wal_senders": "0"})
        bench.sql(f"CREATE TABLE {method}.t AS {BIGINT.series(1, rows)}; VACUUM ANALYZE {method}.t")
        bench.restart()
        bench.use(method)
        seconds = bench.timed(bench.index_definition(method))
    bench.require_index("SELECT k FROM t WHERE k = 1")
    return seconds


def microseconds_a_key(bench: Bench, method: str, script: str, rows: int) -> float:
    load = Load({script: 1}, rows, 1, bench.options.seconds)
    return 1e6 / BATCH / bench.throughput(method, load)


def restart_and_look_up(bench: Bench, method: str, mode: str, row: int) -> tuple[float, float]:
    """The seconds from the start to an open connection, and those of the first lookup."""
    bench.server.stop(mode)
    began = time.perf_counter()
    bench.server.start(bench.settings)
    bench.use(method)
    connected = time.perf_counter()
    if bench.number(f"SELECT count(*) FROM t WHERE k = {BIGINT.of(str(row))}") == 0:
        raise BenchError(f"{method} lost a committed row in a restart")
    return connected - began, time.perf_counter() - connected


def restarts(bench: Bench, method: str, rows: int) -> Iterator[Figure]:
    """A crash in the middle of a checkpoint cycle, and then a clean restart, with a live log."""
    unsaved = min(rows // 10, MAX_ROWS_TO_REPLAY)
    for turn in range(bench.options.rounds):
        last = -1 - turn * unsaved
        bench.settle()
        bench.sql("SET synchronous_commit = on")
        bench.sql(f"INSERT INTO t {BIGINT.series(last - unsaved + 1, last)}")
        for mode, event in (("immediate", "a crash"), ("fast", "a clean stop")):
            start, lookup = restart_and_look_up(bench, method, mode, last)
            yield f"First lookup after {event}", "ms", lookup * 1e3
            if mode == "immediate":
                yield "Crash recovery", "s", start + lookup
            if method == "pmbtree":
                yield f"Live log after {event}", "MB", bench.counter("log_bytes") / MB


def figures(bench: Bench, method: str, rows: int) -> Iterator[Figure]:
    grown = bench.options.grown
    seconds = build_table(bench, method, rows, grown)
    yield "Growth by inserts" if grown else "Build", "µs a key", seconds * 1e6 / rows
    yield "Size", "bytes a key", bench.index_bytes() / rows
    bench.scan_index()
    if method == "pmbtree":
        yield "Shared memory", "bytes a key", bench.counter("shared_bytes") / rows
    yield "Lookup", "µs a key", microseconds_a_key(bench, method, SEARCH_BATCH, rows)
    yield "Insert", "µs a key", microseconds_a_key(bench, method, INSERT_BATCH, rows)
    yield from restarts(bench, method, rows)


def growth(bench: Bench, report: Report) -> None:
    """Build, reads, writes, memory and restart as the index grows."""
    for rows in bench.options.sizes:
        for method in ("pmbtree",) if bench.options.skip_btree else METHODS:
            print(f"   measuring {short(rows)} keys in {method}", flush=True)
            for title, unit, value in figures(bench, method, rows):
                panel = Panel(title, "keys", unit, plotted=not title.startswith("Live log"))
                report.add(panel, method, short(rows), value)
            bench.reset()
    for panel in report.panels():
        report.show(panel)


def limit_memory(cgroup: Path, limit: int) -> None:
    for name in ("memory.max", "memory.limit_in_bytes"):
        if (cgroup / name).exists():
            (cgroup / name).write_text(str(limit))
            return
    raise BenchError(f"{cgroup} has no memory controller")


def memory_pressure(bench: Bench, report: Report) -> None:
    """An index larger than shared_buffers, or than memory."""
    rows, cgroup, server = max(bench.options.sizes), bench.options.cgroup, bench.server
    sizes = []
    for method in METHODS:
        build_table(bench, method, rows)
        sizes.append(int(bench.index_bytes()))
    buffers = max(MB, min(sizes) // 8)
    settings = {**bench.settings, "shared_buffers": f"{buffers // 1024}kB"}

    conditions: dict[str, Path | None] = {"page cache": None, "cold cache": None}
    if cgroup:
        limit = max(MIN_MEMORY_LIMIT, min(sizes) // 2)
        limit_memory(cgroup, limit)
        conditions[f"{limit // MB} MB limit"] = cgroup
    else:
        print("   no --cgroup was given, so memory as a whole is not limited")

    for title, script in (("Lookup", SEARCH_BATCH), ("Insert", INSERT_BATCH)):
        panel = Panel(
            f"{title}, {short(rows)} keys, {buffers // MB} MB of buffers",
            "the rest of the index",
            "µs a key",
            Shape.BARS,
        )
        for condition, group in conditions.items():
            for method in METHODS:
                server.stop()
                # A cgroup is charged only for the pages that it reads in itself.
                server.evict_files()
                server.start(settings, group)
                if condition == "page cache":
                    bench.sql(f"SET enable_seqscan = off; SELECT count(k) FROM {method}.t")
                report.add(
                    panel, method, condition, microseconds_a_key(bench, method, script, rows)
                )
        report.show(panel)
    bench.restart()
