"""A sweep as Markdown."""

from collections.abc import Iterator
from statistics import median

from .cells import (
    Cell,
    Comparison,
    Figures,
    Grid,
    Panel,
    Point,
    algorithms_of,
    at_fastest_setting,
    at_lowest_ratio,
    comparisons_with,
    contested,
    gather,
    hardware_of,
    mean_ratio,
    peers_of,
    subjects_of,
    verdict,
    worst_cell,
)
from .links import peer_title, rival_title
from .notation import format_number, format_size, table
from .record import AUTO, Record

NONE = "-"
CALLS_FOR_P99 = 100

LEGEND = (
    "Times are in microseconds, for the slowest rank. The spread is the interquartile range of the"
    " batches. p99 is that of calls timed one by one; with a star, a launch timed fewer than"
    f" {CALLS_FOR_P99}, and it is their slowest. A ratio is the peer's time over ours."
    " Every result was checked."
)


def _timing_columns(figures: Figures) -> list[str]:
    singles = [timing.single_calls for timing in figures.timings if timing.single_calls]
    p99 = NONE
    if singles:
        p99 = format_number(median(each.p99_us for each in singles))
        p99 += "*" if min(each.calls for each in singles) < CALLS_FOR_P99 else ""
    spread = NONE if figures.spread is None else f"{figures.spread:.0%}"
    return [format_number(figures.time_us), spread, p99]


def _model_columns(cell: Cell, algorithm: str) -> list[object]:
    if cell.model is None:
        return [NONE] * 4
    name = cell.model.selected if algorithm == AUTO else algorithm
    candidate = next((row for row in cell.model.candidates if row.algorithm == name), None)
    traffic = [candidate.rounds, format_size(candidate.total_bytes)] if candidate else [NONE] * 2
    return [*traffic, cell.model.selected, cell.model.predicted]


def _own_table(grid: Grid, algorithm: str) -> str:
    header = ["N", "size", "time", "spread", "p99", "busbw (GB/s)", "rounds", "on the wire"]
    rows = [
        [
            point.ranks,
            format_size(point.size),
            *_timing_columns(cell.figures(algorithm)),
            format_number(cell.figures(algorithm).busbw_gb_s),
            *_model_columns(cell, algorithm),
        ]
        for point, cell in grid.items()
    ]
    return table([*header, "selected", "predicted"], rows)


def selection_verdict(grids: list[Grid]) -> str | None:
    cells = [cell for grid in grids for cell in contested(grid).values()]
    found = [cell.slowdown(cell.model.selected) for cell in cells if cell.model]
    slowdowns = [each for each in found if each is not None]
    if not slowdowns:
        return None
    near, far = (sum(each <= limit for each in slowdowns) / len(slowdowns) for limit in (1.1, 1.25))
    return (
        f"The selected algorithm is within 10% of the fastest in {near:.0%} of {len(slowdowns)}"
        f" cells, and within 25% in {far:.0%}; at worst it takes {max(slowdowns):.2f}x as long."
    )


def _algorithms(grid: Grid) -> Iterator[str]:
    names = [name for name in algorithms_of(grid) if name != AUTO]
    rows = []
    for point, cell in grid.items():
        times = [format_number(cell.figures(name).time_us) for name in names]
        slowdown = cell.slowdown(cell.model.selected) if cell.model else None
        loss = NONE if slowdown is None else f"{slowdown:.2f}"
        rows.append([point.ranks, format_size(point.size), *times, cell.fastest(), loss])
    yield "### Each algorithm"
    yield table(["N", "size", *names, "fastest", "selected over fastest"], rows)
    if line := selection_verdict([grid]):
        yield line


def _comparison_table(title: str, comparisons: dict[Point, list[Comparison]]) -> Iterator[str]:
    fastest = at_fastest_setting(comparisons)
    rows = [
        [
            point.ranks,
            format_size(point.size),
            format_number(comparison.ours.time_us),
            *_timing_columns(comparison.theirs),
            rival_title(comparison.rival),
            f"{comparison.ratio:.2f}",
        ]
        for point, comparison in fastest.items()
    ]
    yield f"### {title}"
    yield table(["N", "size", "ours", "theirs", "spread", "p99", "setting", "ratio"], rows)
    yield f"Against the fastest setting in each cell: {verdict(fastest)}."
    if (hardest := at_lowest_ratio(comparisons)) != fastest:
        yield f"Taking the lowest ratio in each cell instead: {verdict(hardest)}."


def _races(grid: Grid, algorithm: str) -> Iterator[str]:
    against = "Against" if algorithm == AUTO else f"{algorithm} against"
    peers = peers_of(grid)
    for peer in peers:
        own_choice = comparisons_with(grid, algorithm, [peer])
        if own_choice:
            yield from _comparison_table(f"{against} {peer_title(peer)}", own_choice)
        if (forced := comparisons_with(grid, algorithm, [peer], forced=True)) != own_choice:
            yield from _comparison_table(
                f"{against} {peer_title(peer)}, its algorithms also forced", forced
            )
    if len(peers) > 1:
        yield from _comparison_table(
            f"{against} the fastest peer", comparisons_with(grid, algorithm, peers)
        )


def _cell_table(fastest: dict[Point, Comparison]) -> str:
    """The ratio and the peer's name, with a row for each N and a column for each size."""
    sizes = sorted({point.size for point in fastest})
    texts = {
        point: f"{comparison.ratio:.2f}x {peer_title(comparison.rival.peer)}"
        for point, comparison in fastest.items()
    }
    rows = [
        [ranks, *(texts.get(Point(ranks, size), NONE) for size in sizes)]
        for ranks in sorted({point.ranks for point in fastest})
    ]
    return table(["N", *map(format_size, sizes)], rows)


def _headlines(panels: dict[Panel, Grid]) -> Iterator[str]:
    rows, details = [], []
    for panel, grid in panels.items():
        for algorithm in subjects_of(grid):
            comparisons = comparisons_with(grid, algorithm, peers_of(grid))
            if not comparisons:
                continue
            title = str(panel) if algorithm == AUTO else f"{panel}, by {algorithm}"
            fastest = at_fastest_setting(comparisons)
            worst = worst_cell(fastest)
            rows.append(
                [
                    title,
                    f"{mean_ratio(fastest):.2f}x",
                    f"{fastest[worst].ratio:.2f}x",
                    f"{worst}, {peer_title(fastest[worst].rival.peer)}",
                    f"{sum(each.ratio < 1 for each in fastest.values())} of {len(fastest)}",
                    f"{mean_ratio(at_lowest_ratio(comparisons)):.2f}x",
                ]
            )
            details += [f"{title}:", _cell_table(fastest)]
    if rows:
        yield "## Against the fastest peer in each cell"
        header = ["calls", "geometric mean", "worst cell", "where", "cells lost"]
        yield table([*header, "mean of the lowest ratios"], rows)
        yield from details


def _conditions(record: Record) -> Iterator[str]:
    launches = record.launches
    versions = {name: text for launch in launches for name, text in launch.versions.items()}
    hosts = [launch.host for launch in launches if launch.host]
    yield f"{hardware_of(record)}; {hosts[0].system}."
    if latencies := [host.core_to_core_ns for host in hosts if host.core_to_core_ns]:
        yield f"Core-to-core latency: {min(latencies):.0f} to {max(latencies):.0f} ns."
    ours = f"collectives {versions.pop('collectives')} (compiler {versions.pop('compiler')})"
    runs = 1 + max(launch.run for launch in launches)
    yield f"{', '.join([ours, *versions.values()])}; runs: {runs}."
    if record.settings.rewrite:
        yield "Inputs are rewritten before each call, outside its time."
    if record.settings.allocated:
        yield "The buffers are from Communicator::allocate(), the peers' too."
    for name, value in record.settings.environment.items():
        yield f"{name}={value}"
    yield from record.notes
    yield from dict.fromkeys(
        f"Left out beside {rival_title(launch.rival)}, in {launch.job.operation} of"
        f" {launch.job.type} over {launch.job.link}: {note}"
        for launch in launches
        if launch.rival
        for note in launch.notes
    )


def summarize(record: Record) -> str:
    parts = [
        f"    {record.command}",
        "\n".join(f"- {line}" for line in _conditions(record)),
        LEGEND,
    ]
    panels = gather(record)
    parts += _headlines(panels)
    for panel, grid in panels.items():
        parts.append(f"## {panel}")
        for algorithm in subjects_of(grid):
            parts += [f"### Ours, by {algorithm}", _own_table(grid, algorithm)]
        if contested(grid):
            parts += _algorithms(contested(grid))
        for algorithm in subjects_of(grid):
            parts += _races(grid, algorithm)
    if len(panels) > 1 and (line := selection_verdict(list(panels.values()))):
        parts += ["## Over all tables", line]
    return "\n\n".join(parts)
