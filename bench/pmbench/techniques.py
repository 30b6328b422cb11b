"""Each technique on and off, in a build that has the setting pmbtree.without."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from . import experiments
from .experiments import Figures
from .harness import Bench, turns
from .report import Panel, Report, Shape, short

STATES = ("on", "off")


@dataclass(frozen=True)
class Experiment:
    # Called in a server that has just started, and told whether the technique is on.
    sample: Callable[[Bench, bool], Figures]
    prepare: Callable[[Bench], None] | None = None
    needs_pmem: bool = False


TECHNIQUES = {
    "optimistic_descent": Experiment(experiments.lookups_beside_writer),
    "lagging_upper": Experiment(experiments.insert_tail, experiments.load_large_table),
    "prefix_heads": Experiment(experiments.lookups, experiments.load_long_keys),
    "cached_order": Experiment(experiments.repeated_ranges, experiments.load_collated_keys),
    "small_folios": Experiment(experiments.device_writes),
    "deferred_persist": Experiment(experiments.pool_writes, needs_pmem=True),
    "hot_ranges": Experiment(experiments.hot_reads, experiments.load_hot_probes, needs_pmem=True),
    "hot_division": Experiment(experiments.hot_inserts),
    "read_cache": Experiment(experiments.recent_reads, needs_pmem=True),
    "carry_forward": Experiment(experiments.sparse_versions),
    "squeeze": Experiment(experiments.bulk_insert, experiments.load_source),
    "shared_records": Experiment(experiments.bulk_insert, experiments.load_source),
}


def restart_without(bench: Bench, technique: str) -> None:
    """A reload would not do: some switches act when a tree is loaded or a file is mapped."""
    bench.settings["pmbtree.without"] = technique
    bench.restart_afresh()
    bench.use("pmbtree")


def measure(bench: Bench, report: Report, technique: str) -> None:
    experiment = TECHNIQUES[technique]
    bench.server.environment = {"PMEM_IS_PMEM_FORCE": "1"} if experiment.needs_pmem else {}
    if experiment.prepare:
        restart_without(bench, "nothing")
        experiment.prepare(bench)

    panels: dict[Panel, None] = {}
    for _, state in turns(STATES, bench.options.rounds):
        restart_without(bench, "nothing" if state == "on" else technique)
        for work, unit, value in experiment.sample(bench, state == "on"):
            panel = Panel(work, "technique", unit, plotted=False)
            panels[panel] = None
            report.add(panel, state, technique, value)

    gains = Panel("Gain from each technique", "measure", "cost when off / when on", Shape.RATIOS)
    for panel in panels:
        on, off = (report.series(panel)[state][technique] for state in STATES)
        name = f"{panel.title} ({panel.unit})"
        report.table.append([technique, name, f"{on:.6g}", f"{off:.6g}"])
        print(f"      {name:72}{short(on):>9}{short(off):>9}", flush=True)
        if on > 0 and off > 0 and panel.unit != experiments.CONTEXT:
            gain = on / off if panel.unit.endswith("/s") else off / on
            report.add(gains, "", f"{technique}: {panel.title}", gain)


def on_and_off(bench: Bench, report: Report) -> None:
    """Each technique of the papers, on and off."""
    switches = bench.sql(
        "SELECT unnest(enumvals) FROM pg_settings WHERE name = 'pmbtree.without'"
    ).split()

    report.table.append(["technique", "measure", *STATES])
    for technique in bench.options.techniques:
        if technique not in switches:
            print(f"   {technique}: skipped, because this build has no such switch", flush=True)
            continue
        print(f"   {technique:75}{'on':>9}{'off':>9}", flush=True)
        measure(bench, report, technique)
        bench.reset()
