"""Runs the programs of a build, wherever that build has been moved to."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LOOPBACK = {
    "COLLECTIVES_INTERFACE": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_RAS_ENABLE": "0",
}
GRACE_S = 3

# The stand-in and CPU tensors may share a few busy cores.
REHEARSAL_SLOWDOWN = 10


class NotRunError(Exception):
    """The claim could not be put to the test."""


class FailedError(Exception):
    """The claim was put to the test, and does not hold."""


class HungError(FailedError):
    """A program overran its own time-out."""


class LateError(Exception):
    """The time of the claim, or of the whole check, is up. It holds the last of the output."""


@dataclass(frozen=True)
class Finished:
    command: str
    status: int
    output: str
    errors: str

    def require_success(self) -> Finished:
        if self.status != 0:
            raise FailedError(f"`{self.command}` exited with {self.status}.\n{self.tail()}")
        return self

    def tail(self) -> str:
        return f"{self.output[-2000:]}{self.errors[-2000:]}".strip()


def parse_json(text: str) -> Json:
    try:
        document: Json = json.loads(text)
    except ValueError as error:
        raise FailedError(f"a program's report is no JSON: {error}") from error
    return document


def read_report(path: Path) -> Json:
    if not path.exists():
        raise FailedError("the program exited with 0, but wrote no report.")
    return parse_json(path.read_text(errors="replace"))


def nccl_of_torch() -> list[str]:
    """The folders in which torch's packages keep libnccl, which the system may lack."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia.submodule_search_locations or []) if nvidia else []
    return [str(file.parent) for root in roots for file in Path(root).glob("*/lib/libnccl.so.2")]


@dataclass
class Programs:
    build: Path
    stand_in: bool
    end_of_check: float  # On the monotonic clock, as is the next.
    end_of_claim: float = float("inf")
    commands: list[str] = field(default_factory=list)

    @property
    def slowdown(self) -> int:
        return REHEARSAL_SLOWDOWN if self.stand_in else 1

    def path(self, name: str) -> str:
        program = self.build / "bin" / name
        if not os.access(program, os.X_OK):
            raise NotRunError(f"{program} is not built.")
        return str(program)

    def job(self, ranks: int, *flags: str) -> list[str]:
        return [self.path("collectives"), "run", "--no-tag", "-n", str(ranks), *flags, "--"]

    def run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str] | None = None,
        limit_s: float = float("inf"),
    ) -> Finished:
        variables = variables or {}
        limit_s *= self.slowdown
        left_s = min(self.end_of_check, self.end_of_claim) - time.monotonic()
        if left_s <= 0:
            raise LateError("")
        text = shlex.join([*(f"{name}={value}" for name, value in variables.items()), *command])
        self.commands.append(text)

        # Files and not pipes, whose end a process that outlives its parent would hold back.
        with (
            tempfile.TemporaryFile("w+", errors="replace") as output,
            tempfile.TemporaryFile("w+", errors="replace") as errors,
        ):
            try:
                process = subprocess.Popen(
                    command,
                    env={**self._environment(), **variables},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise NotRunError(f"{command[0]} cannot be started: {error.strerror}.") from error
            in_time = _await(process, min(left_s, limit_s))
            output.seek(0)
            errors.seek(0)
            finished = Finished(text, process.returncode, output.read(), errors.read())

        if not in_time and limit_s <= left_s:
            raise HungError(f"it did not finish in {limit_s} s.\n{finished.tail()}".strip())
        if not in_time:
            raise LateError(finished.tail())
        if finished.status == 127:  # The loader's, for a library that is missing here.
            raise NotRunError(finished.tail())
        return finished

    def _environment(self) -> dict[str, str]:
        ours = ("COLLECTIVES_", "TEST_", "GTEST_", "STAND_IN_")
        kept = {name: text for name, text in os.environ.items() if not name.startswith(ours)}
        # The programs name the folders in which they were built.
        own = [str(self.build / name) for name in ("lib", "lib/collectives", "tests")]
        folders = [*own, kept.get("LD_LIBRARY_PATH"), *nccl_of_torch()]
        kept["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        packages = [str(self.build / "python"), kept.get("PYTHONPATH")]
        kept["PYTHONPATH"] = ":".join(filter(None, packages))
        if self.stand_in:
            kept["LD_PRELOAD"] = str(self.build / "tests/libcollectives_stand_in.so")
        return kept | LOOPBACK


def _await(process: subprocess.Popen[bytes], limit_s: float) -> bool:
    """Whether it ended in time. Either way, its process group is ended."""
    try:
        process.wait(limit_s)
    except subprocess.TimeoutExpired:
        return False
    finally:
        _end(process)
    return True


def _end(process: subprocess.Popen[bytes]) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        # A rank that outlived its test would share the GPU with every later claim.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, how)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_S)
