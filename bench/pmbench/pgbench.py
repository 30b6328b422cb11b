"""Runs of pgbench, and the scripts that several parts share."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field

from .keys import BIGINT
from .server import BenchError, Server

# Scripts, each with its weight.  All may use :rows, the number of keys loaded.
Mix = dict[str, int]

NEW_ROW = "\\set n random(:rows + 1, 1000000000000)\n"
OLD_ROW = "\\set n random(1, :rows)\n"
BATCH = 100

INSERT = NEW_ROW + f"INSERT INTO t VALUES ({BIGINT.of(':n')})"
SEARCH = OLD_ROW + f"SELECT k FROM t WHERE k = {BIGINT.of(':n')}"
INSERT_BATCH = NEW_ROW + f"INSERT INTO t {BIGINT.series(':n::bigint', f':n::bigint + {BATCH - 1}')}"
SEARCH_BATCH = (
    f"\\set n random(1, :rows - {BATCH})\n"
    f"SELECT count((SELECT k FROM t WHERE k = probe.k LIMIT 1)) "
    f"FROM ({BIGINT.series(':n::bigint', f':n::bigint + {BATCH - 1}')}) probe"
)

# Four fifths of the inserts go to the lowest fifth of the key space.
HOT_RANGE = (
    "\\set hot random(1, 5) <= 4\n"
    "\\set low CASE WHEN :hot THEN -9.2e18 ELSE -5.52e18 END\n"
    "\\set high CASE WHEN :hot THEN -5.52e18 ELSE 9.2e18 END\n"
)
HOT_KEY = "(:low::float8 + random() * (:high::float8 - :low::float8))::bigint"
INSERT_HOT = HOT_RANGE + f"INSERT INTO t VALUES ({HOT_KEY})"
INSERT_HOT_BATCH = HOT_RANGE + f"INSERT INTO t SELECT {HOT_KEY} FROM generate_series(1, {BATCH})"


@dataclass(frozen=True)
class Load:
    mix: Mix
    rows: int
    clients: int
    seconds: int
    settings: dict[str, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    transactions: int = 0  # for each client, in place of seconds
    protocol: str = "prepared"


@dataclass(frozen=True)
class Outcome:
    transactions: int
    seconds: float
    script_latencies: list[float]  # the mean of each in ms, if there are several


def pgbench(
    server: Server,
    arguments: list[str],
    settings: dict[str, str],
    meanwhile: Callable[[], None] | None = None,
) -> str:
    """Run pgbench, calling meanwhile, which should take a while, until it ends."""
    options = " ".join(f"-c {name}={value}" for name, value in settings.items())
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [server.programs / "pgbench", *arguments],
            env={**os.environ, "PGOPTIONS": options},
            stdout=output,
            stderr=output,
        )
        try:
            while meanwhile and process.poll() is None:
                meanwhile()
            process.wait()
        finally:
            process.kill()
        output.seek(0)
        text = output.read()
    if process.returncode != 0:
        raise BenchError(f"pgbench failed:\n{text[-2000:]}")
    return text


def run_load(
    server: Server, schema: str, load: Load, meanwhile: Callable[[], None] | None = None
) -> Outcome:
    arguments = [
        "--no-vacuum",
        f"--protocol={load.protocol}",
        f"--define=rows={load.rows}",
        f"--client={load.clients}",
        f"--jobs={min(load.clients, os.cpu_count() or 1)}",
        f"--transactions={load.transactions}" if load.transactions else f"--time={load.seconds}",
        *load.arguments,
    ]
    for number, (script, weight) in enumerate(load.mix.items()):
        path = server.home / f"script{number}.sql"
        path.write_text(script + "\n")
        arguments.append(f"--file={path}@{weight}")

    text = pgbench(server, arguments, {"search_path": schema, **load.settings}, meanwhile)
    processed = re.search(r"actually processed: (\d+)", text)
    rate = re.search(r"^tps = ([\d.]+)", text, re.MULTILINE)
    if not processed or not rate:
        raise BenchError(f"pgbench completed no transaction:\n{text}")
    latencies = re.findall(r"^ - latency average = ([\d.]+)", text, re.MULTILINE)
    return Outcome(
        int(processed[1]), int(processed[1]) / float(rate[1]), [float(ms) for ms in latencies]
    )
