"""Draws a report as SVG, so that the benchmark needs only Python's own library."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from html import escape
from itertools import pairwise

from .report import Panel, Report, Shape, short

Series = dict[str, dict[str, float]]

# Three panels fit the width of a page of the docs without scaling.
COLUMNS = 3
WIDTH, HEIGHT = 280, 204
LEFT, RIGHT, TOP, BOTTOM = 50, 268, 44, 162
MARGIN, BAR_PITCH = 12, 19
CHARACTER = 6.6  # a generous mean width of the ordinary text
INK, FAINT, GRID = "#222", "#666", "#ddd"
BTREE, PMBTREE = "#d55e00", "#0072b2"
# For the series of one method: the dashes of a line, and the opacity of a bar.
DASHES, OPACITIES = ("", "5 3", "2 2"), (1, 0.45, 0.2)

TITLE, HEADING, NOTE = 'font-size="15"', 'font-weight="bold"', f'fill="{FAINT}"'
MIDDLE, END = 'text-anchor="middle"', 'text-anchor="end"'

# The colour of each series, and its number among those of that colour.
Styles = dict[str, tuple[str, int]]


def text(x: float, y: float, words: str, *attributes: str) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}"'
    return f"<text {' '.join([place, *attributes])}>{escape(words, quote=False)}</text>"


def line(points: list[tuple[float, float]], colour: str, dash: str = "") -> str:
    path = " ".join(f"{round(x, 1):g},{round(y, 1):g}" for x, y in points)
    extras = f' stroke-dasharray="{dash}"' if dash else ""
    extras += ' stroke-width="1.8"' if colour in (BTREE, PMBTREE) else ""
    return f'<path d="M{path}" fill="none" stroke="{colour}"{extras}/>'


def box(x: float, y: float, width: float, height: float, colour: str, variant: int = 0) -> str:
    opacity = f' opacity="{OPACITIES[variant]}"' if variant else ""
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
        f'fill="{colour}"{opacity}/>'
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


def styles_of(series: Series) -> Styles:
    styles: Styles = {}
    for name in series:
        colour = PMBTREE if name.startswith("pmbtree") else BTREE
        styles[name] = colour, sum(colour == other for other, _ in styles.values()) % len(DASHES)
    return styles


def draw_axes(panel: Panel, series: Series) -> list[str]:
    labels = list(dict.fromkeys(x for points in series.values() for x in points))
    values = [value for points in series.values() for value in points.values()]
    x_ticks, place = x_axis(labels, panel.shape is Shape.TIMELINE)
    y_ticks, height = y_axis(values, panel.shape is Shape.LOG_STEPS)

    shapes = [
        text(MARGIN, 16, panel.title, HEADING),
        text(MARGIN, 31, panel.unit, NOTE),
        text((LEFT + RIGHT) / 2, BOTTOM + 30, panel.x_name, MIDDLE, NOTE),
    ]
    for tick in y_ticks:
        shapes.append(line([(LEFT, height(tick)), (RIGHT, height(tick))], GRID))
        shapes.append(text(LEFT - 5, height(tick) + 4, short(tick), END))
    crowding = max((len(a + b) / 2 for a, b in pairwise(x_ticks)), default=1)
    room = (RIGHT - LEFT) / len(x_ticks) / (crowding + 1) / CHARACTER
    smaller = [f'font-size="{max(8, 11 * room):.0f}"'] if room < 1 else []
    shapes += [text(place(x), BOTTOM + 15, x, MIDDLE, *smaller) for x in x_ticks]

    for number, (name, (colour, variant)) in enumerate(styles_of(series).items()):
        path = [(place(x), height(value)) for x, value in series[name].items()]
        if panel.shape is Shape.BARS:
            width = 0.6 * (RIGHT - LEFT) / len(labels) / len(series)
            shift = width * (number - len(series) / 2)
            shapes += [box(x + shift, y, width - 1, BOTTOM - y, colour, variant) for x, y in path]
            continue
        shapes.append(line(path, colour, DASHES[variant]))
        if panel.shape is not Shape.TIMELINE:
            paint = f'fill="white" stroke="{colour}"' if variant else f'fill="{colour}"'
            shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" {paint}/>' for x, y in path]
    return shapes


def draw_legend(report: Report, panels: list[Panel], y: int) -> tuple[list[str], float]:
    """One for the whole figure.  Also returns where it ends."""
    styles: Styles = {}
    for panel in panels:
        styles |= styles_of(report.series(panel))
    # A bare method is drawn like its first variant, and needs no entry beside that.
    names = {style: name for name, style in sorted(styles.items())}
    barred = {name for p in panels if p.shape is Shape.BARS for name in report.series(p)}
    lined = {name for p in panels if p.shape is not Shape.BARS for name in report.series(p)}

    shapes, x = [], float(MARGIN)
    for (colour, variant), name in sorted(names.items(), key=lambda e: (e[0][0] != BTREE, e[0])):
        if name in lined:
            shapes.append(line([(x, y - 4), (x + 21, y - 4)], colour, DASHES[variant]))
            x += 25
        if name in barred:
            shapes.append(box(x, y - 9, 10, 10, colour, variant))
            x += 14
        shapes.append(text(x, y, name))
        x += CHARACTER * len(name) + 12
    return shapes, x


def ratio_columns(series: Series) -> tuple[float, float]:
    """The width of the labels, and that of each series' column."""
    labels = MARGIN + CHARACTER * max(len(x) for ratios in series.values() for x in ratios)
    return labels, max(130, 380 / len(series))


def draw_ratios(panel: Panel, series: Series) -> tuple[list[str], int]:
    """On a logarithmic scale, so that a half is as long as a double.  Also returns the height."""
    labels = list(dict.fromkeys(x for ratios in series.values() for x in ratios))
    left, column = ratio_columns(series)
    logs = [math.log2(ratio) for ratios in series.values() for ratio in ratios.values()]
    low, high = min(-0.2, *logs), max(1, *logs)
    scale = (column - 48) / (high - low)
    top = 56 if any(series) else 40
    bottom = top + BAR_PITCH * len(labels)

    shapes = [
        text(MARGIN, 16, panel.title, HEADING),
        text(MARGIN, 31, f"{panel.unit}: more than 1 is a win (logarithmic scale)", NOTE),
    ]
    shapes += [text(left, top + BAR_PITCH * i + 13, x, END) for i, x in enumerate(labels)]
    for number, (name, ratios) in enumerate(series.items()):
        one = left + 8 + column * number - low * scale
        if name:
            shapes.append(text(one, top - 5, name, HEADING))
        for label, ratio in ratios.items():
            y, end = top + BAR_PITCH * labels.index(label), one + math.log2(ratio) * scale
            shapes += [
                box(min(one, end), y + 3, abs(end - one), 13, PMBTREE if ratio >= 1 else BTREE),
                text(max(one, end) + 4, y + 13, f"{ratio:.{2 if ratio < 10 else 0}f}"),
            ]
        shapes += [
            line([(one, top), (one, bottom)], INK),
            text(one, bottom + 12, "1", MIDDLE, NOTE),
        ]
    return shapes, bottom + 20


def moved(x: float, y: float, shapes: list[str]) -> list[str]:
    return [f'<g transform="translate({x} {y})">', *shapes, "</g>"]


def draw(report: Report, caption: str) -> str:
    plotted = [panel for panel in report.panels() if panel.plotted]
    ratios = [panel for panel in plotted if panel.shape is Shape.RATIOS]
    grid = [panel for panel in plotted if panel not in ratios]
    columns = 2 if len(grid) in (1, 2, 4) else COLUMNS
    body, bottom, width = [text(MARGIN, 24, report.title, TITLE)], 32, 2 * WIDTH

    if grid:
        legend, end = draw_legend(report, grid, bottom + 14)
        body += legend
        bottom, width = bottom + 22, max(columns * WIDTH, math.ceil(end))
        for number, panel in enumerate(grid):
            row, column = divmod(number, columns)
            shapes = draw_axes(panel, report.series(panel))
            body += moved(WIDTH * column, bottom + HEIGHT * row, shapes)
        bottom += HEIGHT * math.ceil(len(grid) / columns)
    for panel in ratios:
        series = report.series(panel)
        shapes, height = draw_ratios(panel, series)
        body += moved(0, bottom, shapes)
        left, across = ratio_columns(series)
        bottom, width = bottom + height, max(width, math.ceil(left + across * len(series)) + MARGIN)

    for words in textwrap.wrap(caption, width // 6):
        bottom += 13
        body.append(text(MARGIN, bottom, words, NOTE, 'font-size="10"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
            f'viewBox="0 0 {width} {bottom + 10}" font-family="sans-serif" font-size="11" '
            f'fill="{INK}">',
            '<rect width="100%" height="100%" fill="white"/>',
            *body,
            "</svg>\n",
        ]
    )
