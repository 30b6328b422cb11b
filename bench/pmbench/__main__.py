"""Measure pmbtree beside btree, in one server and one run, and write CSV and SVG."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable

from . import (
    applications,
    cold,
    headline,
    large,
    latency,
    machine,
    memory,
    paper,
    restart,
    scale,
    shapes,
    techniques,
    throughput,
)
from .harness import Bench
from .options import Options, parse_options
from .plot import draw
from .report import Report
from .server import BenchError, Server

PARTS: dict[str, Callable[[Bench, Report], None]] = {
    "headline": headline.ratios,
    "shapes": shapes.ratios,
    "workloads": throughput.paper_workloads,
    "skew": throughput.skew,
    "contention": throughput.contention,
    "ycsb": throughput.ycsb,
    "pgbench": applications.stock,
    "indexes": applications.four_indexes,
    "latency": latency.across_checkpoints,
    "scale": scale.growth,
    "restart": restart.first_query,
    "memory": memory.speed_by_memory,
    "pressure": scale.memory_pressure,
    "cold": cold.cold_reads,
    "splits": paper.splits,
    "parameters": paper.parameters,
    "log": paper.log_size,
    "steady": large.steady_rate,
    "beyond": large.beyond_memory,
    "techniques": techniques.on_and_off,
}


def title_of(part: str) -> str:
    return (PARTS[part].__doc__ or part).splitlines()[0].rstrip(".")


def run_parts(options: Options, bench: Bench) -> None:
    description = machine.describe(bench)
    options.output.mkdir(parents=True, exist_ok=True)
    machine.write_csv(description, options.output / "machine.csv")

    start = time.monotonic()
    for number, part in enumerate(options.parts, 1):
        print(f"== {number}/{len(options.parts)} {part}: {title_of(part)}", flush=True)
        began = time.monotonic()
        report = Report(title_of(part))
        bench.reset()
        PARTS[part](bench, report)
        report.write_csv(options.output / f"{part}.csv")
        picture = draw(report, machine.caption(description))
        (options.output / f"{part}.svg").write_text(picture, encoding="utf-8")
        now = time.monotonic()
        print(f"   took {now - began:.0f} s, {now - start:.0f} s so far", flush=True)
    print(f"== The results are in {options.output}")


def main() -> int:
    options = parse_options({part: title_of(part) for part in PARTS}, list(techniques.TECHNIQUES))
    if options.programs is None:
        print("-DPMB_ABLATION" if "techniques" in options.parts else "")
        return 0

    # A tablespace must be removed however the run ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Server(options.programs, options.tablespace) as server:
            run_parts(options, Bench(server, options))
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
