"""The figures of one part: panels of series of points."""

from __future__ import annotations

import csv
import statistics
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


class Shape(Enum):
    STEPS = auto()  # lines over evenly spaced labels
    LOG_STEPS = auto()  # the same on a logarithmic scale
    BARS = auto()  # a group of bars for each label
    TIMELINE = auto()  # lines over numbers
    RATIOS = auto()  # a bar from 1 for each label, and a column for each series


@dataclass(frozen=True)
class Panel:
    title: str
    x_name: str
    unit: str
    shape: Shape = Shape.STEPS
    plotted: bool = True


def short(value: float) -> str:
    """Three significant digits, as in 0.25, 12.5k or 10M."""
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= scale * 0.9995:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}"


class Report:
    def __init__(self, title: str) -> None:
        self.title = title
        # Rows, with their heading, for a part whose CSV has columns of its own.
        self.table: list[list[str]] = []
        self._samples: dict[Panel, dict[str, dict[str, list[float]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )

    def add(self, panel: Panel, series: str, x: object, value: float) -> None:
        self._samples[panel][series][str(x)].append(value)

    def panels(self) -> list[Panel]:
        return list(self._samples)

    def series(self, panel: Panel) -> dict[str, dict[str, float]]:
        """The median of the samples at each point."""
        return {
            name: {x: statistics.median(samples) for x, samples in points.items()}
            for name, points in self._samples[panel].items()
        }

    def show(self, panel: Panel) -> None:
        print(f"   {panel.title} ({panel.unit} by {panel.x_name})")
        for name, points in self.series(panel).items():
            cells = "".join(f"{x:>9}: {short(value):6}" for x, value in points.items())
            print(f"      {name:24}{cells.rstrip()}", flush=True)

    def compare(self, costs: list[Panel], x: str, title: str, column: str = "") -> None:
        """Show btree's and pmbtree's costs at one point, and add their ratios as a panel."""
        summary = Panel(title, "work", "btree's cost / pmbtree's", Shape.RATIOS)
        print(f"   {'':30}{'btree':>9}{'pmbtree':>9}{'':15}btree / pmbtree")
        for panel in costs:
            btree, pmbtree = (self.series(panel)[method][x] for method in ("btree", "pmbtree"))
            # A file system in memory writes nothing, and a tiny run may take no clock tick.
            known = btree > 0 and pmbtree > 0
            if known:
                self.add(summary, column, panel.title, btree / pmbtree)
            print(
                f"   {panel.title:30}{short(btree):>9}{short(pmbtree):>9}  {panel.unit:13}"
                + (f"{btree / pmbtree:.2f}" if known else "-"),
                flush=True,
            )

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            if self.table:
                writer.writerows(self.table)
                return
            writer.writerow(["measure", "series", "x_name", "x", "value", "unit"])
            for panel in self.panels():
                for name, points in self.series(panel).items():
                    for x, value in points.items():
                        writer.writerow(
                            [panel.title, name, panel.x_name, x, f"{value:.6g}", panel.unit]
                        )
