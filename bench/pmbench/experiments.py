"""The workloads that show what each technique gains.  Every sample starts from the same index."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .harness import LOOKUPS, Bench, Figure
from .keys import BIGINT, KEY_TYPES, KeyType
from .pgbench import BATCH, INSERT, SEARCH_BATCH, Load, run_load

Figures = Iterator[Figure]

# The unit of a count that explains the other figures, and is no cost.
CONTEXT = "count"

UNIQUE = KEY_TYPES["unique"]
LONG_KEY = KeyType(
    'text COLLATE "C"', "'https://example.org/customers/accounts/orders/' || md5({}::text)"
)
RANGES = (
    "SELECT count(*) FROM probe p, LATERAL (SELECT FROM t WHERE k >= p.k ORDER BY k LIMIT 100) r"
)

TAIL = (99.9, 99.99, 99.999)
WRITE_UNITS = {"lines": "lines_written", "XPLines": "xplines_written", "pages": "pages_written"}
INSERTS_RETIRED_SINGLY = 500

# Temperatures change once a second, so the hot workloads are paced by the clock.
STEPS_A_PHASE, STEP_SECONDS, PHASES = 6, 0.5, 3


def zipf_rank(highest: int) -> str:
    """A rank from 1 to highest, with an exponent of 0.99."""
    return f"floor((({highest}::float8 ^ 0.01 - 1) * random() + 1) ^ 100)::bigint"


def stage(bench: Bench, table: str, query: str) -> None:
    """Compute keys beforehand, the same ones each time, in a table that outlives a restart."""
    bench.sql(
        f"DROP TABLE IF EXISTS {table}; SELECT setseed(0.5);"
        f"CREATE TABLE {table} AS {query}; VACUUM ANALYZE {table}"
    )


def reset_counters(bench: Bench) -> None:
    bench.sql("SELECT pmbtree_stat_reset('t_key')")


def pool_reads(bench: Bench) -> float:
    return bench.counter("leaf_reads - sole_hits - mirror_hits")


def lookups_beside_writer(bench: Bench, _on: bool) -> Figures:
    rows, inserted = bench.options.rows, 0
    bench.grow_table("pmbtree", rows)

    def write() -> None:
        nonlocal inserted
        bench.sql(f"INSERT INTO t {BIGINT.series(-inserted - 20_000, -inserted - 1)}")
        inserted += 20_000

    readers = max(1, bench.moderate_clients() - 1)
    load = Load({SEARCH_BATCH: 1}, rows, readers, 2 * bench.options.seconds)
    began = time.perf_counter()
    outcome = run_load(bench.server, "pmbtree", load, write)
    yield "lookups beside a writer", "rows/s", BATCH * outcome.transactions / outcome.seconds
    yield "that writer's inserts", "rows/s", inserted / (time.perf_counter() - began)


def load_large_table(bench: Bench) -> None:
    stage(bench, "t", BIGINT.series(1, bench.options.headline_rows))
    # Timed in the server: a round trip varies by more than an insert takes.
    bench.sql(f"""
        CREATE FUNCTION timed_inserts(count int) RETURNS SETOF float8 LANGUAGE plpgsql AS $$
        DECLARE
            times float8[] := array_fill(0, ARRAY[count]);
            began timestamptz;
        BEGIN
            FOR n IN 1 .. count LOOP
                began := clock_timestamp();
                INSERT INTO t VALUES ({BIGINT.of("-n")});
                times[n] := date_part('epoch', clock_timestamp() - began) * 1e6;
            END LOOP;
            RETURN QUERY SELECT unnest(times);
        END $$""")


def insert_tail(bench: Bench, _on: bool) -> Figures:
    bench.sql(f"DROP INDEX IF EXISTS t_key; {bench.index_definition('pmbtree')}; CHECKPOINT")
    fractions = [percentile / 100 for percentile in TAIL]
    latencies = bench.sql(
        f"BEGIN; SELECT unnest(percentile_disc(ARRAY{fractions}) WITHIN GROUP (ORDER BY spent)) "
        f"FROM timed_inserts({bench.options.headline_rows // 5}) spent; ROLLBACK"
    )
    for percentile, latency in zip(TAIL, latencies.split(), strict=True):
        yield f"insert latency, p{percentile}", "µs", float(latency)
    yield "node splits", CONTEXT, bench.counter("adding_splits + normal_splits + reducing_splits")


def load_with_probes(bench: Bench, key: KeyType, share: int) -> None:
    bench.grow_table("pmbtree", bench.options.rows, key)
    stage(bench, "probe", key.series(1, bench.options.rows // share))


def load_long_keys(bench: Bench) -> None:
    load_with_probes(bench, LONG_KEY, 4)


def load_collated_keys(bench: Bench) -> None:
    load_with_probes(bench, KEY_TYPES["text"], 50)


def microseconds_a_probe(bench: Bench, query: str) -> float:
    bench.require_index(query)
    bench.sql(query)
    reset_counters(bench)
    return bench.timed(query) * 1e6 / bench.number("SELECT count(*) FROM probe")


def lookups(bench: Bench, _on: bool) -> Figures:
    spent = microseconds_a_probe(bench, LOOKUPS.format("TABLE probe"))
    yield "lookup, 78-byte keys that share 46", "µs", spent


def repeated_ranges(bench: Bench, _on: bool) -> Figures:
    yield "repeated 100-row range, ICU text", "µs", microseconds_a_probe(bench, RANGES)
    yield "leaves read with a cached order", CONTEXT, bench.counter("order_hits")


def device_writes(bench: Bench, _on: bool) -> Figures:
    """A folio gets its size when it enters the page cache: as the file grows, or is read in."""
    last = rows = bench.options.rows

    def bytes_a_byte(count: int) -> float:
        nonlocal last
        bench.settle()
        reset_counters(bench)
        before = bench.server.usage().bytes_written
        bench.sql(f"INSERT INTO t {BIGINT.series(last + 1, last + count)}")
        bench.settle()
        last += count
        return (bench.server.usage().bytes_written - before) / bench.counter("inserted_bytes")

    bench.grow_table("pmbtree", rows)
    yield "device writes, sparse", "bytes a byte", bytes_a_byte(rows // 2000)
    yield "device writes, dense", "bytes a byte", bytes_a_byte(rows // 25)
    bench.sql("REINDEX INDEX t_key")
    bench.restart_with_cold_index("pmbtree")
    bench.scan_index()
    yield "device writes, sparse, after a cold scan", "bytes a byte", bytes_a_byte(rows // 2000)


def pool_writes(bench: Bench, on: bool) -> Figures:
    rows = bench.options.rows
    count, spacing = rows // 5, 18 * 10**18 // rows
    # Zipf ranks follow the order of the index, so that hot keys are neighbours.
    distributions = {
        "uniform": BIGINT.of("-n"),
        "Zipfian": f"(({zipf_rank(rows)} + random()::numeric - 1) * {spacing} - 9e18)::bigint",
        "latest": f"{2**63 - 1 - rows} + n",
    }
    bench.grow_table("pmbtree", rows)
    for name, key in distributions.items():
        total = count + INSERTS_RETIRED_SINGLY
        stage(bench, "source", f"SELECT n, {key} AS k FROM generate_series(1, {total}) n")
        reset_counters(bench)
        seconds = bench.timed(f"INSERT INTO t SELECT k FROM source WHERE n <= {count}")
        yield f"insert, {name}", "µs", (seconds + bench.finish_writes()) * 1e6 / count
        per_insert = {unit: bench.counter(column) / count for unit, column in WRITE_UNITS.items()}
        stores = bench.counter("line_stores") / count

        # XPLines and pages are counted once for each version, so give each insert its own.
        reset_counters(bench)
        bench.sql(f"""
            DO $$ DECLARE key bigint; BEGIN
                FOR key IN SELECT k FROM source WHERE n > {count} LOOP
                    INSERT INTO t VALUES (key);
                    {"" if on else "PERFORM pmbtree_flush('t_key');"}
                END LOOP;
            END $$""")
        bench.finish_writes()
        if not on:
            per_insert["lines"] = stores
            for unit in ("XPLines", "pages"):
                per_insert[unit] = bench.counter(WRITE_UNITS[unit]) / INSERTS_RETIRED_SINGLY
        for unit, value in per_insert.items():
            yield f"{unit} written, {name}", "an insert", value


def load_hot_probes(bench: Bench) -> None:
    """Zipfian keys for each step.  The hot end moves by 30% of the index with each phase."""
    rows = bench.options.rows
    bench.grow_table("pmbtree", rows)
    stage(
        bench,
        "probe",
        f"WITH p AS MATERIALIZED (SELECT step, ({zipf_rank(rows)} "
        f"+ step / {STEPS_A_PHASE} * {rows * 3 // 10}) % {rows} + 1 AS place "
        f"FROM generate_series(0, {PHASES * STEPS_A_PHASE - 1}) step, generate_series(1, 10000)) "
        "SELECT step, k FROM p JOIN (SELECT row_number() OVER (ORDER BY k) AS place, k FROM t) r "
        "USING (place)",
    )


def hot_reads(bench: Bench, _on: bool) -> Figures:
    reads, began = [], time.monotonic()
    for step in range(PHASES * STEPS_A_PHASE):
        time.sleep(max(0, began + step * STEP_SECONDS - time.monotonic()))
        reset_counters(bench)
        bench.look_up(f"SELECT k FROM probe WHERE step = {step}", 10_000)
        reads.append(pool_reads(bench) / 10_000)
    shifting = reads[STEPS_A_PHASE:]
    yield "pool reads, Zipfian", "a lookup", reads[STEPS_A_PHASE - 1]
    yield (
        f"pool reads, Zipfian, moving every {STEPS_A_PHASE * STEP_SECONDS:g} s",
        "a lookup",
        sum(shifting) / len(shifting),
    )


def hot_inserts(bench: Bench, _on: bool) -> Figures:
    """Four fifths of the inserts go to a twentieth of the key space."""
    batch, steps = bench.options.rows // 200, PHASES * STEPS_A_PHASE
    key = "((random() * 2 - 1) * CASE WHEN g % 5 = 0 THEN 9.2e18 ELSE 4.6e17 END)::bigint"
    bench.grow_table("pmbtree", bench.options.rows)
    # Growing it has heated every node, which a load forgets.
    bench.restart_afresh()
    bench.use("pmbtree")
    bench.sql("SELECT setseed(0.5)")
    bench.scan_index()
    seconds, began = 0.0, time.monotonic()
    for step in range(steps):
        time.sleep(max(0, began + step * STEP_SECONDS - time.monotonic()))
        seconds += bench.timed(f"INSERT INTO t SELECT {key} FROM generate_series(1, {batch}) g")
    yield "buffer flushes, skewed", "1,000 inserts", bench.counter("flushes") * 1e3 / batch / steps
    yield "skewed inserts", "µs a row", seconds * 1e6 / batch / steps


def recent_reads(bench: Bench, _on: bool) -> Figures:
    newest = rows = bench.options.rows
    batch, batches = rows // 200, 10
    bench.grow_table("pmbtree", rows, UNIQUE)
    stage(bench, "probe", f"SELECT {zipf_rank(rows)} AS age FROM generate_series(1, {batch})")

    def read_latest() -> float:
        reset_counters(bench)
        bench.look_up(f"SELECT {BIGINT.of(f'{newest} + 1 - age')} AS k FROM probe", batch)
        return pool_reads(bench) / batch

    reads = 0.0
    for _ in range(batches):
        bench.sql(f"INSERT INTO t {BIGINT.series(newest + 1, newest + batch)}")
        newest += batch
        reads += read_latest()
    yield "pool reads, Zipfian by age, between inserts", "a lookup", reads / batches
    bench.finish_writes()
    yield "pool reads, Zipfian by age, after a flush", "a lookup", read_latest()


def sparse_versions(bench: Bench, _on: bool) -> Figures:
    rows = bench.options.rows
    bench.grow_table("pmbtree", rows)
    # So short that a version has fewer entries than the index has leaves.
    bench.sql("ALTER SYSTEM SET pmbtree.version_age = '20ms'; SELECT pg_reload_conf()")
    reset_counters(bench)
    outcome = run_load(
        bench.server, "pmbtree", Load({INSERT: 1}, rows, 1, 2 * bench.options.seconds)
    )
    seconds = outcome.seconds + bench.finish_writes()
    yield "inserts while versions retire", "rows/s", outcome.transactions / seconds
    for unit, column in WRITE_UNITS.items():
        yield f"{unit} written", "an insert", bench.counter(column) / outcome.transactions
    yield "versions retired", CONTEXT, bench.counter("retired_versions")


def load_source(bench: Bench) -> None:
    stage(bench, "source", BIGINT.series(1, bench.options.rows))


def bulk_insert(bench: Bench, _on: bool) -> Figures:
    """Fill an empty index, which makes as many splits for each key as any growth does."""
    rows, wal, seconds = bench.options.rows, [], 0.0
    for index in ("", bench.index_definition("pmbtree")):
        bench.sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t (k bigint); {index}; CHECKPOINT")
        before = bench.wal_position()
        seconds = bench.timed("INSERT INTO t TABLE source")
        wal.append(bench.wal_position() - before)
    yield "INSERT ... SELECT", "µs a row", seconds * 1e6 / rows
    yield "index WAL", "bytes a row", (wal[1] - wal[0]) / rows
