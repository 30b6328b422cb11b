"""The experiments of the LodgeTree paper on its own techniques."""

from __future__ import annotations

import time

from .harness import MB, METHODS, Bench
from .keys import BIGINT
from .pgbench import BATCH, INSERT_BATCH, INSERT_HOT_BATCH, Load, run_load
from .report import Panel, Report, Shape

PARAMETERS = {"t_node": (1, 2, 4, 16, 64), "t_split": (4, 16, 64, 160, 320)}
SPLIT_KINDS = ("adding", "normal", "reducing")
BURST = 50_000
LOG_SAMPLES = 64


def split_workloads(rows: int) -> dict[str, str]:
    """Keys for the row numbered n, to double an index of so many uniform ones."""
    uniform = BIGINT.of("-n")
    return {
        "80/20": f"CASE WHEN n % 5 = 0 THEN {uniform} / 5 * 4 + {2**63 // 5} "
        f"ELSE {uniform} / 5 - {2**63 // 5 * 4} END",
        # Each burst falls into a new range that held a thousand keys.
        "bursts": f"{BIGINT.of(f'n / {BURST}')} / 2 + {uniform} / {rows // 1000}",
        # Each is ascending, so that the node at its end stays hot.
        "runs": f"{BIGINT.of(f'n / {BURST}')} / 2 + n",
    }


def splits(bench: Bench, report: Report) -> None:
    """Multiple split against double split."""
    options = bench.options
    rate = Panel("Throughput, 80/20", "clients", "rows/s")
    for series, method, multiple in (
        ("btree", "btree", "on"),
        ("pmbtree, multiple split", "pmbtree", "on"),
        ("pmbtree, double split", "pmbtree", "off"),
    ):
        print(f"   measuring {series}", flush=True)
        bench.use(method)
        bench.sql(f"SET pmbtree.multiple_split = {multiple}")
        bench.grow_table(method, options.rows)
        for clients in options.clients:
            load = Load(
                {INSERT_HOT_BATCH: 1},
                options.rows,
                clients,
                options.seconds,
                {"pmbtree.multiple_split": multiple},
            )
            report.add(rate, series, clients, BATCH * bench.throughput(method, load))
        if method == "pmbtree":
            count_splits(bench, report, series)
        bench.reset()
    for panel in report.panels():
        report.show(panel)


def count_splits(bench: Bench, report: Report, series: str) -> None:
    """The same keys for each kind of split, which a timed run would not give."""
    rows = bench.options.rows
    for name, key in split_workloads(rows).items():
        bench.grow_table("pmbtree", rows)
        bench.sql("SELECT pmbtree_stat_reset('t_key')")
        bench.sql(f"INSERT INTO t SELECT {key} FROM generate_series(1, {rows}) n")
        kinds = {kind: bench.counter(f"{kind}_splits") for kind in SPLIT_KINDS}
        for title, unit, value in (
            ("Node splits", "splits", sum(kinds.values())),
            ("Nodes afterwards", "nodes", bench.counter("nodes")),
            ("Buffer flushes", "flushes", bench.counter("flushes")),
        ):
            report.add(Panel(title, "workload", unit, Shape.BARS), series, name, value)
        for kind, count in kinds.items():
            report.add(
                Panel(f"Splits, {name}", "kind", "splits", plotted=False), series, kind, count
            )


def parameters(bench: Bench, report: Report) -> None:
    """Random inserts by t_node and t_split."""
    options = bench.options
    load = Load({INSERT_BATCH: 1}, options.rows, bench.moderate_clients(), options.seconds)

    def rows_a_second(method: str, clause: str = "") -> float:
        bench.use(method)
        bench.grow_table(method, options.rows, parameters=clause)
        return BATCH * bench.throughput(method, load)

    btree = rows_a_second("btree")
    for name, values in PARAMETERS.items():
        panel = Panel(f"Throughput by {name}", name, "rows/s")
        for value in values:
            report.add(panel, "btree", value, btree)
            report.add(
                panel, "pmbtree", value, rows_a_second("pmbtree", f"WITH ({name} = {value})")
            )
        report.show(panel)


def follow_inserts(bench: Bench, report: Report, method: str) -> None:
    seconds = max(1, bench.options.timeline // 2)
    log = Panel("Version log", "seconds", "MB", Shape.TIMELINE)
    wal = Panel("WAL written", "seconds", "MB", Shape.TIMELINE)
    size = Panel("Index size", "seconds", "MB", Shape.TIMELINE)
    began, first_wal = time.monotonic(), bench.wal_position()

    def sample() -> None:
        now = f"{time.monotonic() - began:.3f}"
        if method == "pmbtree":
            report.add(log, method, now, bench.stat("log_bytes") / MB)
        report.add(wal, method, now, (bench.wal_position() - first_wal) / MB)
        report.add(size, method, now, bench.index_bytes() / MB)
        time.sleep(seconds / LOG_SAMPLES)

    load = Load({INSERT_BATCH: 1}, bench.options.rows, bench.moderate_clients(), seconds)
    rows = BATCH * run_load(bench.server, method, load, sample).transactions
    report.add(Panel("Inserted", "seconds", "rows", plotted=False), method, seconds, rows)
    print(f"   {method}: {rows} rows, {(bench.wal_position() - first_wal) / MB:.0f} MB of WAL")
    if method == "pmbtree":
        print(f"   the version log reached {max(report.series(log)[method].values()):.1f} MB")


def log_size(bench: Bench, report: Report) -> None:
    """The size of the version log under inserts at full speed."""
    for method in METHODS:
        bench.use(method)
        bench.grow_table(method, bench.options.rows)
        bench.sql("CHECKPOINT")
        follow_inserts(bench, report, method)
        bench.reset()
