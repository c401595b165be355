"""Other projects' tests pass through the layer as they do without it, at 2, 3 and 4 ranks.

Usage: outside_suites.py FOLDER [unittest's arguments]

FOLDER is a virtual environment with mpi4py, in which its sources are unpacked. hpcc and ScaLAPACK's
tests are Debian's. `scripts/test mpi-suites` installs them all.
"""

import re
import sys
import tempfile
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path

from mpi_jobs import LAYER, Result, finish, started

FOLDER = Path(sys.argv.pop(1)).resolve()
SCALAPACK = next(Path("/usr/lib").glob("*/scalapack/openmpi-tests"))
SOLVERS = ["lu", "llt", "qr", "inv", "ls", "trd", "hrd", "brd"]


def with_first_words(text: str, replacements: dict[str, str]) -> str:
    """These input files have a value on each line, and then words that say what it is."""
    for pattern, value in replacements.items():
        text, found = re.subn(rf"(?im)^[\d \t]+(?={pattern})", f"{value} ", text)
        assert found == 1, pattern
    return text


class Suite(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def compare(
        self,
        ranks: int,
        command: Sequence[str],
        summary_of: Callable[[Result], object],
        must_take: set[str],
        policies: Sequence[str] = ("auto", "always"),
    ) -> None:
        """`summary_of` checks that a run has passed, and returns what all runs must agree on."""

        def run(*prefix: str, **variables: str) -> Result:
            variables["OMP_NUM_THREADS"] = "1"
            with started("openmpi", ranks, [*prefix, *command], self.folder, **variables) as job:
                result = finish(job, timeout=900)
            self.assertEqual(result.status, 0, result)
            return result

        expected = summary_of(run())
        for policy in policies:
            result = run(*LAYER, COLLECTIVES_MPI_TAKE=policy)
            self.assertEqual(summary_of(result), expected)
            self.assertLessEqual(must_take, set(result.taken), result)
            taken, made = sum(result.taken.values()), sum(result.calls.values())
            name = Path(command[0]).name
            print(f"{name} on {ranks} ranks, {policy}: {expected}; took {taken} of {made} calls")

    def mpi4py(self, ranks: int) -> None:
        (tests,) = FOLDER.glob("mpi4py-*/test")

        def summary_of(result: Result) -> object:
            self.assertEqual(len(re.findall(r"(?m)^OK", result.errors)), ranks, result)
            return sorted({*re.findall(r"Ran \d+ tests|skipped=\d+", result.errors)})

        files = sorted(file.stem for file in tests.glob("test_cco_*.py"))
        command = [str(FOLDER / "bin/python"), str(tests / "main.py"), "--quiet", *files]
        must_take = {"Allgather", "Allgatherv", "Allreduce", "Alltoall", "Barrier", "Bcast"}
        must_take |= {"Gather", "Reduce", "Reduce_scatter", "Reduce_scatter_block", "Scatter"}
        self.compare(ranks, command, summary_of, must_take)

    def hpcc(self, ranks: int) -> None:
        example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
        rows = 2 if ranks == 4 else 1
        values = {"Ns": "600", "Ps": str(rows), "Qs": str(ranks // rows)}
        (self.folder / "hpccinf.txt").write_text(with_first_words(example, values))

        def summary_of(_: Result) -> object:
            file = self.folder / "hpccoutf.txt"
            report = file.read_text()
            file.unlink()  # The next run would append to it.
            self.assertIn("\nSuccess=1\n", report)
            self.assertNotRegex(report, r"FAILED|\(failed\)")
            # PTRANS repeats a verdict beside its CPU time, unless that clock has not ticked.
            return f"{len(re.findall(r'(?m)^(?!CPU).*PASSED', report))} passed"

        self.compare(ranks, ["hpcc"], summary_of, {"Allreduce", "Alltoall", "Barrier", "Bcast"})

    def scalapack(self, ranks: int) -> None:
        grids = [(rows, ranks // rows) for rows in range(1, ranks + 1) if ranks % rows == 0]
        values = {
            r"number of process\w* grids": str(len(grids)),
            "values of P": " ".join(str(rows) for rows, _ in grids),
            "values of Q": " ".join(str(columns) for _, columns in grids),
        }

        def summary_of(result: Result) -> object:
            counts = dict(
                map(reversed, re.findall(r"(\d+) tests completed and (\w+)", result.output))
            )
            self.assertEqual(counts["failed"], "0", result)
            self.assertGreater(int(counts["passed"]), 0, result)
            return f"{counts['passed']} passed"

        for solver in SOLVERS:
            name = f"{solver.upper()}.dat"
            (self.folder / name).write_text(
                with_first_words((SCALAPACK / name).read_text(), values)
            )
            for precision in "dz":
                with self.subTest(precision + solver):
                    # Each test has communicators of its own, which end before they are busy.
                    command = [str(SCALAPACK / f"x{precision}{solver}")]
                    self.compare(ranks, command, summary_of, {"Allreduce", "Bcast"}, ["always"])


for suite in (Suite.mpi4py, Suite.hpcc, Suite.scalapack):
    for size in (2, 3, 4):
        setattr(Suite, f"test_{suite.__name__}_on_{size}", lambda self, s=suite, n=size: s(self, n))

if __name__ == "__main__":
    unittest.main()
