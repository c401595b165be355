"""How each kind of claim is put to the test. A trial returns if its claim holds."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from .log import Log
from .programs import FailedError, Json, NotRunError, Programs, parse_json, read_report

LEAST_SHARE = 0.9
LATENCY_SIZES = "8,1K,64K,1M"
BANDWIDTH_SIZES = "4M,16M,64M,256M"
MOST_RANKS = 8
MAIN_OPERATIONS = ("all_reduce", "all_to_all", "broadcast")
TRAINER_ON_STAND_IN = "tests/examples/on_stand_in/train_on_stand_in"
NCCL_LAYER = "lib/collectives/libcollectives_nccl.so"
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
NO_TIMES = "The results were right, but a stand-in's times mean nothing."

# Odd sizes, the larger of which takes several rounds or chunks.
BRIEF = ["--sizes", "12,70001,9M", "-n", "2", "-w", "1", "--batches", "1"]
TINY = ["--sizes", "12,70001", "-n", "1", "-w", "0", "--batches", "1"]


@dataclass
class Trial:
    programs: Programs
    devices: list[Json]
    log: Log
    figures: list[Json] = field(default_factory=list)
    note: str | None = None  # How a rehearsal fell short of the real trial.

    @property
    def rehearsal(self) -> bool:
        return self.programs.stand_in

    def all_gpus(self) -> int:
        """How many ranks to start, each on a GPU of its own."""
        if len(self.devices) < 2:
            raise NotRunError("it needs two GPUs or more.")
        return 2 if self.rehearsal else min(len(self.devices), MOST_RANKS)

    def all_peers(self) -> int:
        gpus = self.devices[: self.all_gpus()]
        if any(a is not b and b["uuid"] not in a["peer_access"] for a in gpus for b in gpus):
            raise NotRunError("it needs peer access between all GPUs.")
        return len(gpus)


def one_gpu() -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}


def require_safe_kills() -> None:
    pipes = Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"))
    if (pipes / "control").exists():
        raise NotRunError("MPS is running, and killing one of its clients can harm the others.")


def sanitizer(trial: Trial, tool: str) -> list[str]:
    if trial.rehearsal:
        trial.note = "It ran without compute-sanitizer, which needs a GPU."
        return []
    folders = [os.environ.get("PATH", ""), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    program = shutil.which("compute-sanitizer", path=":".join(folders))
    if program is None:
        raise NotRunError("compute-sanitizer is not on the PATH, nor in the CUDA Toolkit.")
    return [program, "--tool", tool, "--error-exitcode", "99", "--target-processes", "all"]


def trainer_matches(trial: Trial) -> None:
    programs = trial.programs
    if trial.rehearsal:
        trial.note = "It ran the same source, compiled for the stand-in."
    trainer = programs.path(f"../{TRAINER_ON_STAND_IN}" if trial.rehearsal else "train_cuda")
    programs.run([*programs.job(2), trainer]).require_success()


def device_bench(trial: Trial, flags: Sequence[str], variables: Mapping[str, str]) -> Json:
    command = [trial.programs.path("collectives-device-bench"), *flags]
    return parse_json(trial.programs.run(command, variables).require_success().output)


def probes_finish(trial: Trial) -> None:
    flags = ["probes", *(["-n", "1", "--patience-ms", "20"] if trial.rehearsal else [])]
    for variables in ({}, ONE_QUEUE):
        report = device_bench(trial, flags, variables)
        trial.figures.append({key: report[key] for key in ("max_connections", "costs_us", "calls")})


def time_beside_copy(trial: Trial, flags: Sequence[str]) -> None:
    effort = [*TINY[:2], "-n", "1", "--batches", "1"] if trial.rehearsal else ["-n", "20"]
    trial.figures += device_bench(trial, [*flags, *effort], {})["results"]


def fused_threads_are_right(trial: Trial) -> None:
    # A run for each, so that a hang leaves the figures of the smaller groups.
    for ranks in (2,) if trial.rehearsal else (2, 4, 8):
        time_beside_copy(trial, ["fused", "--ranks", str(ranks)])


def reductions_keep_up(trial: Trial) -> None:
    time_beside_copy(trial, ["reductions"])
    worst = min(trial.figures, key=lambda cell: cell["share"])
    if trial.rehearsal:
        trial.note = NO_TIMES
    elif worst["share"] < LEAST_SHARE:
        raise FailedError(
            f"{worst['type']} from {worst['sources']} sources reaches {worst['share']:.1%} "
            "of a copy's bandwidth."
        )


def require_torch(build: Path) -> None:
    if importlib.util.find_spec("torch") is None:
        raise NotRunError(f"{sys.executable} has no torch.")
    packed = [file.name for file in build.glob("python/collectives/_native.*")]
    if not packed and importlib.util.find_spec("collectives") is None:
        raise NotRunError(f"{sys.executable} does not have the package `collectives`.")
    if packed and not any(f"_native{suffix}" in packed for suffix in EXTENSION_SUFFIXES):
        raise NotRunError(f"the pack has {packed[0]}, which {sys.executable} cannot load.")


def bytecode_cache(build: Path) -> dict[str, str]:
    """Where torch was installed without its bytecode, each import would take ten seconds longer."""
    torch = importlib.util.find_spec("torch")
    if torch and torch.cached and Path(torch.cached).exists():
        return {}
    return {"PYTHONPYCACHEPREFIX": str(build / "pycache"), "PYTHONDONTWRITEBYTECODE": ""}


def torch_job_passes(
    trial: Trial, job: str, *, variables: Mapping[str, str] | None = None, unrehearsed: str = ""
) -> None:
    """Runs a job of torch_jobs.py. `unrehearsed` tells what CPU tensors leave out of it."""
    programs = trial.programs
    require_torch(programs.build)
    if job in ("kill", "replace"):
        require_safe_kills()
    if trial.rehearsal:
        trial.note = f"It ran on CPU tensors{unrehearsed}."
    launchers = {"kill": (3, "--elastic"), "replace": (2, "--respawn")}
    launcher = programs.job(*launchers[job]) if job in launchers else programs.job(2)
    script = [sys.executable, "-m", "gpu_check.torch_jobs", job]
    variables = {**bytecode_cache(programs.build), **(variables or {})}
    if job == "nccl":
        if not (programs.build / NCCL_LAYER).exists():
            raise NotRunError(f"{programs.build / NCCL_LAYER} is not built.")
        variables["LD_PRELOAD"] = str(programs.build / NCCL_LAYER)
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, *script, "cpu" if trial.rehearsal else "cuda", folder]
        finished = programs.run(command, variables).require_success()
        if not all(Path(folder, f"finished-{rank}").exists() for rank in (0, 1)):
            raise FailedError(f"a rank that was not killed did not finish.\n{finished.tail()}")
        trial.figures.append(read_report(Path(folder, "figures.json")))


def bench(
    trial: Trial, job: Sequence[str], flags: Sequence[str], variables: Mapping[str, str]
) -> Json:
    """Runs collectives-bench, and requires every element to be right."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bench.json")
        command = [*job, trial.programs.path("collectives-bench"), *flags, "--device", "cuda"]
        finished = trial.programs.run([*command, "--json", str(path)], variables)
        for line in finished.errors.splitlines():
            if "no module for NCCL" in line or "cannot load the peer" in line:
                raise NotRunError(line)
        finished.require_success()
        report = read_report(path)
    # An elastic job may succeed without the member that found them.
    if report["wrong"] != 0:
        raise FailedError(f"{report['wrong']} elements were wrong.")
    return report


def require_path(cells: Sequence[Json], path: str, transport: str = "") -> None:
    """The library falls back where it must, and a claim is about one path."""
    for cell in cells:
        if cell["path"] != path or transport not in ("", cell["transport"]):
            raise FailedError(f"it took the {cell['path']} path over {cell['transport']}.")


def fused_is_clean(trial: Trial, tool: str) -> None:
    # Processes, since the tool may run the kernels of one process one after another.
    job = [*trial.programs.job(2), *sanitizer(trial, tool)]
    flags = ["all_reduce", "--algorithm", "one_shot,two_shot", "--no-graphs", *TINY]
    require_path(bench(trial, job, flags, {"COLLECTIVES_FUSED": "always"})["results"], "fused")


def right_across_gpus(trial: Trial, path: str) -> None:
    job = trial.programs.job(trial.all_peers())
    variables = {"COLLECTIVES_FUSED": "auto" if path == "fused" else "never"}
    for operation in (*MAIN_OPERATIONS, "reduce_scatter", "all_gather"):
        flags = [operation, "-r", "rotate", *(TINY if trial.rehearsal else BRIEF)]
        require_path(bench(trial, job, flags, variables)["results"], path, "cuda_ipc")


def survives_a_kill(trial: Trial, *, across_gpus: bool) -> None:
    require_safe_kills()
    ranks = trial.all_gpus() if across_gpus else 3
    flags = ["all_reduce", "--on-failure", "shrink", "--fault", f"kill:{ranks - 1}@call=2"]
    flags += ["--sizes", "1K,70001" if trial.rehearsal else "1K,9M"]
    flags += ["--duration", "1s" if trial.rehearsal else "5s"]
    job = trial.programs.job(ranks, "--elastic")
    report = bench(trial, job, flags, {} if across_gpus else one_gpu())
    trial.figures.append({key: report[key] for key in ("path", "transport", "calls", "changes")})
    if report["members"] != list(range(ranks - 1)):
        raise FailedError(f"the job ended with the members {report['members']}.")


def time_beside_nccl(
    trial: Trial, ranks: int, flags: Sequence[str], variables: Mapping[str, str]
) -> None:
    peer = "raise" if trial.rehearsal else "nccl"
    flags = [flags[0], *TINY] if trial.rehearsal else flags
    report = bench(trial, trial.programs.job(ranks), [*flags, "--against", peer], variables)
    own = ("ranks", "path", "transport", "graph", "in_place", "bytes", "time_us", "busbw_gb_s")
    for cell in report["results"]:
        trial.figures.append(
            {"operation": flags[0], "time_sliced": report["devices"]["time_sliced"]}
            | {key: cell[key] for key in own}
            | {"peer": report["versions"][peer], "peer_settings": report["peer_settings"][peer]}
            | {"peer_us": cell["peers"][peer]["time_us"], "ratio": cell["peers"][peer]["ratio"]}
        )


def nccl_loads(trial: Trial) -> bool:
    """In a rehearsal. Its module refuses a stand-in only once it has asked NCCL for its version."""
    command = [trial.programs.path("collectives-bench"), "all_reduce", "--sizes", "8"]
    finished = trial.programs.run([*command, "--device", "cuda", "--against", "nccl"])
    return "these devices are a stand-in" in finished.errors


def right_beside_nccl(trial: Trial) -> None:
    if trial.rehearsal:
        state = "loads" if nccl_loads(trial) else "does NOT load"
        trial.note = f"NCCL {state} here. The peer `raise` ran in its place."
    for operation in MAIN_OPERATIONS:
        time_beside_nccl(trial, 2, [operation, *BRIEF], one_gpu())


def beats_nccl(trial: Trial, sizes: str, least_ratio: float, variables: Mapping[str, str]) -> None:
    """Measures the three main operations, and judges all-reduce."""
    ranks = trial.all_peers()
    groups = ",".join(str(n) for n in sorted({n for n in (2, 4, ranks) if n <= ranks}))
    for operation in MAIN_OPERATIONS:
        flags = [operation, "--sizes", sizes, "--ranks", groups, "--placement", "out"]
        time_beside_nccl(trial, ranks, flags, variables)
    cells = [cell for cell in trial.figures if cell["operation"] == "all_reduce"]
    worst = min(cells, key=lambda cell: cell["ratio"])
    if trial.rehearsal:
        trial.note = NO_TIMES
    elif worst["ratio"] < least_ratio:
        raise FailedError(
            f"NCCL's time over ours is {worst['ratio']:.2f} for {worst['bytes']} bytes at "
            f"N = {worst['ranks']}{' in graphs' if worst['graph'] else ''}, "
            f"and the aim is {least_ratio}."
        )
