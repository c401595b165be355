"""Starts MPI jobs on loopback, with or without the layer, and reads the layer's log."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

LAUNCHERS = {
    "openmpi": (
        "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none"
        " --mca oob_tcp_if_include lo --mca pml ob1 --mca btl vader,self --mca osc ^ucx"
        " --mca mpi_yield_when_idle 1"
    ),
    "mpich": "mpiexec.hydra -launcher fork -hosts localhost -iface lo",
}
LOOPBACK = {"COLLECTIVES_INTERFACE": "lo", "UCX_TLS": "sm,self", "UCX_NET_DEVICES": "lo"}
LAYER = ("collectives", "exec", "--mpi", "--")
LOG_LINE = re.compile(r"(?m)^collectives\[0\]:   MPI_(\w+): (\d+) (?:passed on, since )?(.*)$")


@dataclass
class Result:
    status: int
    output: str
    errors: str

    def __str__(self) -> str:
        return f"status {self.status}\n{self.output[-3000:]}\n{self.errors[-3000:]}"

    @property
    def calls(self) -> dict[tuple[str, str], int]:
        """By the function without its prefix, and "taken" or the reason."""
        return {(name, why): int(count) for name, count, why in LOG_LINE.findall(self.errors)}

    @property
    def taken(self) -> dict[str, int]:
        return {name: count for (name, why), count in self.calls.items() if why == "taken"}


@contextmanager
def started(
    abi: str, ranks: int, command: Sequence[str], folder: Path | None = None, **variables: str
) -> Iterator["subprocess.Popen[str]"]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("COLLECTIVES_")}
    with subprocess.Popen(
        [*LAUNCHERS[abi].split(), "-n", str(ranks), *command],
        cwd=folder,
        env=inherited | LOOPBACK | {"COLLECTIVES_LOG": "info"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        try:
            yield launcher
        finally:
            launcher.terminate()  # After a kill, it could not end its ranks.


def finish(launcher: "subprocess.Popen[str]", timeout: float = 120) -> Result:
    output, errors = launcher.communicate(timeout=timeout)
    return Result(launcher.returncode, output, errors)
