"""Latency and bus bandwidth against the size of the message."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ..cells import (
    Figures,
    Grid,
    Panel,
    Point,
    algorithms_of,
    at_fastest_setting,
    comparisons_with,
    peers_of,
    subjects_of,
)
from ..links import peer_title
from ..notation import format_size
from ..record import AUTO
from .style import BLUE, INK, add_legend, colours_of, new_figure, set_ticks

Series = tuple[str, dict[Point, Figures], dict[str, Any]]

PEER_LOOKS = [
    ("#c53030", "s"),
    ("#6b46c1", "^"),
    ("#718096", "D"),
    ("#2f855a", "v"),
    ("#b7791f", "P"),
    ("#b83280", "X"),
    ("#2c7a7b", "<"),
]
MOST_TICKS = 6


def _series_of(grid: Grid) -> Iterator[Series]:
    algorithms = algorithms_of(grid)
    colours = colours_of(set(algorithms) - {AUTO})
    for name in algorithms:
        points = {point: cell.figures(name) for point, cell in grid.items() if name in cell.results}
        # The machine's speed drifts, so ours are from the same launches as the first peer's line.
        comparisons = at_fastest_setting(comparisons_with(grid, name, peers_of(grid)[:1]))
        points |= {point: comparison.ours for point, comparison in comparisons.items()}
        if name == AUTO:
            colour = INK if colours else BLUE
            yield "collectives", points, {"color": colour, "lw": 2.2, "marker": "o", "zorder": 3}
        else:
            yield name, points, {"color": colours[name], "lw": 1.3, "marker": "."}
    for peer, (colour, marker) in zip(peers_of(grid), cycle(PEER_LOOKS)):
        comparisons = at_fastest_setting(comparisons_with(grid, subjects_of(grid)[0], [peer]))
        points = {point: comparison.theirs for point, comparison in comparisons.items()}
        yield peer_title(peer), points, {"color": colour, "ls": "--", "marker": marker}


def _tick_sizes(sizes: list[int]) -> list[int]:
    """Of the sizes, those that are far enough apart to be labelled."""
    least_ratio = (max(sizes[-1], 1) / max(sizes[0], 1)) ** (1 / MOST_TICKS)
    ticks = [sizes[-1]]
    for size in reversed(sizes[:-1]):
        if size * least_ratio <= ticks[-1]:
            ticks.append(size)
    return ticks


def draw(panel: Panel, grid: Grid, conditions: str) -> Figure:
    groups = sorted({point.ranks for point in grid})
    sizes = sorted({point.size for point in grid})
    title = f"Latency and bus bandwidth: {panel}"
    figure = new_figure(max(3.9 * len(groups), 9), 6.2, title, conditions)
    rows = figure.subplots(2, len(groups), sharex=True, squeeze=False)
    legend = {}
    for ranks, latency, bandwidth in zip(groups, *rows, strict=True):
        for label, points, look in _series_of(grid):
            line = {point.size: each for point, each in points.items() if point.ranks == ranks}
            if line:
                times_us = [each.time_us for each in line.values()]
                (legend[label],) = latency.plot(list(line), times_us, ms=4, **look)
                bandwidth.plot(
                    list(line), [each.busbw_gb_s for each in line.values()], ms=4, **look
                )

        latency.set_title(f"N = {ranks}")
        latency.set_yscale("log")
        # The usual labels of a logarithmic axis are formulas.
        plain = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 100 else f"{value:g}")
        latency.yaxis.set_major_formatter(plain)
        low, high = latency.get_ylim()
        latency.yaxis.set_minor_formatter(plain if math.log10(high / low) < 1 else NullFormatter())
        bandwidth.set_xscale("log" if sizes[0] > 0 else "symlog")
        set_ticks(bandwidth.xaxis, _tick_sizes(sizes), format_size)
        bandwidth.tick_params(axis="x", labelsize=8.5)
        bandwidth.set_ylim(bottom=0)
        latency.grid()
        bandwidth.grid()
    rows[0][0].set_ylabel("time of a call (µs)")
    rows[1][0].set_ylabel("bus bandwidth (GB/s)")
    add_legend(figure, legend)
    return figure
