"""The time from a rank's death or freeze to the survivors' next result."""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import ulfm
from processes import Processes, Rendezvous, isolate, plain_environment
from report import Report, list_of, natural, positive, spread, table, transport

PROGRAMS = ["elastic-recovery"]
QUICK = {"trials": 2, "victim_mib": [0, 16], "heartbeat_timeouts_ms": [1000]}

RANKS = 4
OURS = "collectives"
DEFAULT_HEARTBEAT_TIMEOUT_MS = 10_000
START_UP_LIMIT_S = 60
RECOVERY_LIMIT_S = 5  # Beyond the heartbeat_timeout of a freeze.
ON_HOSTS = {"COLLECTIVES_RENDEZVOUS": "tcp://node0:7000", "COLLECTIVES_INTERFACE": "eth0"}

METHOD = (
    f"{RANKS} processes repeat a 1 KiB all-reduce, and at a random moment the driver signals one,"
    " each rank in turn. The time runs on CLOCK_MONOTONIC, from just before the signal until the"
    " last survivor has a result without the victim's term. Each trial is a new job, and the"
    " libraries take turns."
)


@dataclass(frozen=True)
class Case:
    signal: signal.Signals
    transport: str
    victim_mib: int = 0
    heartbeat_timeout_ms: int = DEFAULT_HEARTBEAT_TIMEOUT_MS
    on_hosts: bool = False


@dataclass(frozen=True)
class Trial:
    victim: int
    victim_resident_bytes: int
    ms: float | None  # None if the survivors gave no result.


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    either = parser.add_mutually_exclusive_group().add_argument
    either("--ompi", type=Path, help="the prefix of Open MPI 5, to measure its ULFM too")
    either("--on-hosts", action="store_true", help="inside `scripts/cluster run`: a host per rank")
    add("--trials", type=positive, default=12, help="for each case and library")
    add("--transports", type=list_of(transport), default="shm,tcp", help="a list")
    add("--victim-mib", type=list_of(natural), default="0,1024", help="held when it is killed")
    add("--heartbeat-timeouts-ms", type=list_of(positive), default="200,1000", help="for SIGSTOP")
    add("--seed", type=int, default=1, help="of the moments of the signals")


def collect(processes: Processes, event: str, count: int, limit_s: float) -> dict[int, Any]:
    """By rank, the first `count` lines of a kind; fewer if a process fails or time runs out."""
    lines: dict[int, Any] = {}
    deadline = time.monotonic() + limit_s
    while len(lines) < count and time.monotonic() < deadline:
        for message in processes.listen(deadline):
            if message.fields["event"] == event:
                lines[message.fields["rank"]] = message.fields
            elif message.fields.get("status", 0) > 0:
                deadline = 0
    return lines


def signal_victim(processes: Processes, case: Case, victim: int, delay_s: float) -> Trial:
    """Signals a rank of a job that is starting, once all are in their loops."""
    ready = collect(processes, "ready", RANKS, START_UP_LIMIT_S)
    if len(ready) < RANKS:
        raise processes.failure("the job did not start")
    pid = ready[victim]["pid"]
    resident_pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    limit_s: float = RECOVERY_LIMIT_S
    if case.signal == signal.SIGSTOP:
        limit_s += case.heartbeat_timeout_ms / 1e3

    time.sleep(delay_s)
    start_ns = time.monotonic_ns()
    os.kill(pid, case.signal)
    recovered = collect(processes, "recovered", RANKS - 1, limit_s)

    times_ms = [(line["ns"] - start_ns) / 1e6 for line in recovered.values()]
    if times_ms and min(times_ms) <= 0:
        raise processes.failure("the victim was evicted before the signal")
    ms = max(times_ms) if len(times_ms) == RANKS - 1 else None
    return Trial(victim, resident_pages * os.sysconf("SC_PAGE_SIZE"), ms)


def try_ours(program: Path, case: Case, victim: int, delay_s: float) -> Trial:
    command = [str(x) for x in (program, victim, case.victim_mib, case.heartbeat_timeout_ms)]
    rendezvous = Rendezvous(RANKS, case.transport)
    with Processes() as processes:
        for rank in range(RANKS):
            if case.on_hosts:
                on_host = ["cluster", "on", f"node{rank}", *command]
                processes.start(on_host, rendezvous.founder(rank) | ON_HOSTS)
            else:
                processes.start(command, rendezvous.founder(rank))
        trial = signal_victim(processes, case, victim, delay_s)
        if trial.ms is None:
            raise processes.failure(f"no result after {case.signal.name} to rank {victim}")
        return trial


def try_ulfm(peer: ulfm.Ulfm, setting: str, case: Case, victim: int, delay_s: float) -> Trial:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, Processes() as processes:
        command = peer.command(RANKS, case.transport, setting, scratch)
        mpirun = processes.start([*command, str(victim), str(case.victim_mib)], plain_environment())
        try:
            return signal_victim(processes, case, victim, delay_s)
        finally:
            # The ranks are mpirun's children, so it is for mpirun to end them.
            with contextlib.suppress(subprocess.TimeoutExpired):
                mpirun.wait(1)
            mpirun.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                mpirun.wait(RECOVERY_LIMIT_S)


def summarize(case: Case, library: str, trials: list[Trial]) -> dict[str, Any]:
    times_ms = [trial.ms for trial in trials if trial.ms is not None]
    return {
        "signal": case.signal.name,
        "transport": case.transport,
        "victim_mib": case.victim_mib,
        "heartbeat_timeout_ms": case.heartbeat_timeout_ms if library == OURS else None,
        "contestant": library,
        "ms": spread(times_ms) if times_ms else None,
        "unrecovered": len(trials) - len(times_ms),
        "trials": [asdict(trial) for trial in trials],
    }


SPREAD_HEADER = ["median (ms)", "quartiles", "range"]


def spread_cells(ms: dict[str, float] | None) -> list[str]:
    if ms is None:
        return ["-"] * len(SPREAD_HEADER)
    return [
        f"{ms['median']:.2f}",
        f"{ms['q1']:.2f} to {ms['q3']:.2f}",
        f"{ms['min']:.2f} to {ms['max']:.2f}",
    ]


def kill_table(results: list[dict[str, Any]]) -> str:
    rows = []
    ours_ms = {
        (result["transport"], result["victim_mib"]): result["ms"]["median"]
        for result in results
        if result["contestant"] == OURS
    }
    for result in results:
        cell, ms = (result["transport"], result["victim_mib"]), result["ms"]
        ratio = f"{ms['median'] / ours_ms[cell]:.2f}" if ms else "-"
        failed = f"{result['unrecovered']} of {len(result['trials'])}"
        rows.append([*cell, result["contestant"], *spread_cells(ms), ratio, failed])
    header = ["transport", "victim holds (MiB)", "library", *SPREAD_HEADER]
    return "From SIGKILL:\n\n" + table([*header, "median over ours", "no result"], rows)


def stop_table(results: list[dict[str, Any]]) -> str:
    rows = []
    for result in results:
        timeout_ms, ms = result["heartbeat_timeout_ms"], result["ms"]
        excess = [f"{ms[key] / timeout_ms - 1:+.1%}" for key in ("median", "max")]
        rows.append([result["transport"], timeout_ms, *spread_cells(ms), *excess])
    header = ["transport", "heartbeat_timeout (ms)", *SPREAD_HEADER]
    return "From SIGSTOP:\n\n" + table([*header, "median against it", "worst against it"], rows)


def run_trials(options: argparse.Namespace, peer: ulfm.Ulfm | None) -> list[dict[str, Any]]:
    transports = ["tcp"] if options.on_hosts else options.transports
    kills = [
        Case(signal.SIGKILL, link, victim_mib=mib, on_hosts=options.on_hosts)
        for link, mib in product(transports, options.victim_mib)
    ]
    stops = [
        Case(signal.SIGSTOP, link, heartbeat_timeout_ms=timeout_ms, on_hosts=options.on_hosts)
        for link, timeout_ms in product(transports, options.heartbeat_timeouts_ms)
    ]
    moments = random.Random(options.seed)
    trials: dict[tuple[Case, str], list[Trial]] = defaultdict(list)
    for number in range(options.trials):
        print(f"trial {number + 1}/{options.trials}", file=sys.stderr)
        victim = number % RANKS
        for case in kills + stops:
            # A freeze must fall anywhere between two heartbeats.
            window_s = case.heartbeat_timeout_ms / 2e3 if case in stops else 0.05
            delay_s = 0.05 + moments.uniform(0, window_s)
            trials[case, OURS].append(try_ours(options.bin / PROGRAMS[0], case, victim, delay_s))
            if peer and case in kills:
                for setting in ulfm.SETTINGS:
                    trial = try_ulfm(peer, setting, case, victim, delay_s)
                    trials[case, f"ULFM, {setting}"].append(trial)
    return [summarize(case, library, each) for (case, library), each in trials.items()]


def run(options: argparse.Namespace) -> Report:
    if options.ompi:
        isolate(ulfm.NETWORK)
    with tempfile.TemporaryDirectory() as folder:
        peer = ulfm.build(options.ompi.resolve(), Path(folder)) if options.ompi else None
        results = run_trials(options, peer)

    method, about_peer = METHOD, None
    if options.on_hosts:
        method += " Each process has a test host of its own."
    if peer:
        parameters = {"common": ulfm.COMMON, **ulfm.TRANSPORTS, **ulfm.SETTINGS}
        about_peer = {"version": peer.version, "parameters": parameters}
        tuned = ", ".join(f"{name}={value}" for name, value in ulfm.SETTINGS["tuned"].items())
        method += (
            f" ULFM ({peer.version}) revokes, shrinks and redoes the call, and is spared the"
            f" agreement that would give all survivors one outcome. Tuned, it has {tuned}."
        )
    tables = [
        kill_table([result for result in results if result["signal"] == "SIGKILL"]),
        stop_table([result for result in results if result["signal"] == "SIGSTOP"]),
    ]
    return Report(method, [], {"ulfm": about_peer, "results": results}, tables)
