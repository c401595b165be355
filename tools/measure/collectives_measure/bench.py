"""Launches of collectives-bench."""

import tempfile
from pathlib import Path
from typing import Any

from .documents import parse, read_document
from .errors import UsageError
from .launchers import launcher
from .links import LINKS
from .programs import Command, Programs
from .record import Host, Job, Launch, Result, Rival, Settings

USAGE_STATUS = 2
PREFIX = "collectives-bench: "


def _report_of(command: Command, limit_s: float) -> dict[str, Any]:
    """Raises UsageError if the benchmark refuses its flags."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        done = command.followed_by("--json", path).run(limit_s)
        reasons = [line for line in done.stderr.splitlines() if line.startswith(PREFIX)]
        if done.returncode == USAGE_STATUS and reasons:
            raise UsageError(reasons[0].removeprefix(PREFIX))
        if done.returncode != 0:
            raise command.failure(done)
        return read_document(path, ["collectives-bench"])


def rehearse(programs: Programs, operation: str, *flags: str) -> list[str]:
    """Has the benchmark judge the flags in a group of one, and returns the types that it took."""
    command = Command([str(programs.bench)], {"COLLECTIVES_INTERFACE": "lo"})
    command = command.followed_by(operation, *flags, "--sizes=8", "-n1", "-w0", "--batches=1")
    return list(dict.fromkeys(result["type"] for result in _report_of(command, 120)["results"]))


def has_gpus(programs: Programs) -> bool:
    try:
        rehearse(programs, "all_reduce", "--device=cuda", "--no-graphs")
    except UsageError:
        return False
    return True


def _command_of(programs: Programs, settings: Settings, job: Job, rival: Rival | None) -> Command:
    link = LINKS[job.link]
    flags = ["--sizes", ",".join(map(str, settings.sizes)), "-d", job.type, "--root", "rotate"]
    flags += ["--algorithm", ",".join(settings.algorithms), "--placement", settings.placement]
    flags += ["--transport", link.transport, "--batches", str(settings.batches)]
    if settings.iterations:
        flags += ["-n", str(settings.iterations), "-w", str(settings.iterations)]
    if settings.rewrite:
        flags += ["--rewrite"]
    if settings.allocated:
        flags += ["--allocated"]
    if link.device != "cpu":
        flags += ["--device", link.device, "--no-graphs"]
    if rival:
        flags += ["--against", rival.peer]
    return launcher(programs, job, rival).followed_by(programs.bench, job.operation, *flags)


def _gpus_of(devices: dict[str, Any] | None) -> list[str]:
    if devices is None:
        return []
    caveat = " [no GPU]" if not devices["are_gpus"] else " [time-sliced]" * devices["time_sliced"]
    return [rank["name"] + caveat for rank in devices["ranks"]]


def launch(
    programs: Programs,
    settings: Settings,
    job: Job,
    rival: Rival | None,
    run: int,
    *,
    single_calls: int,
    limit_s: float,
) -> Launch:
    command = _command_of(programs, settings, job, rival)
    command = command.followed_by("--single-calls", single_calls)
    try:
        report = _report_of(command, limit_s)
    except UsageError as refusal:
        if rival is None:
            raise
        return Launch(job, rival, run, str(command), None, [], {}, [str(refusal)], [])

    source = "the benchmark's report"
    results = [
        parse(Result, row | {"ours": row, "peer": rival and row["peers"][rival.peer]}, source)
        for row in report["results"]
    ]
    host = parse(Host, report["host"], source)
    gpus = _gpus_of(report["devices"])
    return Launch(
        job, rival, run, str(command), host, gpus, report["versions"], report["notes"], results
    )
