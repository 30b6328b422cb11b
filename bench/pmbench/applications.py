"""Whole transactions: pgbench's own, and inserts into a table with several indexes."""

from __future__ import annotations

import statistics
import time
from itertools import product

from .harness import METHODS, Bench, turns
from .pgbench import Load, pgbench, run_load
from .report import Panel, Report, Shape, short

ACCOUNTS_A_BRANCH = 100_000
KEYED_TABLES = ("pgbench_accounts", "pgbench_branches", "pgbench_tellers")
BUILTINS = (
    ("Select only", "select-only", ("off",)),
    ("TPC-B", "tpcb-like", ("off", "on")),
)
RANDOM_ROW = (
    "gen_random_uuid(), gen_random_uuid(), (random() * 1e15)::bigint, (random() * 1e9)::int"
)


def load_pgbench_tables(bench: Bench) -> int:
    """Returns the scale."""
    scale = max(1, bench.options.rows // ACCOUNTS_A_BRANCH)
    for method in METHODS:
        bench.use(method)
        pgbench(
            bench.server,
            ["--initialize", "--init-steps=tgp", f"--scale={scale}"],
            {"search_path": method},
        )
        for table in KEYED_TABLES:
            bench.rebuild_index(f"{table}_pkey", method)
            bench.sql(f"VACUUM ANALYZE {table}")
        bench.require_index("SELECT abalance FROM pgbench_accounts WHERE aid = 1")
    return scale


def builtin_script(bench: Bench, builtin: str, method: str) -> str:
    """One of pgbench's own scripts, for the tables of one method."""
    script = pgbench(bench.server, [f"--show-script={builtin}"], {})
    return script.replace("pgbench_", f"{method}.pgbench_")


def parity(bench: Bench, load: Load) -> float:
    """btree's latency divided by pmbtree's, from a run in which each client picks either at random.

    They are so close that the machine's drift between two runs would decide.
    """
    btree, pmbtree = run_load(bench.server, "public", load).script_latencies
    return btree / pmbtree


def stock(bench: Bench, report: Report) -> None:
    """Stock pgbench, on its own primary keys."""
    options = bench.options
    scale = load_pgbench_tables(bench)
    medians = Panel("Median of the rounds", "work", "btree's latency / pmbtree's", Shape.RATIOS)
    spread = Panel("Range of the rounds", "work", medians.unit, plotted=False)
    seconds, arguments = 2 * options.seconds, (f"--scale={scale}",)
    for title, builtin, commits in BUILTINS:
        mix = {builtin_script(bench, builtin, method): 1 for method in METHODS}
        for commit, clients in product(commits, options.clients):
            settings = {"synchronous_commit": commit}
            load = Load(mix, 0, clients, seconds, settings, arguments, protocol="simple")
            ratios = [parity(bench, load) for _ in range(options.rounds)]

            suffix = f", sync {commit}" if len(commits) > 1 else ""
            work = f"{title}{suffix}, {clients} client{'s' if clients > 1 else ''}"
            report.add(medians, "", work, statistics.median(ratios))
            report.add(spread, "lowest", work, min(ratios))
            report.add(spread, "highest", work, max(ratios))
            print(
                f"   {work:30} btree / pmbtree {statistics.median(ratios):.2f} "
                f"({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )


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
