"""How costs grow with the index, and what happens when it outgrows memory."""

from __future__ import annotations

import time
from pathlib import Path

from .harness import MB, METHODS, Bench
from .keys import BIGINT
from .pgbench import BATCH, INSERT_BATCH, SEARCH_BATCH, Load
from .report import Panel, Report, short
from .server import BenchError

# Less than this and the server itself would not fit.
MIN_MEMORY_LIMIT = 96 * MB
MAX_ROWS_TO_REPLAY = 200_000


def build_table(bench: Bench, method: str, rows: int) -> float:
    """Fill t and then index it.  Returns the time of the build."""
    bench.use(method)
    bench.sql(f"CREATE TABLE t AS {BIGINT.series(1, rows)}; VACUUM ANALYZE t; CHECKPOINT")
    seconds = bench.timed(bench.index_definition(method))
    bench.require_index("SELECT k FROM t WHERE k = 1")
    return seconds


def microseconds_a_key(bench: Bench, method: str, script: str, rows: int) -> float:
    load = Load({script: 1}, rows, 1, bench.options.seconds)
    return 1e6 / BATCH / bench.throughput(method, load)


def recovery_seconds(bench: Bench, method: str, rows: int) -> float:
    """From a crash in the middle of a checkpoint cycle to the first answer from the index."""
    unsaved = min(rows // 10, MAX_ROWS_TO_REPLAY)
    bench.settle()
    bench.sql(f"SET synchronous_commit = on; INSERT INTO t {BIGINT.series(-unsaved, -1)}")
    bench.server.stop("immediate")

    began = time.perf_counter()
    bench.server.start(bench.settings)
    if bench.number(f"SELECT count(*) FROM {method}.t WHERE k = {BIGINT.of('-1')}") == 0:
        raise BenchError(f"{method} lost a committed row in a crash")
    return time.perf_counter() - began


def growth(bench: Bench, report: Report) -> None:
    """Build, reads, writes, recovery and memory as the index grows."""
    for rows in bench.options.sizes:
        print(f"   measuring {short(rows)} keys", flush=True)
        for method in METHODS:
            build = build_table(bench, method, rows)
            size = bench.index_bytes()
            figures = [
                ("Build", "µs a key", build * 1e6 / rows),
                ("Size", "bytes a key", size / rows),
            ]
            # What must stay in shared memory for a lookup to need no system call.
            shared = bench.stat("shared_bytes") if method == "pmbtree" else size
            figures.append(("Shared memory, page cache not counted", "bytes a key", shared / rows))

            bench.sql("SET enable_seqscan = off; SELECT count(k) FROM t; RESET enable_seqscan")
            for title, script in (("Lookup", SEARCH_BATCH), ("Insert", INSERT_BATCH)):
                figures.append((title, "µs a key", microseconds_a_key(bench, method, script, rows)))
            figures.append(("Crash recovery", "s", recovery_seconds(bench, method, rows)))

            for title, unit, value in figures:
                report.add(Panel(title, "keys", unit), method, short(rows), value)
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
    """An index larger than shared_buffers, out of the page cache, and larger than memory."""
    rows, cgroup, server = max(bench.options.sizes), bench.options.cgroup, bench.server
    sizes = []
    for method in METHODS:
        build_table(bench, method, rows)
        sizes.append(int(bench.index_bytes()))
    settings = {**bench.settings, "shared_buffers": f"{max(MB, min(sizes) // 8) // 1024}kB"}

    conditions: dict[str, Path | None] = {"page cache": None, "cold cache": None}
    if cgroup:
        limit = max(MIN_MEMORY_LIMIT, min(sizes) // 2)
        limit_memory(cgroup, limit)
        conditions[f"{limit // MB} MB limit"] = cgroup
    else:
        print("   no --cgroup was given, so memory as a whole is not limited")

    for title, script in (("Lookup", SEARCH_BATCH), ("Insert", INSERT_BATCH)):
        panel = Panel(
            f"{title}, {short(rows)} keys, shared_buffers {settings['shared_buffers']}",
            "the rest of the index",
            "µs a key",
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
