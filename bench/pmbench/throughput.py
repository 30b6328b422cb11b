"""Transactions a second by number of clients, with synchronous_commit off and on."""

from __future__ import annotations

from .harness import METHODS, Bench, turns
from .keys import BIGINT
from .pgbench import INSERT, INSERT_HOT, SEARCH, Load, Mix
from .report import Panel, Report

YCSB_SKEW = 0.99
SKEWS = (0.0, 0.5, 0.9, 0.99)

HOT_ROW = "\\set n random(1, 16)\n"

# In this order, so that lookups meet no duplicates, and no random key lies above the ascending.
CONTENDED = {
    "Lookup, random": SEARCH,
    "Lookup, 16 hot keys": HOT_ROW + f"SELECT k FROM t WHERE k = {BIGINT.of(':n')}",
    "Insert, ascending": "INSERT INTO t VALUES (nextval('ascending'))",
    "Insert, random": INSERT,
    "Insert, 16 hot keys": HOT_ROW + f"INSERT INTO t VALUES ({BIGINT.of(':n')})",
}


def zipf(theta: float) -> str:
    """Set :n to a rank from 1 to :rows.

    pgbench's own generator refuses an exponent below 1.001, so this inverts the
    distribution function of the continuous power law.
    """
    return (
        "\\set u random(0, 999999999) / 1e9\n"
        f"\\set x pow(1 + :u * (pow(:rows + 1, {1 - theta:g}) - 1), 1 / {1 - theta:g})\n"
        "\\set n least(:rows, greatest(1, int(:x - 0.5)))\n"
    )


def sweep(bench: Bench, report: Report, title: str, mix: Mix, *, writes: bool = True) -> None:
    options = bench.options
    panel = Panel(title, "clients", "transactions/s")
    # The setting does nothing to a transaction that only reads.
    for commit in ("off", "on") if writes else ("off",):
        for clients in options.clients:
            load = Load(mix, options.rows, clients, options.seconds, {"synchronous_commit": commit})
            for method in METHODS:
                series = f"{method}, sync {commit}" if writes else method
                report.add(panel, series, clients, bench.throughput(method, load))
    report.show(panel)


def paper_workloads(bench: Bench, report: Report) -> None:
    """The five workloads of the LodgeTree paper."""
    bench.grow_tables(bench.options.rows)
    sweep(bench, report, "Search", {SEARCH: 1}, writes=False)
    sweep(bench, report, "Insert", {INSERT: 1})
    sweep(bench, report, "Insert : search = 1:1", {INSERT: 1, SEARCH: 1})
    sweep(bench, report, "Insert : search = 1:2", {INSERT: 1, SEARCH: 2})
    sweep(bench, report, "Insert, 80% into 20% of the keys", {INSERT_HOT: 1})


def skew(bench: Bench, report: Report) -> None:
    """Inserts and searches, 1:1, under growing Zipf skew."""
    for theta in SKEWS:
        bench.grow_tables(bench.options.rows)
        # A new key lands beside the chosen one, so a search still finds one row.
        insert = (
            f"\\set d random(1, 1000000000)\nINSERT INTO t VALUES ({BIGINT.of(':n')} # :d::bigint)"
        )
        search = f"SELECT k FROM t WHERE k = {BIGINT.of(':n')}"
        mix = {zipf(theta) + insert: 1, zipf(theta) + search: 1}
        sweep(bench, report, f"Zipf {theta}" if theta else "Uniform", mix)


def contention(bench: Bench, report: Report) -> None:
    """Many clients on random, ascending and hot keys."""
    options = bench.options
    bench.grow_tables(options.rows)
    for method in METHODS:
        bench.use(method)
        bench.sql("CREATE SEQUENCE ascending; SELECT setval('ascending', max(k)) FROM t")

    costs = [Panel(title, "clients", "µs a row") for title in CONTENDED]
    for panel, script in zip(costs, CONTENDED.values(), strict=True):
        print(f"   measuring {panel.title}", flush=True)
        for clients in options.clients:
            load = Load({script: 1}, options.rows, clients, options.seconds)
            for _, method in turns(METHODS, options.rounds):
                report.add(panel, method, clients, 1e6 / bench.throughput(method, load))
    for clients in options.clients:
        print(f"   {clients} clients")
        report.compare(costs, str(clients), "By clients", str(clients))


def ycsb_workloads() -> dict[str, Mix]:
    """In the order that YCSB advises, with those that add rows last."""
    choose, key, value = zipf(YCSB_SKEW), BIGINT.of(":n"), "repeat(left(random()::text, 10), 10)"
    select = f"SELECT v FROM t WHERE k = {key}"
    change = f"UPDATE t SET v = {value} WHERE k = {key}"
    read, update = choose + select, choose + change
    modify = f"{choose}BEGIN;\n{select};\n{change};\nCOMMIT;"
    insert = f"""INSERT INTO t VALUES ({BIGINT.of("nextval('newest')")}, {value})"""
    recent = BIGINT.of("(SELECT last_value FROM newest) + 1 - :n::bigint")
    latest = f"{choose}SELECT v FROM t WHERE k = {recent}"
    length = "\\set length random(1, 100)\n"
    scan = f"{choose}{length}SELECT v FROM t WHERE k >= {key} ORDER BY k LIMIT :length"
    return {
        "A: 50% read, 50% update": {read: 50, update: 50},
        "B: 95% read, 5% update": {read: 95, update: 5},
        "C: read": {read: 1},
        "F: 50% read, 50% read-modify-write": {read: 50, modify: 50},
        "D: 95% read latest, 5% insert": {latest: 95, insert: 5},
        "E: 95% scan, 5% insert": {scan: 95, insert: 5},
    }


def ycsb(bench: Bench, report: Report) -> None:
    """YCSB A to F, on rows of one 100-byte field."""
    rows = bench.options.rows
    for method in METHODS:
        bench.use(method)
        bench.sql(
            "CREATE TABLE t (k bigint NOT NULL, v text);"
            f"{bench.index_definition(method, unique=True)};"
            f"INSERT INTO t SELECT k, repeat('x', 100) FROM ({BIGINT.series(1, rows)}) keys;"
            f"CREATE SEQUENCE newest; SELECT setval('newest', {rows}); VACUUM ANALYZE t"
        )
        bench.finish_writes()
        bench.require_index("SELECT v FROM t WHERE k >= 0 ORDER BY k LIMIT 100")
    for title, mix in ycsb_workloads().items():
        sweep(bench, report, title, mix, writes=not title.startswith("C"))
