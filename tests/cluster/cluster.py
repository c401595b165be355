"""Runs each test of a file in a cluster of its own, made by scripts/cluster.

Give the file names such as Addresses.test_ipv6_only to run only those. The built programs must be
in PATH. The cluster's end is the only clean-up: it takes every process and file of the test along.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

CLUSTER = str(Path(__file__).resolve().parents[2] / "scripts" / "cluster")
SKIPPED = 77
# What docs/clusters.md gives mpirun for a job that is to outlive a host.
MPIRUN_RECOVERY = [
    *("--enable-recovery", "--mca", "routed", "direct", "--mca", "plm_rsh_no_tree_spawn", "1"),
    *("--mca", "oob_tcp_keepalive_time", "10", "--mca", "oob_tcp_keepalive_intvl", "2"),
]
ELASTIC_RUN = ["collectives", "run", "--hosts", "2", "-n", "2", "--elastic", "--no-tag", "--"]
LAUNCHERS_VARIABLES = re.compile(r"COLLECTIVES_|SLURM_|PMIX?_|OMPI_COMM_|RANK$|WORLD_SIZE$")


def shape(*options):
    """Gives a test's cluster these options of `cluster run`, in place of two plain hosts."""

    def decorate(test):
        test.shape = options
        return test

    return decorate


def shell(host, line):
    command = ["cluster", "ssh", host, "set -e;", line]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def cluster(*arguments):
    command = ["cluster", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Process:
    """On a host, or with None on the head."""

    def __init__(self, host, command, variables, log, **how):
        self.name = f"{host or 'head'}: {' '.join(command)} {variables}"
        self.log = log
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        with log.open("w") as file:
            self.process = subprocess.Popen(
                ["cluster", "on", host, *command] if host else command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                **how,
            )

    def lines(self, start=""):
        whole = self.log.read_text().split("\n")[:-1]
        return [line for line in whole if line.startswith(start)]

    def has_ended(self):
        return self.process.poll() is not None


class ClusterTest(unittest.TestCase):
    limit_s = 100

    def setUp(self):
        self.home = Path.home()
        self.processes = []

    def start(self, host, command, variables=None, **how):
        log = self.home / f"log{len(self.processes)}"
        self.processes.append(Process(host, command, variables or {}, log, **how))
        return self.processes[-1]

    def start_ranks(self, hosts, command, rendezvous, **variables):
        variables |= {"COLLECTIVES_SIZE": len(hosts), "COLLECTIVES_RENDEZVOUS": rendezvous}
        return [
            self.start(host, command, variables | {"COLLECTIVES_RANK": rank})
            for rank, host in enumerate(hosts)
        ]

    def outputs(self):
        """What all have printed, but for the steps that are not the last."""
        report = []
        for process in self.processes:
            lines = process.lines()
            kept = [line for line in lines[:-1] if not line.startswith("step ")] + lines[-1:]
            report += [f"== {process.name} -> {process.process.poll()}", *kept[-30:]]
        return "\n" + "\n".join(report)

    def wait_until(self, what, condition, alive=()):
        deadline = time.monotonic() + self.limit_s
        while not condition():
            if time.monotonic() > deadline or any(process.has_ended() for process in alive):
                self.fail(f"waited in vain until {what}:{self.outputs()}")
            time.sleep(0.05)

    def finish(self, processes, status=0):
        for process in processes:
            self.wait_until("all have ended", process.has_ended)
            self.assertEqual(process.process.returncode, status, self.outputs())

    def expect_meeting(self, processes, hosts):
        """Of `cluster_member once`, whose ranks are on `hosts`."""
        self.finish(processes)

        def link(rank, peer):
            return "-" if peer == rank else "shm" if hosts[peer] == hosts[rank] else "tcp"

        size = len(hosts)
        expected = [
            f"rank {rank} of {size} by " + " ".join(link(rank, peer) for peer in range(size))
            for rank in range(size)
        ]
        found = [line for process in processes for line in process.lines("rank ")]
        self.assertCountEqual(found, expected, self.outputs())

    def expect_elastic(self, launchers, late_launcher):
        """Each is a host and the start of a command: for four founders, and for one newcomer."""
        train = ["cluster_member", "train", str(self.home / "stop"), "60000"]
        settings = {"COLLECTIVES_RENDEZVOUS": f"file://{self.home}/meet", "COLLECTIVES_SECRET": "s"}
        jobs = [self.start(host, [*start, *train], settings) for host, start in launchers]

        def count(ending):
            return sum(line.endswith(ending) for job in jobs for line in job.lines("step "))

        self.wait_until("four train", lambda: count("size 4") > 8, jobs)
        os.kill(find_members()[-1], signal.SIGKILL)
        # Enough steps for a launcher that ends the job to have begun with that.
        self.wait_until("three train", lambda: count("size 3") > 100, jobs)
        host, start = late_launcher
        jobs.append(self.start(host, [*start, *train], settings | {"COLLECTIVES_JOIN": 1}))
        self.wait_until("the newcomer trains", lambda: count("id 4 size 4") > 5, jobs)
        (self.home / "stop").touch()
        self.wait_until("all have ended", lambda: all(job.has_ended() for job in jobs))
        self.assertEqual(jobs[-1].process.returncode, 0, self.outputs())
        self.assertEqual([line for job in jobs for line in job.lines("error: ")], [])


def find_members():
    """Only the cluster's own processes are in this /proc."""
    found = []
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if name.read_text() == "cluster_member\n":
                found.append(int(name.parent.name))
    return sorted(found)


def skip_without_namespaces():
    """The script says why."""
    if subprocess.run([CLUSTER, "run", "--hosts", "1", "true"]).returncode == SKIPPED:
        print("SKIPPED: these tests need network namespaces.")
        sys.exit(SKIPPED)


def main():
    if sys.argv[1:2] == ["--inside"]:
        unittest.main(argv=[sys.argv[0], "-q", sys.argv[2]], warnings="ignore")
    skip_without_namespaces()
    module = sys.modules["__main__"]
    loader = unittest.defaultTestLoader
    names = sys.argv[1:]
    suite = (
        loader.loadTestsFromNames(names, module) if names else loader.loadTestsFromModule(module)
    )
    environment = {k: v for k, v in os.environ.items() if not LAUNCHERS_VARIABLES.match(k)}
    failed = False
    for test in (test for group in suite for test in group):
        name = test.id().removeprefix("__main__.")
        options = getattr(getattr(test, name.split(".")[-1]), "shape", ("--hosts", "2"))
        command = [CLUSTER, "run", *options, sys.executable, "-B", sys.argv[0], "--inside", name]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        print("FAILED" if result.returncode else "ok", name, flush=True)
        if result.returncode:
            failed = True
        print(result.stdout + (result.stderr if result.returncode else ""), end="", flush=True)
    sys.exit(failed)
