"""Times a grid of calls beside the peers that are installed, and prints Markdown."""

import argparse
import hashlib
import os
import platform
import shlex
import sys
import time
from dataclasses import asdict
from itertools import product
from pathlib import Path

from . import bench
from .documents import read_limited
from .errors import UsageError
from .explain import models_of
from .links import (
    LINKS,
    ON_REQUEST,
    PEERS,
    is_crowded,
    is_setting,
    peer_title,
    rivals_of,
    spinner_title,
)
from .notation import list_of, one_of, parse_size, whole_number
from .programs import Programs, find_programs
from .record import Job, Launch, Record, Rival, Settings, read_record, write_record
from .summary import summarize

LARGEST_TUNING_BYTES = 1 << 20  # The library's limit.


def add_flags(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, value: str, text: str, default: object = None, kind: object = str) -> None:
        assert callable(kind)
        text += "" if default is None else f" ({default})"
        parser.add_argument(flag, metavar=value, help=text, default=default, type=kind)

    names = list_of(str)
    operations = "all_reduce,reduce_scatter,all_gather"
    add("--operation", "NAMES", "as for collectives-bench", operations, names)
    add("--ranks", "NUMBERS", "the values of N", "2,4,8", list_of(whole_number(1, 65_536)))
    add("--sizes", "SIZES", "in bytes", "8,1K,64K,1M,16M,64M", list_of(parse_size))
    add("--type", "NAMES", "data types, or all", "f32", names)
    text = f"of {', '.join(LINKS)} (shm,tcp, and cuda if there is a GPU)"
    add("--links", "NAMES", text, kind=list_of(one_of(LINKS)))
    add("--algorithm", "NAMES", "algorithms, or all", "auto", names)
    add(
        "--placement",
        "WHICH",
        "out of place, in place or both",
        "out",
        one_of(["out", "in", "both"]),
    )
    text = f"of {', '.join(PEERS)}; or none (all that are installed)"
    add("--peers", "NAMES", text, kind=list_of(one_of([*PEERS, "none"])))
    text = "also force each all-reduce algorithm of Open MPI"
    parser.add_argument("--forced", action="store_true", help=text)
    text = "write the input anew before each call, untimed"
    parser.add_argument("--rewrite", action="store_true", help=text)
    text = "take the buffers from Communicator::allocate()"
    parser.add_argument("--allocated", action="store_true", help=text)
    add("--runs", "N", "launches for each cell and rival", 3, whole_number(1, 1000))
    add("--batches", "N", "timed batches in a launch", 5, whole_number(1, 100_000))
    add("--iters", "N", "calls in a batch (as many as take 30 ms)", kind=whole_number(1, 10**9))
    add("--single-calls", "N", "the most that are timed for p99", 1000, whole_number(0, 10**6))
    add("--timeout", "SECONDS", "the limit on one launch", 600, whole_number(1, 10**6))
    add("--json", "FILE", "keep the results there, and go on from those that it has", kind=Path)
    add("--bench", "PATH", "collectives-bench (that of this installation)")
    add("--mpirun", "PATH", "Open MPI's launcher (found in PATH)")
    add("--mpiexec", "PATH", "MPICH's launcher (found in PATH)")


def _absence_of(programs: Programs, peer: str) -> str | None:
    if peer in ON_REQUEST and not (programs.has_module(peer) and peer in programs.prefixes):
        return f"run `scripts/install-peers {peer}`, and build as it says"
    if not programs.has_module(peer):
        return "collectives-bench was built without it"
    if peer == "mpi" and not programs.mpirun:
        return "its launcher was not found; give --mpirun"
    if peer == "mpich" and not programs.mpiexec:
        return "its launcher was not found; give --mpiexec"
    return None


def _rivals_over(links: list[str]) -> list[Rival]:
    return [rival for link in links for rival in rivals_of(Job("", link, 1, ""), forced=False)]


def _choose_peers(
    programs: Programs, asked: list[str] | None, links: list[str]
) -> tuple[list[str], list[str]]:
    """The peers, and a note on each that is missing."""
    if asked == ["none"]:
        return [], []
    possible = list(dict.fromkeys(rival.peer for rival in _rivals_over(links)))
    peers, notes = [], []
    for peer in asked or possible:
        if peer not in possible:
            raise UsageError(f"--peers {peer} does not race over {' or '.join(links)}.")
        if absence := _absence_of(programs, peer):
            if asked:
                raise UsageError(f"cannot race {peer_title(peer)}: {absence}.")
            notes.append(f"{peer_title(peer)} is left out: {absence}.")
        else:
            peers.append(peer)
    return peers, notes


def _tuning_sha256() -> str | None:
    path = os.environ.get("COLLECTIVES_TUNING")
    try:
        return (
            hashlib.sha256(read_limited(Path(path), LARGEST_TUNING_BYTES)).hexdigest()
            if path
            else None
        )
    except OSError as error:
        raise UsageError(f"cannot read COLLECTIVES_TUNING, {path}: {error.strerror}.") from None


def _new_record(options: argparse.Namespace, programs: Programs) -> Record:
    tuning_sha256 = _tuning_sha256()
    links = options.links or ["shm", "tcp", *["cuda"] * bench.has_gpus(programs)]
    for link in links:
        if LINKS[link].needs_mpirun and not programs.mpirun:
            raise UsageError(f"the link {link} needs Open MPI's launcher. Give --mpirun.")
        if options.allocated and LINKS[link].device != "cpu":
            raise UsageError(f"--allocated is for host memory. Leave {link} out of --links.")
    peers, notes = _choose_peers(programs, options.peers, links)
    if options.forced and ("all_reduce" not in options.operation or "mpi" not in peers):
        raise UsageError("--forced is for all_reduce beside Open MPI.")

    settings = Settings(
        operations=options.operation,
        links=links,
        ranks=options.ranks,
        sizes=options.sizes,
        types=options.type,
        algorithms=options.algorithm,
        placement=options.placement,
        peers=peers,
        forced=options.forced,
        rewrite=options.rewrite,
        allocated=options.allocated,
        batches=options.batches,
        iterations=options.iters,
        environment={
            name: value
            for name, value in sorted(os.environ.items())
            if is_setting(name) and name != "COLLECTIVES_SECRET"
        },
        tuning_sha256=tuning_sha256,
        build_sha256=programs.build_sha256(),
        host_name=platform.node(),
    )
    if crowded := ", ".join(str(ranks) for ranks in settings.ranks if is_crowded(ranks)):
        titles = (spinner_title(rival) for rival in _rivals_over(links) if rival.peer in peers)
        notes += [
            f"{title} is left out at N = {crowded}: it spins, so it needs a core for each rank."
            for title in dict.fromkeys(filter(None, titles))
        ]
    command = shlex.join(["collectives", "sweep", *sys.argv[2:]])
    return Record(settings, command, False, notes, [], [])


def _resume(record: Record, path: Path) -> None:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file.")
    if not path.exists() or path.stat().st_size == 0:
        return
    earlier = read_record(path)
    before, now = asdict(earlier.settings), asdict(record.settings)
    # So that a sweep can go on without a peer that crashes.
    if set(now["peers"]) < set(before["peers"]) and not earlier.complete:
        before["peers"] = now["peers"]
    if changed := [name for name in now if before[name] != now[name]]:
        raise UsageError(
            f"{path} holds a sweep that differs in {', '.join(changed)}."
            " Remove it, or name another file."
        )
    record.launches, record.models = earlier.launches, earlier.models
    print(f"Going on from {len(record.launches)} launches in {path}.", file=sys.stderr)


def _jobs_of(programs: Programs, settings: Settings) -> list[Job]:
    flags = [
        f"--datatype={','.join(settings.types)}",
        f"--algorithm={','.join(settings.algorithms)}",
    ]
    return [
        Job(operation, link, ranks, kind)
        for operation in settings.operations
        for kind, link, ranks in product(
            bench.rehearse(programs, operation, *flags), settings.links, settings.ranks
        )
    ]


class _Sweep:
    def __init__(self, programs: Programs, record: Record, options: argparse.Namespace) -> None:
        self._programs = programs
        self._record = record
        self._path: Path | None = options.json
        self._limit_s: int = options.timeout
        self._single_calls: int = options.single_calls
        self._done = {(each.job, each.rival, each.run): each for each in record.launches}
        # The runs are outermost, so a change in the machine's speed touches all cells alike.
        self._plan = list(product(range(options.runs), _jobs_of(programs, record.settings)))
        self._start = time.monotonic()
        self._launched = 0

    def run(self) -> None:
        self._save()
        for run, job in self._plan:
            launches = [self._launch(job, rival, run) for rival in self._rivals(job, run)]
            # What every peer refuses is still measured.
            if all(launch.notes for launch in launches):
                self._launch(job, None, run)
        self._record.complete = True
        self._save()

    def _rivals(self, job: Job, run: int) -> list[Rival]:
        def refused(rival: Rival) -> bool:
            first = self._done.get((job, rival, 0))
            return run > 0 and first is not None and not first.results

        settings = self._record.settings
        return [
            rival
            for rival in rivals_of(job, settings.forced)
            if rival.peer in settings.peers
            and not (spinner_title(rival) and is_crowded(job.ranks))
            and not refused(rival)
        ]

    def _launch(self, job: Job, rival: Rival | None, run: int) -> Launch:
        if (job, rival, run) in self._done:
            return self._done[job, rival, run]
        self._show_progress(job, rival, run)
        record = self._record
        launch = bench.launch(
            self._programs,
            record.settings,
            job,
            rival,
            run,
            single_calls=self._single_calls,
            limit_s=self._limit_s,
        )
        for note in launch.notes:
            print(f"  left out: {note}", file=sys.stderr)
        if launch.results and all(model.job != job for model in record.models):
            record.models += models_of(self._programs, launch)
        record.launches.append(launch)
        self._done[job, rival, run] = launch
        self._launched += 1
        self._save()
        return launch

    def _show_progress(self, job: Job, rival: Rival | None, run: int) -> None:
        ahead = {(job, rival, run)}
        for each_run, each_job in self._plan:
            rivals: list[Rival | None] = [*self._rivals(each_job, each_run)]
            ahead |= {(each_job, each, each_run) for each in rivals or [None]}
        done, left = len(self._done), len(ahead - self._done.keys())
        line = f"[{done + 1}/{done + left}] {job}"
        if rival:
            line += f", beside {peer_title(rival.peer)} ({rival.setting})"
        if self._launched:
            left_s = round(left * (time.monotonic() - self._start) / self._launched)
            line += f"; about {left_s // 60}:{left_s % 60:02} left"
        print(line, file=sys.stderr)

    def _save(self) -> None:
        if self._path:
            write_record(self._path, self._record)


def run(options: argparse.Namespace) -> int:
    programs = find_programs(options.share, options.bench, options.mpirun, options.mpiexec)
    record = _new_record(options, programs)
    if options.json:
        _resume(record, options.json)
    sweep = _Sweep(programs, record, options)
    for note in record.notes:
        print(note, file=sys.stderr)
    try:
        sweep.run()
    except KeyboardInterrupt:
        advice = "The same command goes on." if options.json else "With --json it could go on."
        print(f"Interrupted after {len(record.launches)} launches. {advice}", file=sys.stderr)
        raise
    print(summarize(record))
    return 0
