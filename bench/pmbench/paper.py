"""The experiments of the LodgeTree paper on its own techniques."""

from __future__ import annotations

import time

from .harness import MB, METHODS, Bench
from .pgbench import BATCH, INSERT_BATCH, INSERT_HOT_BATCH, Load, run_load
from .report import Panel, Report, Shape

PARAMETERS = {"t_node": (1, 2, 4, 16, 64), "t_split": (4, 16, 64, 160, 320)}
SPLIT_KINDS = ("adding", "normal", "reducing")
LOG_SAMPLES = 64


def splits(bench: Bench, report: Report) -> None:
    """Multiple split against double split, with 80% of inserts into 20% of the keys."""
    options = bench.options
    rate = Panel("Throughput", "clients", "rows/s")
    kinds = Panel("Splits of last-level nodes", "kind", "splits")
    for series, method, multiple in (
        ("btree", "btree", "on"),
        ("pmbtree, multiple split", "pmbtree", "on"),
        ("pmbtree, double split", "pmbtree", "off"),
    ):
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
            for kind in SPLIT_KINDS:
                report.add(kinds, series, kind, bench.stat(f"{kind}_splits"))
        bench.reset()
    report.show(rate)
    report.show(kinds)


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
