"""Reads of an index whose files are in neither shared buffers nor the page cache."""

from __future__ import annotations

from .harness import MB, METHODS, Bench, turns
from .keys import BIGINT
from .report import Panel, Report, short

# So few that a range seldom finds its leaf read by an earlier one.
KEYS_A_RANGE = 5000


def cold_reads(bench: Bench, report: Report) -> None:
    """Ranges, a full scan and VACUUM, with the index on disk only."""
    rows, rounds = bench.options.rows, bench.options.rounds
    keys, ranges = f"{short(rows)} keys", rows // KEYS_A_RANGE
    bench.grow_tables(rows)

    def measure(method: str, work: str, unit: str, statement: str, scale: float) -> None:
        bench.restart_with_cold_index(method)
        # Loading the tree is the first lookup's cost, which the part "scale" measures.
        bench.sql("SET enable_seqscan = off; SELECT k FROM t WHERE k = 0")
        before = bench.server.usage().bytes_read
        seconds = bench.timed(statement)
        read = bench.server.usage().bytes_read - before
        report.add(Panel(work, "keys", unit, plotted=False), method, keys, seconds * scale)
        report.add(
            Panel(f"{work}, bytes read", "keys", "MB", plotted=False), method, keys, read / MB
        )

    for turn, method in turns(METHODS, rounds):
        print(f"   round {turn + 1}, {method}", flush=True)
        measure(
            method,
            "100-row range",
            "µs",
            f"SELECT count(*) FROM ({BIGINT.series(1, ranges)}) p, "
            "LATERAL (SELECT k FROM t WHERE k >= p.k ORDER BY k LIMIT 100) r",
            1e6 / ranges,
        )
        measure(method, "full index scan", "ms", "SELECT count(k) FROM t", 1e3)
        pages = max(
            1, int(bench.number("SELECT pg_relation_size('t') / 8192")) // max(100, 2 * rounds)
        )
        first, end = (f"'({stretch * pages},0)'" for stretch in (turn, turn + 1))
        bench.sql(f"DELETE FROM t WHERE ctid >= {first} AND ctid < {end}")
        measure(method, "VACUUM", "ms", "VACUUM (INDEX_CLEANUP on) t", 1e3)
        bench.finish_writes()
    report.compare(report.panels(), keys, f"Cold index of {keys}")
