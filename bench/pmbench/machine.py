"""The description of the machine and the server that goes with every result."""

from __future__ import annotations

import csv
import os
import platform
import re
import subprocess
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path

from .harness import Bench, memory_bytes
from .options import MIN_ROWS

CAPTION_FIELDS = ("processor", "memory", "kernel", "index storage", "server", "date")


def output_of(*command: str | Path) -> str:
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{os.cpu_count()} x {model[1] if model else platform.machine()}"


def index_storage(bench: Bench) -> str:
    path = bench.server.tablespace or bench.server.data
    file_system = output_of("findmnt", "--noheadings", "--output=FSTYPE", "--target", path)
    bench.use("pmbtree")
    bench.grow_table("pmbtree", MIN_ROWS)
    medium = "persistent memory" if bench.stat("is_pmem::int") else "no persistent memory"
    if os.environ.get("PMEM_IS_PMEM_FORCE"):
        medium += " (forced)"
    return f"{file_system.split()[-1]}, {medium}"


def describe(bench: Bench) -> dict[str, str]:
    options = asdict(bench.options)
    del options["programs"], options["output"]
    return {
        "processor": processor(),
        "memory": f"{memory_bytes() / 2**30:.0f} GiB",
        "kernel": f"{platform.system()} {platform.release()}",
        "index storage": index_storage(bench),
        "server": f"PostgreSQL {bench.sql('SHOW server_version').split()[0]}",
        "commit": output_of("git", "-C", Path(__file__).parent, "describe", "--always", "--dirty"),
        "date": f"{datetime.now(timezone.utc):%Y-%m-%d}",
        **bench.settings,
        **{
            name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
            for name, value in options.items()
            if value is not None
        },
    }


def caption(description: dict[str, str]) -> str:
    return "; ".join(description[name] for name in CAPTION_FIELDS)


def write_csv(description: dict[str, str], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([("name", "value"), *description.items()])
