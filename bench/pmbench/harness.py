"""What the parts share.  Each contender has a schema, with the same names inside."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .keys import BIGINT, KeyType
from .options import Options
from .pgbench import Load, run_load
from .server import BenchError, Server

METHODS = ("btree", "pmbtree")
MB = 1 << 20

# What was measured, its unit, and the value.
Figure = tuple[str, str, float]

# At this level a new table's rows need no WAL.
MINIMAL_WAL = {"wal_level": "minimal", "max_wal_senders": "0"}

LOOKUPS = "SELECT count((SELECT k FROM t WHERE k = p.k LIMIT 1)) FROM ({}) p"


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def turns(contenders: Sequence[str], rounds: int) -> Iterator[tuple[int, str]]:
    """Each round and contender.  They swap places, so that drift favours neither."""
    for turn in range(rounds):
        for contender in reversed(contenders) if turn % 2 else contenders:
            yield turn, contender


class Bench:
    def __init__(self, server: Server, options: Options) -> None:
        self.server = server
        self.options = options
        self.sql = server.sql
        # btree at its best: it fits in shared buffers, and checkpoints come only when asked for.
        self.settings = {
            "shared_buffers": f"{min(2048, memory_bytes() // MB // 4)}MB",
            "temp_buffers": "128MB",
            "max_wal_size": "8GB",
            "checkpoint_timeout": "1d",
            "synchronous_commit": "off",
            "autovacuum": "off",
            "jit": "off",
            "random_page_cost": "1.1",
            "max_parallel_workers_per_gather": "0",
            "max_connections": str(max(options.clients) + 36),
            "client_min_messages": "error",
        }
        self._schemas: set[str] = set()
        self._space = "pg_default"

        self.restart()
        self.sql("CREATE EXTENSION pmbtree")
        if server.tablespace:
            self.sql(f"CREATE TABLESPACE bench LOCATION $path${server.tablespace}$path$")
            self._space = "bench"

    def restart(self, changes: dict[str, str] | None = None) -> None:
        self.server.stop()
        self.server.start(self.settings | (changes or {}))

    def restart_afresh(self) -> None:
        """Have every tree loaded anew.  A clean stop would save them as they are."""
        self.sql("CHECKPOINT")
        self.server.stop("immediate")
        self.server.start(self.settings)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """For set-up that is not timed.  The server restarts before and after."""
        self.restart(MINIMAL_WAL | {"maintenance_work_mem": f"{memory_bytes() // MB // 8}MB"})
        yield
        self.restart()

    def restart_with_cold_index(self, schema: str) -> None:
        """The table stays in the page cache."""
        path = self.sql(f"SELECT pg_relation_filepath('{schema}.t_key')")
        self.server.stop()
        self.server.evict_relation(path)
        self.server.start(self.settings)
        self.use(schema)

    def reset(self) -> None:
        """Drop every table, so that no part pays for the writes of another."""
        while self._schemas:
            self.sql(f"DROP SCHEMA {self._schemas.pop()} CASCADE")
        self.sql("DISCARD ALL; CHECKPOINT")

    def use(self, schema: str) -> None:
        self.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path = {schema}, public")
        self._schemas.add(schema)

    def number(self, query: str) -> float:
        return float(self.sql(query))

    def timed(self, statements: str) -> float:
        began = time.perf_counter()
        self.sql(statements)
        return time.perf_counter() - began

    def look_up(self, keys: str, expected: int) -> float:
        """Time a lookup of each key of a query.  All must be found."""
        began = time.perf_counter()
        if self.number(LOOKUPS.format(keys)) != expected:
            raise BenchError(f"the index lacks some of the keys of {keys}")
        return time.perf_counter() - began

    def find(self, key: str) -> float:
        return self.look_up(f"SELECT {key} AS k", 1)

    def wal_position(self) -> float:
        return self.number("SELECT pg_current_wal_insert_lsn() - '0/0'")

    def index_definition(
        self,
        method: str,
        on: str = "t (k)",
        unique: bool = False,
        parameters: str = "",
        name: str = "",
    ) -> str:
        table, columns = on.split(" ", 1)
        return (
            f"CREATE {'UNIQUE' if unique else ''} INDEX {name or f'{table}_key'} ON {table} "
            f"USING {method} {columns} {parameters} TABLESPACE {self._space}"
        )

    def rebuild_index(self, index: str, method: str) -> None:
        self.sql(f"REINDEX (METHOD {method}, TABLESPACE {self._space}) INDEX {index}")

    def grow_table(
        self, method: str, rows: int, key: KeyType = BIGINT, parameters: str = ""
    ) -> None:
        """Fill t through its index, which leaves the index as it is for most of its life."""
        columns, on = f"k {key.column}", "t (k)"
        if key.included:
            columns += f", v text GENERATED ALWAYS AS ({key.included}) STORED"
            on += " INCLUDE (v)"
        self.sql(
            f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns});"
            f"{self.index_definition(method, on, key.unique, parameters)};"
            f"INSERT INTO t {key.series(1, rows)}; VACUUM ANALYZE t"
        )
        self.finish_writes()

    def grow_tables(self, rows: int, key: KeyType = BIGINT) -> None:
        for method in METHODS:
            self.use(method)
            self.grow_table(method, rows, key)
            self.require_index(f"SELECT k FROM t WHERE k = {key.of('1')}")

    def require_index(self, query: str) -> None:
        plan = self.sql(f"EXPLAIN {query}")
        if "_key" not in plan and "_pkey" not in plan:
            raise BenchError(f"the planner does not use the index for {query}:\n{plan}")

    def scan_index(self) -> None:
        self.sql("SET enable_seqscan = off; SELECT count(k) FROM t; RESET enable_seqscan")

    def finish_writes(self) -> float:
        """Do the work that the current schema's pmbtree indexes have put off, and time it."""
        return self.timed(
            "SELECT pmbtree_flush(c.oid) FROM pg_class c JOIN pg_am a ON a.oid = relam "
            "WHERE amname = 'pmbtree' AND relkind = 'i' "
            "AND relnamespace = current_schema()::regnamespace"
        )

    def settle(self) -> None:
        self.finish_writes()
        self.sql("CHECKPOINT")

    def stat(self, column: str) -> float:
        return self.number(f"SELECT {column} FROM pmbtree_stats('t_key')")

    def counter(self, expression: str) -> float:
        return self.number(
            f"SELECT {expression} FROM pg_stat_pmbtree WHERE indexrelid = 't_key'::regclass"
        )

    def index_bytes(self) -> float:
        return self.number("SELECT pg_indexes_size('t')")

    def throughput(self, schema: str, load: Load) -> float:
        """Transactions a second, with the work that pmbtree put off charged to them."""
        self.use(schema)
        outcome = run_load(self.server, schema, load)
        return outcome.transactions / (outcome.seconds + self.finish_writes())

    def moderate_clients(self) -> int:
        """As many clients as keep the processors busy without queueing for them."""
        return min(os.cpu_count() or 1, max(self.options.clients))
