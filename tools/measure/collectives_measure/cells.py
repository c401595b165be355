"""A sweep's launches, gathered by what they measured."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import geometric_mean, median, quantiles

from .notation import format_size
from .record import AUTO, Model, Record, Result, Rival, Timing


@dataclass(frozen=True)
class Panel:
    """One table or picture, over N and size."""

    operation: str
    link: str
    type: str
    in_place: bool

    def __str__(self) -> str:
        placement = "in place" if self.in_place else "out of place"
        return f"{self.operation} over {self.link}, {self.type}, {placement}"


@dataclass(frozen=True, order=True)
class Point:
    ranks: int
    size: int

    def __str__(self) -> str:
        return f"N = {self.ranks}, {format_size(self.size)}"


@dataclass(frozen=True)
class Figures:
    """One contestant in one cell, over several launches."""

    timings: list[Timing]

    @property
    def time_us(self) -> float:
        return median(timing.time_us for timing in self.timings)

    @property
    def busbw_gb_s(self) -> float:
        return median(timing.busbw_gb_s for timing in self.timings)

    @property
    def batches_us(self) -> list[float]:
        return [time for timing in self.timings for time in timing.batch_us]

    @property
    def spread(self) -> float | None:
        """The interquartile range of all batches, over the time."""
        if len(self.batches_us) < 2:
            return None
        low, _, high = quantiles(self.batches_us, method="inclusive")
        return (high - low) / self.time_us


@dataclass(frozen=True)
class Comparison:
    """The launches in which one algorithm took turns with one rival."""

    rival: Rival
    ours: Figures
    theirs: Figures

    @property
    def ratio(self) -> float:
        """Above 1 where we are faster. Only times from the same launch are divided."""
        pairs = zip(self.ours.timings, self.theirs.timings, strict=True)
        return median(theirs.time_us / ours.time_us for ours, theirs in pairs)


Results = list[tuple[Rival | None, Result]]


def own_figures(results: Results) -> Figures:
    """From the launches beside the first peer alone, since each peer's launcher places our ranks
    in its own way, and its waits leave them in another state."""
    peers = [rival and rival.peer for rival, _ in results]
    pairs = zip(peers, results, strict=True)
    return Figures([result.ours for peer, (_, result) in pairs if peer == peers[0]])


@dataclass
class Cell:
    model: Model | None
    results: dict[str, Results] = field(default_factory=dict)

    def figures(self, algorithm: str) -> Figures:
        return own_figures(self.results[algorithm])

    def named_times_us(self) -> dict[str, float]:
        return {name: self.figures(name).time_us for name in self.results if name != AUTO}

    def fastest(self) -> str:
        times_us = self.named_times_us()
        return min(times_us, key=times_us.__getitem__)

    def slowdown(self, algorithm: str) -> float | None:
        """Its time over that of the fastest algorithm."""
        times_us = self.named_times_us()
        return times_us[algorithm] / min(times_us.values()) if algorithm in times_us else None

    def comparisons(self, algorithm: str) -> list[Comparison]:
        comparisons: dict[Rival, Comparison] = {}
        for rival, result in self.results.get(algorithm, []):
            if rival and result.peer:
                comparison = comparisons.setdefault(
                    rival, Comparison(rival, Figures([]), Figures([]))
                )
                comparison.ours.timings.append(result.ours)
                comparison.theirs.timings.append(result.peer)
        return list(comparisons.values())


Grid = dict[Point, Cell]


def gather(record: Record) -> dict[Panel, Grid]:
    models = {(model.job, model.requested_bytes): model for model in record.models}
    panels: dict[Panel, Grid] = defaultdict(dict)
    for launch in record.launches:
        job = launch.job
        for result in launch.results:
            grid = panels[Panel(job.operation, job.link, job.type, result.in_place)]
            size = result.requested_bytes
            cell = grid.setdefault(Point(job.ranks, size), Cell(models.get((job, size))))
            cell.results.setdefault(result.algorithm, []).append((launch.rival, result))
    return {panel: dict(sorted(grid.items())) for panel, grid in panels.items()}


def algorithms_of(grid: Grid) -> list[str]:
    return list(dict.fromkeys(name for cell in grid.values() for name in cell.results))


def subjects_of(grid: Grid) -> list[str]:
    """The algorithms that stand for the library against its peers."""
    return [AUTO] if AUTO in algorithms_of(grid) else algorithms_of(grid)


def contested(grid: Grid) -> Grid:
    """The cells in which named algorithms raced each other."""
    return {point: cell for point, cell in grid.items() if len(cell.results.keys() - {AUTO}) > 1}


def peers_of(grid: Grid) -> list[str]:
    results = (pair for cell in grid.values() for each in cell.results.values() for pair in each)
    return list(dict.fromkeys(rival.peer for rival, result in results if rival and result.peer))


def comparisons_with(
    grid: Grid, algorithm: str, peers: Iterable[str], forced: bool = False
) -> dict[Point, list[Comparison]]:
    wanted = set(peers)
    found = {
        point: [
            comparison
            for comparison in cell.comparisons(algorithm)
            if comparison.rival.peer in wanted and (forced or not comparison.rival.forced)
        ]
        for point, cell in grid.items()
    }
    return {point: comparisons for point, comparisons in found.items() if comparisons}


def at_fastest_setting(comparisons: dict[Point, list[Comparison]]) -> dict[Point, Comparison]:
    return {
        point: min(each, key=lambda comparison: comparison.theirs.time_us)
        for point, each in comparisons.items()
    }


def at_lowest_ratio(comparisons: dict[Point, list[Comparison]]) -> dict[Point, Comparison]:
    """Settings run in different launches. If the machine's speed changed between those, the
    setting that looks fastest may not be the hardest to beat."""
    return {
        point: min(each, key=lambda comparison: comparison.ratio)
        for point, each in comparisons.items()
    }


def mean_ratio(comparisons: dict[Point, Comparison]) -> float:
    return geometric_mean(comparison.ratio for comparison in comparisons.values())


def worst_cell(comparisons: dict[Point, Comparison]) -> Point:
    return min(comparisons, key=lambda point: comparisons[point].ratio)


def verdict(comparisons: dict[Point, Comparison]) -> str:
    mean, worst = mean_ratio(comparisons), worst_cell(comparisons)
    return f"geometric mean {mean:.2f}x, worst cell {comparisons[worst].ratio:.2f}x ({worst})"


def hardware_of(record: Record) -> str:
    hosts = [launch.host for launch in record.launches if launch.host]
    if not hosts:
        return "unknown hardware"
    gpus = dict.fromkeys(name for launch in record.launches for name in launch.gpus)
    return ", ".join([hosts[0].processor, f"{max(host.cpus for host in hosts)} CPUs", *gpus])
