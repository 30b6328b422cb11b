"""Draws a report as SVG, so that the benchmark needs only Python's own library."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from html import escape

from .report import Panel, Report, Shape, short

Series = dict[str, dict[str, float]]

COLUMNS = 3
WIDTH, HEIGHT = 400, 290
LEFT, RIGHT, TOP, BOTTOM = 56, 376, 44, 208
BAR_PITCH = 24
INK, GRID = "#222222", "#dddddd"
BTREE, PMBTREE = "#d55e00", "#0072b2"
DASHES = ("none", "6 3", "2 2")


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 11) -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">'
        f"{escape(words)}</text>"
    )


def line(points: list[tuple[float, float]], colour: str, dash: str = "none") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-dasharray="{dash}" '
        f'stroke-width="{1 if colour in (GRID, INK) else 1.8}"/>'
    )


def linear_ticks(highest: float) -> list[float]:
    """Round values from zero to at least the highest."""
    highest = highest or 1
    magnitude = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(magnitude * m for m in (1, 2, 5, 10) if highest / (magnitude * m) <= 5)
    return [step * i for i in range(math.ceil(highest / step) + 1)]


def y_axis(values: list[float], logarithmic: bool) -> tuple[list[float], Callable[[float], float]]:
    """The ticks, and the function from a value to its height."""
    if not logarithmic:
        ticks = linear_ticks(max(values))
        return ticks, lambda value: BOTTOM - (BOTTOM - TOP) * value / ticks[-1]
    low = math.floor(math.log10(min(values)))
    high = math.floor(math.log10(max(values))) + 1
    return (
        [10.0**power for power in range(low, high + 1)],
        lambda value: BOTTOM - (BOTTOM - TOP) * (math.log10(value) - low) / (high - low),
    )


def x_axis(labels: list[str], numeric: bool) -> tuple[list[str], Callable[[str], float]]:
    """The ticks, and the function from a label to its place."""
    if not numeric:
        return labels, lambda x: LEFT + (RIGHT - LEFT) * (labels.index(x) + 0.5) / len(labels)
    ticks = linear_ticks(max(map(float, labels)))
    return [f"{tick:g}" for tick in ticks], lambda x: LEFT + (RIGHT - LEFT) * float(x) / ticks[-1]


def draw_lines(panel: Panel, series: Series) -> list[str]:
    labels = list(dict.fromkeys(x for points in series.values() for x in points))
    values = [value for points in series.values() for value in points.values()]
    x_ticks, place = x_axis(labels, panel.shape is Shape.TIMELINE)
    y_ticks, height = y_axis(values, panel.shape is Shape.LOG_STEPS)

    shapes = [
        text(LEFT, 18, panel.title, size=13),
        text(LEFT, 34, panel.unit),
        text((LEFT + RIGHT) / 2, BOTTOM + 30, panel.x_name, "middle"),
    ]
    for tick in y_ticks:
        shapes.append(line([(LEFT, height(tick)), (RIGHT, height(tick))], GRID))
        shapes.append(text(LEFT - 6, height(tick) + 4, short(tick), "end"))
    shapes += [text(place(x), BOTTOM + 15, x, "middle") for x in x_ticks]

    colours: list[str] = []
    for number, (name, points) in enumerate(series.items()):
        colour = PMBTREE if name.startswith("pmbtree") else BTREE
        dash = DASHES[colours.count(colour) % len(DASHES)]
        colours.append(colour)
        path = [(place(x), height(value)) for x, value in points.items()]
        shapes.append(line(path, colour, dash))
        if panel.shape is not Shape.TIMELINE:
            shapes += [
                f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>' for x, y in path
            ]
        left, top = LEFT + 165 * (number % 2), BOTTOM + 46 + 15 * (number // 2)
        shapes += [
            line([(left, top), (left + 22, top)], colour, dash),
            text(left + 27, top + 4, name),
        ]
    return shapes


def draw_ratios(panel: Panel, ratios: dict[str, float]) -> list[str]:
    left, top = 240, 44
    scale = 480 / max(1.0, *ratios.values())
    shapes = [text(left, 18, panel.title, size=13), text(left, 34, panel.unit)]
    for number, (label, ratio) in enumerate(ratios.items()):
        y = top + BAR_PITCH * number
        shapes += [
            text(left - 8, y + 15, label, "end", 12),
            f'<rect x="{left}" y="{y + 3}" width="{ratio * scale:.1f}" height="16" '
            f'fill="{PMBTREE if ratio >= 1 else BTREE}"/>',
            text(left + max(ratio, 1) * scale + 6, y + 15, f"{ratio:.2f}", size=12),
        ]
    bottom = top + BAR_PITCH * len(ratios)
    return [*shapes, line([(left + scale, top), (left + scale, bottom)], INK, DASHES[2])]


def draw(report: Report, caption: str) -> str:
    panels = [panel for panel in report.panels() if panel.plotted]
    width = WIDTH * max(2, min(COLUMNS, sum(p.shape is not Shape.RATIOS for p in panels)))
    body = [text(16, 26, report.title, size=17)]
    x, y, bottom = 0, 40, 40
    for panel in panels:
        series = report.series(panel)
        if panel.shape is Shape.RATIOS:
            (ratios,) = series.values()
            shapes, across, down = draw_ratios(panel, ratios), width, 56 + BAR_PITCH * len(ratios)
        else:
            shapes, across, down = draw_lines(panel, series), WIDTH, HEIGHT
        if x + across > width:
            x, y = 0, bottom
        body += [f'<g transform="translate({x} {y})">', *shapes, "</g>"]
        x, bottom = x + across, max(bottom, y + down)

    for words in textwrap.wrap(caption, width // 6):
        bottom += 14
        body.append(text(16, bottom, words, size=10))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 14}" '
            f'viewBox="0 0 {width} {bottom + 14}" font-family="sans-serif" fill="{INK}">',
            '<rect width="100%" height="100%" fill="white"/>',
            *body,
            "</svg>\n",
        ]
    )
