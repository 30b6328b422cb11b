"""How costs grow with the index, and what happens when it outgrows memory."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from .harness import MB, METHODS, MINIMAL_WAL, Bench, Figure
from .keys import BIGINT
from .options import MIN_MEMORY_MB
from .pgbench import BATCH, INSERT_BATCH, SEARCH_BATCH, Load
from .report import Panel, Report, Shape, short
from .storage import limit_cgroup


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
        bench.restart(MINIMAL_WAL)
        bench.sql(f"CREATE TABLE {method}.t AS {BIGINT.series(1, rows)}; VACUUM ANALYZE {method}.t")
        bench.restart()
        bench.use(method)
        seconds = bench.timed(bench.index_definition(method))
    bench.require_index("SELECT k FROM t WHERE k = 1")
    return seconds


def microseconds_a_key(bench: Bench, method: str, script: str, rows: int) -> float:
    load = Load({script: 1}, rows, 1, bench.options.seconds)
    return 1e6 / BATCH / bench.throughput(method, load)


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


def growth(bench: Bench, report: Report) -> None:
    """Build, reads, writes and memory as the index grows."""
    for rows in bench.options.sizes:
        for method in ("pmbtree",) if bench.options.skip_btree else METHODS:
            print(f"   measuring {short(rows)} keys in {method}", flush=True)
            for title, unit, value in figures(bench, method, rows):
                report.add(Panel(title, "keys", unit), method, short(rows), value)
            bench.reset()
    for panel in report.panels():
        report.show(panel)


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
        limit = max(MIN_MEMORY_MB * MB, min(sizes) // 2)
        limit_cgroup(cgroup, limit)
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
