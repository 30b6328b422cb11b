"""Whole transactions: pgbench's own, and inserts into a table with several indexes."""

from __future__ import annotations

import statistics
import time

from .harness import METHODS, Bench, turns
from .pgbench import Load, pgbench, run_load
from .report import Panel, Report, Shape, short

ACCOUNTS_A_BRANCH = 100_000
PGBENCH_KEYS = ("pgbench_accounts (aid)", "pgbench_branches (bid)", "pgbench_tellers (tid)")
BUILTINS = (
    ("Select only", "select-only", ("off",)),
    ("TPC-B", "tpcb-like", ("off", "on")),
)
RANDOM_ROW = (
    "gen_random_uuid(), gen_random_uuid(), (random() * 1e15)::bigint, (random() * 1e9)::int"
)


def load_pgbench_tables(bench: Bench) -> None:
    scale = max(1, bench.options.rows // ACCOUNTS_A_BRANCH)
    for method in METHODS:
        bench.use(method)
        pgbench(
            bench.server,
            ["--initialize", "--init-steps=tg", f"--scale={scale}"],
            {"search_path": method},
        )
        for key in PGBENCH_KEYS:
            bench.sql(bench.index_definition(method, key, unique=True))
            bench.sql(f"VACUUM ANALYZE {key.split()[0]}")
        bench.require_index("SELECT abalance FROM pgbench_accounts WHERE aid = 1")


def stock(bench: Bench, report: Report) -> None:
    """Stock pgbench, with unique indexes for its primary keys."""
    options = bench.options
    load_pgbench_tables(bench)
    parity = Panel("Parity, median of the rounds", "work", "pmbtree's rate / btree's", Shape.RATIOS)
    spread = Panel("Parity, range of the rounds", "work", parity.unit, plotted=False)
    for title, builtin, commits in BUILTINS:
        panel = Panel(title, "clients", "transactions/s")
        for commit in commits:
            suffix = f", sync {commit}" if len(commits) > 1 else ""
            for clients in options.clients:
                settings, arguments = {"synchronous_commit": commit}, (f"--builtin={builtin}",)
                load = Load({}, options.rows, clients, options.seconds, settings, arguments)
                rates: dict[str, list[float]] = {method: [] for method in METHODS}
                for _, method in turns(METHODS, options.rounds):
                    rates[method].append(bench.throughput(method, load))
                    report.add(panel, method + suffix, clients, rates[method][-1])

                # Runs of one round are neighbours in time, so their ratio cancels drift.
                ratios = [ours / theirs for theirs, ours in zip(*rates.values(), strict=True)]
                work = f"{title}{suffix}, {clients} client{'s' if clients > 1 else ''}"
                report.add(parity, "", work, statistics.median(ratios))
                report.add(spread, "lowest", work, min(ratios))
                report.add(spread, "highest", work, max(ratios))
                print(
                    f"   {work:30} pmbtree / btree {statistics.median(ratios):.2f} "
                    f"({min(ratios):.2f} to {max(ratios):.2f})",
                    flush=True,
                )
        report.show(panel)


def four_indexes(bench: Bench, report: Report) -> None:
    """Single-row inserts into a table with four random indexes."""
    rows, clients = bench.options.rows // 2, bench.moderate_clients()
    keys, each = f"{short(rows)} rows", max(1, rows // 25 // clients)
    for method in METHODS:
        print(f"   loading {keys} for {method}", flush=True)
        bench.use(method)
        bench.sql("CREATE TABLE t (a uuid, b uuid, c bigint, d int)")
        for column in "abcd":
            bench.sql(bench.index_definition(method, f"t ({column})", name=f"{column}_key"))
        bench.sql(f"INSERT INTO t SELECT {RANDOM_ROW} FROM generate_series(1, {rows})")
        bench.finish_writes()

    load = Load({f"INSERT INTO t VALUES ({RANDOM_ROW})": 1}, rows, clients, 0, transactions=each)
    for _, method in turns(METHODS, bench.options.rounds):
        bench.use(method)
        bench.settle()
        cpu, wal = bench.server.usage().cpu_seconds, bench.wal_position()
        count = run_load(bench.server, method, load).transactions
        bench.settle()
        # A backend's time is lost from sight between its exit and the postmaster's wait.
        time.sleep(0.2)
        for work, unit, spent in (
            ("server CPU", "µs a row", (bench.server.usage().cpu_seconds - cpu) * 1e6),
            ("WAL", "bytes a row", bench.wal_position() - wal),
        ):
            report.add(Panel(work, "table", unit, plotted=False), method, keys, spent / count)
    report.compare(report.panels(), keys, f"{keys}, {clients} clients, after a checkpoint")
