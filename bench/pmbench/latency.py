"""The latency of single inserts, and their rate while checkpoints come and go."""

from __future__ import annotations

import math
import time
from array import array
from collections import Counter
from dataclasses import dataclass

from .harness import METHODS, Bench
from .pgbench import INSERT, Load, run_load
from .report import Panel, Report, Shape

PERCENTILES = (50, 90, 99, 99.9, 99.99, 99.999)
CHECKPOINTS = 3
INTERVALS = 64


@dataclass(frozen=True)
class Transactions:
    """In microseconds, from pgbench's log."""

    latencies: array[int]
    ends: array[int]


def logged_run(bench: Bench, method: str) -> Transactions:
    seconds, home = bench.options.timeline, bench.server.home
    due = [time.monotonic() + seconds * i / (CHECKPOINTS + 1) for i in range(CHECKPOINTS, 0, -1)]

    def checkpoint_when_due() -> None:
        time.sleep(0.05)
        if due and time.monotonic() >= due[-1]:
            due.pop()
            bench.sql("CHECKPOINT")

    load = Load(
        {INSERT: 1},
        bench.options.rows,
        bench.moderate_clients(),
        seconds,
        arguments=("--log", f"--log-prefix={home}/transactions"),
    )
    run_load(bench.server, method, load, checkpoint_when_due)

    transactions = Transactions(array("q"), array("q"))
    for path in home.glob("transactions.*"):
        with path.open() as log:
            for record in log:
                _, _, latency, _, second, microsecond = record.split()
                transactions.latencies.append(int(latency))
                transactions.ends.append(int(second) * 1_000_000 + int(microsecond))
        path.unlink()
    return transactions


def percentiles(latencies: array[int]) -> dict[str, int]:
    """Leaves out a percentile that the samples are too few to tell from the maximum."""
    ordered = sorted(latencies)
    ranks = {str(p): math.ceil(len(ordered) * p / 100) for p in PERCENTILES}
    known = {name: ordered[rank - 1] for name, rank in ranks.items() if rank < len(ordered)}
    return {**known, "max": ordered[-1]}


def across_checkpoints(bench: Bench, report: Report) -> None:
    """Latency and throughput of single-row inserts across checkpoints."""
    tail = Panel("Latency", "percentile", "µs", Shape.LOG_STEPS)
    rate = Panel("Rate, with three checkpoints", "seconds", "transactions/s", Shape.TIMELINE)
    interval = bench.options.timeline / INTERVALS
    bench.grow_tables(bench.options.rows)
    for method in METHODS:
        bench.use(method)
        bench.sql("CHECKPOINT")
        transactions = logged_run(bench, method)
        bench.finish_writes()

        for name, latency in percentiles(transactions.latencies).items():
            report.add(tail, method, name, max(1, latency))
        start = min(transactions.ends)
        counts = Counter(int((end - start) / 1e6 / interval) for end in transactions.ends)
        # The last interval is cut short by the end of the run.
        for i in range(max(counts)):
            report.add(rate, method, f"{(i + 0.5) * interval:.3f}", counts[i] / interval)
    report.show(tail)
