"""Times MPI programs with and without `collectives exec --mpi`, in turns.

    time_layer.py imb PREFIX      Intel's benchmark under the Intel MPI that is installed there
    time_layer.py overhead        what the layer adds to a call, under Open MPI
    time_layer.py operations      each operation beside Open MPI's, with every call taken
    time_layer.py applications    whole runs of Quantum ESPRESSO and GPAW, under Open MPI

The built programs must be in PATH. Each job runs in a network namespace that has only loopback.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tools/measure"))
from collectives_measure.launchers import under_intel_mpi
from collectives_measure.links import LINKS

HERE = Path(__file__).parent.resolve()
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]
OPEN_MPI = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl vader,self"
LAYER = ["collectives", "exec", "--mpi", "--"]
GRID = "8,1024,65536,1048576,16777216,67108864"

# Each with the pattern of the energy that it prints.
APPLICATIONS = {
    "Quantum ESPRESSO": (["pw.x", "-in", f"{HERE}/silicon.in"], r"! +total energy += +(\S+)"),
    "GPAW": (["gpaw", "python", f"{HERE}/water.py"], r"Extrapolated: +(\S+)"),
}


def run(command: Sequence[str], **variables: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*ISOLATED, *command],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1"} | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}\n{' '.join(command)} ended with {done.returncode}.")
    return done.stdout


def open_mpi(ranks: int) -> list[str]:
    return [*OPEN_MPI.split(), "-n", str(ranks)]


def imb_times(flags: argparse.Namespace, ranks: int, layer: list[str]) -> dict[int, float]:
    """The slowest rank's microseconds, by the bytes."""
    prefix = flags.prefix.resolve()
    with tempfile.NamedTemporaryFile("w") as sizes:
        print(*flags.sizes, sep="\n", file=sizes, flush=True)
        launcher = under_intel_mpi(prefix, LINKS["shm"], ranks)
        program = [f"{prefix}/bin/IMB-MPI1", flags.operation, "-npmin", str(ranks)]
        # Without -msglog, IMB cuts longer messages to 4 MiB.
        program += ["-msglog", str((max(flags.sizes) - 1).bit_length())]
        program += ["-msglen", sizes.name, "-iter", "10000,256"]
        output = run([*launcher.words, *layer, *program], **launcher.variables)
    rows = re.findall(r"(?m)^ +(\d+) +\d+ +[\d.]+ +([\d.]+) +[\d.]+$", output)
    return {int(size): float(slowest) for size, slowest in rows}


def imb(flags: argparse.Namespace) -> None:
    print("ranks      bytes  without, us     with, us  ratio")
    ratios = []
    for ranks in flags.ranks:
        runs = [
            (imb_times(flags, ranks, []), imb_times(flags, ranks, LAYER)) for _ in range(flags.runs)
        ]
        for size in flags.sizes:
            without, with_ = (statistics.median(run[side][size] for run in runs) for side in (0, 1))
            ratios.append(without / with_)
            print(f"{ranks:5} {size:10} {without:12.2f} {with_:12.2f} {ratios[-1]:6.2f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


def calls(
    experiment: str, ranks: int, runs: int, **variables: str
) -> dict[tuple[str, int], tuple[float, float]]:
    """By name and bytes: the microseconds without the layer, and the time with it over that."""
    cells = defaultdict(list)
    for _ in range(runs):
        output = run([*open_mpi(ranks), *LAYER, "mpi-layer-calls", experiment], **variables)
        for line in output.splitlines():
            name, size, without, with_ = line.split(",")
            cells[name, int(size)].append((float(without), float(with_) / float(without)))
    return {
        cell: (statistics.median(t for t, _ in times), statistics.median(r for _, r in times))
        for cell, times in sorted(cells.items())
    }


def overhead(flags: argparse.Namespace) -> None:
    print("ranks  call          bytes  without, us   added")
    for ranks in flags.ranks:
        for (name, size), (without, ratio) in calls("overhead", ranks, flags.runs).items():
            print(f"{ranks:5}  {name:9} {size:9} {without:12.3f} {ratio - 1:7.1%}")


def operations(flags: argparse.Namespace) -> None:
    for ranks in flags.ranks:
        rows = defaultdict(list)
        cells = calls("operations", ranks, flags.runs, COLLECTIVES_MPI_TAKE="always")
        for (name, size), (_, ratio) in cells.items():
            rows[name].append(f"{size} B {1 / ratio:.2f}x")
        for name, row in rows.items():
            print(f"{ranks} ranks, {name:20}", *row, sep="  ")


def applications(flags: argparse.Namespace) -> None:
    for name, (command, energy) in APPLICATIONS.items():
        for ranks in flags.ranks:
            seconds, energies = defaultdict(list), {}
            for side, layer in [("without", []), ("with", LAYER)] * flags.runs:
                start = time.perf_counter()
                output = run([*open_mpi(ranks), *layer, *command])
                seconds[side].append(time.perf_counter() - start)
                (energies[side],) = re.findall(energy, output)
            for side, times in seconds.items():
                print(
                    f"{name} on {ranks} ranks, {side}: {statistics.median(times):.2f} s "
                    f"({min(times):.2f} to {max(times):.2f}), energy {energies[side]}"
                )


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    experiments = [(imb, "2,4,8"), (overhead, "2,4"), (operations, "2,4"), (applications, "2")]
    for experiment, ranks in experiments:
        command = commands.add_parser(experiment.__name__)
        command.set_defaults(experiment=experiment)
        command.add_argument("--ranks", type=numbers, default=ranks)
        command.add_argument("--runs", type=int, default=3)
        if experiment is imb:
            command.add_argument("prefix", type=Path)
            command.add_argument("--operation", default="allreduce", help="as IMB names it")
            command.add_argument("--sizes", type=numbers, default=GRID)
    flags = parser.parse_args()
    flags.experiment(flags)


if __name__ == "__main__":
    main()
