"""Finds the programs of an installation, and runs them."""

import hashlib
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .errors import LaunchError, UsageError

GRACE_S = 10  # For a launcher to end its ranks.


@dataclass(frozen=True)
class Command:
    words: list[str]
    variables: dict[str, str] = field(default_factory=dict)  # Beside the sweep's own environment.

    def __str__(self) -> str:
        settings = (f"{name}={shlex.quote(value)}" for name, value in self.variables.items())
        return " ".join([*settings, shlex.join(self.words)])

    def followed_by(self, *words: object) -> "Command":
        return Command([*self.words, *map(str, words)], self.variables)

    def run(self, limit_s: float) -> subprocess.CompletedProcess[str]:
        # In a session of its own it gets one signal, from here. At a second, mpirun would exit
        # without ending its ranks.
        with subprocess.Popen(
            self.words,
            env=os.environ | self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=limit_s)
            except subprocess.TimeoutExpired as late:
                log = ((late.stdout or b"") + (late.stderr or b"")).decode(errors="replace")
                text = f"this took over its time-out of {limit_s} s: {self}\n{log}"
                raise LaunchError(text.rstrip()) from None
            finally:
                _end(process)
        return subprocess.CompletedProcess(self.words, process.returncode, output, errors)

    def failure(self, done: subprocess.CompletedProcess[str]) -> LaunchError:
        log = (done.stdout + done.stderr).rstrip()
        return LaunchError(f"this ended with status {done.returncode}: {self}\n{log}")


def _end(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(GRACE_S)
    except subprocess.TimeoutExpired:
        process.kill()


@dataclass(frozen=True)
class Programs:
    bench: Path
    collectives: Path
    cluster: Path
    mpirun: str | None  # Open MPI's.
    mpiexec: str | None  # MPICH's.

    def libraries(self, pattern: str) -> list[Path]:
        prefix = self.bench.parent.parent
        return sorted([*prefix.glob(f"lib*/{pattern}"), *prefix.glob(f"lib/*-linux-*/{pattern}")])

    def has_module(self, name: str) -> bool:
        return bool(self.libraries(f"collectives/bench-{name}.so"))

    @cached_property
    def prefixes(self) -> dict[str, Path]:
        """Where the build found each peer of scripts/install-peers, if it is still there."""
        notes = self.libraries("collectives/bench-*.prefix")
        found = {note.stem.removeprefix("bench-"): Path(note.read_text()) for note in notes}
        return {peer: prefix for peer, prefix in found.items() if (prefix / "bin/mpiexec").exists()}

    def build_sha256(self) -> str:
        digest = hashlib.sha256()
        modules = self.libraries("collectives/bench-*.so")
        for path in [self.bench, *self.libraries("libcollectives.so"), *modules]:
            digest.update(path.read_bytes())
        return digest.hexdigest()


def _find_launcher(
    flag: str, given: str | None, usual: list[str], marks: tuple[str, ...]
) -> str | None:
    """Both MPIs install an mpirun and an mpiexec, so a name does not say whose it is."""
    for name in [given] if given else usual:
        if path := shutil.which(name):
            version = Command([path, "--version"]).run(60).stdout
            if any(mark in version for mark in marks):
                return path
    if given:
        raise UsageError(f"{flag} {given} is not a launcher of {marks[0]}.")
    return None


def find_programs(
    share: Path, bench: str | None, mpirun: str | None, mpiexec: str | None
) -> Programs:
    wanted = bench or str(share.parent.parent / "bin" / "collectives-bench")
    found = shutil.which(wanted)
    if found is None:
        raise UsageError(f"cannot find {wanted}. Give its path with --bench.")
    path = Path(found).resolve()
    if not path.with_name("collectives").is_file():
        raise UsageError(f"there is no `collectives` beside {path}.")
    return Programs(
        path,
        path.with_name("collectives"),
        share / "cluster",
        _find_launcher("--mpirun", mpirun, ["mpirun", "mpirun.openmpi"], ("Open MPI", "OpenRTE")),
        _find_launcher("--mpiexec", mpiexec, ["mpiexec.hydra", "mpiexec"], ("MPICH", "HYDRA")),
    )
