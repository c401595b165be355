"""Runs GoogleTest programs, with a process and a time-out for each case."""

from __future__ import annotations

import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from .programs import FailedError, HungError, LateError, NotRunError, read_report
from .trials import Trial, require_safe_kills, sanitizer

CASE_LIMIT_S = 15
SANITIZED_CASE_LIMIT_S = 45


@dataclass(frozen=True)
class Case:
    program: str
    name: str

    @property
    def suite(self) -> str:
        return self.name.partition(".")[0].rpartition("/")[2]


def device_choice(trial: Trial) -> dict[str, str]:
    return {} if trial.rehearsal else {"TEST_DEVICE": "cuda"}


def list_tests(trial: Trial, program: str) -> list[list[Case]]:
    """The cases of each test, which differ in their parameter."""
    command = [trial.programs.path(program), "--gtest_list_tests"]
    tests = defaultdict(list)
    suite = ""
    listing = trial.programs.run(command, device_choice(trial)).require_success().output
    for line in listing.splitlines():
        name = line.partition("#")[0].strip()
        if not line.startswith(" "):
            suite = name
        elif name:
            tests[suite, name.partition("/")[0]].append(Case(program, suite + name))
    return list(tests.values())


def sample_of(tests: Sequence[Sequence[Case]]) -> list[Case]:
    """One case of each test. The paths take turns, each with its first size of more than a rank."""
    sample = []
    turns: Counter[str] = Counter()  # By suite, so that each starts with the fused path.
    for cases in tests:
        turn = turns[cases[0].suite]
        turns[cases[0].suite] += 1
        paths: dict[str, Case] = {}
        for case in [case for case in cases if not case.name.endswith("_1")] or cases:
            paths.setdefault(case.name.rstrip("0123456789"), case)
        sample.append(list(paths.values())[turn % len(paths)])
    return sample


def sample_passes(
    trial: Trial, program: str, *, suites: str = "", kills: bool = False, tool: str = ""
) -> None:
    """`suites` is a pattern for the start of their names."""
    if kills:
        require_safe_kills()
    prefix = sanitizer(trial, tool) if tool else []
    sample = sample_of(list_tests(trial, program))
    chosen = [case for case in sample if re.match(suites, case.suite)]
    cases_pass(trial, chosen[:1] if trial.rehearsal and tool else chosen, prefix)


def nccl_layer_passes(trial: Trial) -> None:
    """These tests call CUDA themselves, so each runtime has a program of its own."""
    sample_passes(trial, "nccl_test" if trial.rehearsal else "nccl_on_cuda_test", kills=True)


def others_pass(trial: Trial, programs: Sequence[str]) -> None:
    """The cases that no sample has. Every test gets a turn before any gets another."""
    require_safe_kills()
    tests = []
    for program in programs:
        listed = list_tests(trial, program)
        sample = set(sample_of(listed))
        tests += [[case for case in cases if case not in sample] for cases in listed]
    others = [case for turn in zip_longest(*tests) for case in turn if case]
    if trial.rehearsal:
        trial.note = f"It ran the first of {len(others)} cases."
        del others[1:]
    cases_pass(trial, others, [])


def cases_pass(trial: Trial, cases: Sequence[Case], prefix: Sequence[str]) -> None:
    passed, skipped, failures = 0, [], {}
    has_hung = False
    for case in cases:
        start = time.monotonic()
        reason = None
        try:
            status = "pass" if run_case(trial, case, prefix) else "skipped"
        except LateError:
            break
        except FailedError as error:
            status, reason = "fail", str(error)
            if isinstance(error, HungError) and not has_hung:
                # So that one hang costs no other case its turn.
                trial.programs.end_of_claim += time.monotonic() - start
                has_hung = True
        record = {"program": case.program, "name": case.name, "status": status, "reason": reason}
        trial.log.add("test", record | {"seconds": round(time.monotonic() - start, 1)})
        if reason:
            failures[case.name] = reason
        elif status == "skipped":
            skipped.append(case.name)
        else:
            passed += 1

    left = [case.name for case in cases[passed + len(skipped) + len(failures) :]]
    trial.figures.append({"tests": passed, "skipped": skipped, "failed": [*failures], "left": left})
    if failures:
        name, reason = next(iter(failures.items()))
        raise FailedError(f"{len(failures)} of {len(cases)} tests failed. {name}: {reason}")
    if left:
        raise NotRunError(f"{passed} tests passed, and it ran out of time for {len(left)}.")
    if passed == 0:
        raise NotRunError("the program skipped every test.")


def run_case(trial: Trial, case: Case, prefix: Sequence[str]) -> bool:
    """Returns false if it skipped itself."""
    programs = trial.programs
    command = [*prefix, programs.path(case.program), f"--gtest_filter={case.name}"]
    limit_s = SANITIZED_CASE_LIMIT_S if prefix else CASE_LIMIT_S
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.json")
        command += ["--gtest_brief=1", f"--gtest_output=json:{path}"]
        programs.run(command, device_choice(trial), limit_s).require_success()
        suites = read_report(path)["testsuites"]
    return any(test["result"] == "COMPLETED" for suite in suites for test in suite["testsuite"])
