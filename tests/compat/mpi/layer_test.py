"""MPI programs under `collectives exec --mpi`. The built programs must be in PATH."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from mpi_jobs import LAYER, Result, finish, started

FUNCTIONS = {"Allgather", "Allgatherv", "Allreduce", "Alltoall", "Alltoallv", "Barrier", "Bcast"}
FUNCTIONS |= {"Gather", "Gatherv", "Reduce", "Reduce_scatter", "Reduce_scatter_block"}
FUNCTIONS |= {"Scatter", "Scatterv"}
ALWAYS = {"COLLECTIVES_MPI_TAKE": "always"}
OTHER_REDUCTION = "the library lacks this operation or type"
NOT_BUSY = "the communicator was not yet busy"


def built(path: str) -> Path:
    return Path(shutil.which("collectives") or "").parents[1] / path


class Case(unittest.TestCase):
    abi = "openmpi"

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def job(self, ranks: int, *command: str, **variables: str) -> Result:
        with started(self.abi, ranks, [*LAYER, *command], self.folder, **variables) as launcher:
            return finish(launcher)

    def good_job(self, ranks: int, *command: str, **variables: str) -> Result:
        result = self.job(ranks, *command, **variables)
        self.assertEqual(result.status, 0, result)
        return result

    def scenario(self, name: str, **variables: str) -> Result:
        return self.good_job(2, "mpi_scenarios", name, **variables)

    def command(self, *words: str | Path, **variables: str) -> Result:
        done = subprocess.run(
            words, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True
        )
        return Result(done.returncode, done.stdout, done.stderr)


class EachAbi:
    ranks: int

    def test_random_calls_are_right_when_all_are_taken(self) -> None:
        result = self.good_job(self.ranks, f"mpi_properties_{self.abi}", "32", **ALWAYS)
        self.assertEqual(set(result.taken), FUNCTIONS)

    def test_random_calls_are_right_when_the_layer_chooses(self) -> None:
        # Open MPI 4.1's tuned MPI_Allgatherv hangs if the ranks' types differ, with no layer too.
        program = f"mpi_properties_{self.abi}"
        result = self.good_job(self.ranks, program, "24", OMPI_MCA_coll="^tuned")
        self.assertEqual(FUNCTIONS - set(result.taken), {"Alltoallv", "Gatherv", "Scatterv"})
        self.assertIn(("Allreduce", NOT_BUSY), result.calls)

    def fortran(self, *arguments: str) -> Result:
        program = f"mpi_fortran_{self.abi}"
        if not shutil.which(program):
            self.skipTest("there is no Fortran compiler")
        return self.good_job(self.ranks, program, *arguments, **ALWAYS)

    def test_fortran(self) -> None:
        expected = {(name, "taken"): self.ranks for name in FUNCTIONS}
        expected["Allreduce", OTHER_REDUCTION] = self.ranks
        self.assertEqual(self.fortran().calls, expected)

    def test_fortran_2008(self) -> None:
        expected = dict.fromkeys(["Allreduce", "Barrier", "Bcast"], self.ranks)
        self.assertEqual(self.fortran("f08").taken, expected)


class OpenMpi(EachAbi, Case):
    ranks = 3

    def test_the_input_of_a_scatter_in_place_may_be_read_only(self) -> None:
        result = self.scenario("read_only_input", **ALWAYS)
        self.assertEqual(result.taken, {"Scatter": 2, "Scatterv": 2})


class Mpich(EachAbi, Case):
    abi = "mpich"
    ranks = 2  # It spins, so more ranks than cores take minutes.

    def test_an_mpi_that_python_loads_for_itself_alone_is_found(self) -> None:
        script = """if True:
            import ctypes
            mpi, program = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_LOCAL), ctypes.CDLL(None)
            program.MPI_Init(None, None)
            program.MPI_Barrier(0x44000000)
            mpi.MPI_Finalize()"""
        self.assertEqual(self.good_job(2, sys.executable, "-c", script).taken, {"Barrier": 2})


class Rules(Case):
    def test_the_log_says_why_each_call_was_passed_on(self) -> None:
        expected = [
            ("Allgatherv", "MPI is as fast at this size"),
            ("Allreduce", "taken"),
            ("Allreduce", "the communicator has one rank"),
            ("Allreduce", "it is an intercommunicator"),
            ("Allreduce", OTHER_REDUCTION),
            ("Bcast", "there is no data"),
            ("Bcast", "an argument is invalid"),
            ("Gatherv", "not every rank knows the size"),
        ]
        self.assertEqual(self.scenario("each_reason").calls, dict.fromkeys(expected, 2))

    def test_without_the_log_it_prints_nothing(self) -> None:
        self.assertNotIn("collectives", self.scenario("one_sum", COLLECTIVES_LOG="off").errors)

    def test_a_communicator_is_taken_once_it_is_busy(self) -> None:
        expected = {
            ("Allreduce", NOT_BUSY): 2 * 1023,
            ("Allreduce", "taken"): 2 * (3000 - 1023),
            ("Barrier", NOT_BUSY): 2 * 500,
        }
        self.assertEqual(self.scenario("busy_and_brief").calls, expected)

    def test_only_so_many_communicators_are_taken_at_a_time(self) -> None:
        expected = {
            ("Allreduce", "taken"): 2 * 64,
            ("Allreduce", "too many communicators were busy"): 2 * 7,
            ("Barrier", "taken"): 2,
        }
        self.assertEqual(self.scenario("many_communicators", **ALWAYS).calls, expected)

    def test_an_mpi_that_takes_gpu_memory_keeps_its_calls_unless_told_otherwise(self) -> None:
        result = self.scenario("one_sum", I_MPI_OFFLOAD="1")
        self.assertEqual(result.calls, {("Allreduce", "this MPI takes GPU memory"): 2})
        self.assertEqual(result.errors.count("set COLLECTIVES_MPI_TAKE=always"), 1)
        result = self.scenario("one_sum", I_MPI_OFFLOAD="1", **ALWAYS)
        self.assertEqual(result.taken, {"Allreduce": 2})


class Telemetry(Case):
    def test_status_and_stragglers_name_the_late_rank(self) -> None:
        command = [*LAYER, "mpi_scenarios", "late_rank"]
        with started(self.abi, 2, command, self.folder, COLLECTIVES_TRACE="traces") as launcher:
            pid = launcher.stdout.readline().strip()
            deadline = time.monotonic() + 60
            status = ""
            while "The others wait for member 1." not in status:
                self.assertLess(time.monotonic(), deadline, status)
                status = self.command("collectives", "status", "--pid", pid).output
            self.assertIn("in all_reduce #21 of MPI_COMM_WORLD", status)
            (self.folder / "go").touch()
            self.assertEqual(finish(launcher).taken, {"Allreduce": 42})
        report = json.loads(self.command("collectives", "stragglers", "--json", "traces").output)
        named = [(g["name"], one["member"]) for g in report["groups"] for one in g["stragglers"]]
        self.assertEqual(named, [("MPI_COMM_WORLD", 1)])

    def test_the_program_may_use_the_library_itself(self) -> None:
        self.assertEqual(self.scenario("own_communicator").taken["Allreduce"], 6)

    def test_the_library_may_be_what_starts_mpi(self) -> None:
        result = self.good_job(2, "mpi_scenarios", COLLECTIVES_TRANSPORT="mpi")
        self.assertEqual(result.taken["Allreduce"], 2)


class Errors(Case):
    def test_different_counts_are_an_error_that_names_them(self) -> None:
        errors = self.scenario("different_counts").errors
        self.assertRegex(errors, r"collectives: MPI_Allreduce failed: .*[34] x f32.*[34] x f32")

    def test_a_bad_setting_ends_the_job(self) -> None:
        for name, words in [
            ("COLLECTIVES_MPI_TAKE", 'is "most", but must be auto or always'),
            ("COLLECTIVES_LOG", "COLLECTIVES_LOG"),
        ]:
            with self.subTest(name):
                result = self.job(2, "mpi_scenarios", "one_sum", **{name: "most"})
                self.assertEqual(result.status, 1)
                self.assertRegex(result.errors, f"the MPI layer cannot start: .*{words}")

    def test_a_setting_that_only_some_ranks_have_ends_the_job(self) -> None:
        script = '[ $OMPI_COMM_WORLD_RANK = 0 ] && export COLLECTIVES_MPI_TAKE=always; exec "$@"'
        result = self.job(2, "sh", "-c", script, "sh", "mpi_scenarios", "one_sum")
        self.assertEqual(result.status, 1)
        self.assertIn("COLLECTIVES_MPI_TAKE is always on some ranks only", result.errors)

    def test_an_mpi_of_another_abi_gets_every_call(self) -> None:
        script = """if True:
            import ctypes, sys
            mpi, program = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
            print(program.MPI_Init(None, None), program.MPI_Barrier(41))"""
        result = self.command(*LAYER, sys.executable, "-c", script, built("lib/libother_mpi.so"))
        self.assertEqual(result.output, "0 42\n", result)
        self.assertRegex(result.errors, "takes no call, since .*libother_mpi.so has neither")


class Exec(Case):
    def install(self, prefix: str, *layers: str) -> Path:
        """A copy of the command and the library, with the MPI layer's file under those names."""
        root = self.folder / prefix
        (root / "lib/collectives").mkdir(parents=True)
        (root / "bin").mkdir()
        for layer in layers:
            file = root / f"lib/collectives/libcollectives_{layer}.so"
            shutil.copy(built("lib/collectives/libcollectives_mpi.so"), file)
        shutil.copy(built("lib/libcollectives.so.0"), root / "lib")
        return Path(shutil.copy(built("bin/collectives"), root / "bin"))

    def installed(self, command: Path, *words: str, **variables: str) -> Result:
        # The run path of the copy leads to the build, and this outranks it.
        folder = str(command.parents[1] / "lib")
        return self.command(command, "exec", *words, LD_LIBRARY_PATH=folder, **variables)

    def test_the_program_gets_its_arguments_and_gives_its_status(self) -> None:
        script = 'printf "[%s]" "$@"; exit 7'
        result = self.command(*LAYER, "sh", "-c", script, "sh", "--mpi", "a b", "", "--")
        self.assertEqual((result.status, result.output), (7, "[--mpi][a b][][--]"))

    def test_the_layers_come_before_what_is_preloaded_already(self) -> None:
        command = self.install("prefix", "mpi", "nccl")
        script = "echo $LD_PRELOAD $VLLM_NCCL_SO_PATH"
        result = self.installed(
            command, "--mpi", "--nccl", "--", "sh", "-c", script, LD_PRELOAD="libm.so.6"
        )
        stem = (self.folder / "prefix/lib/collectives/libcollectives").resolve()
        self.assertEqual(result.output, f"{stem}_nccl.so:{stem}_mpi.so:libm.so.6 {stem}_nccl.so\n")

    def test_a_layer_that_cannot_be_preloaded_is_an_error(self) -> None:
        bare, spaced = self.install("bare"), self.install("a b", "mpi")
        for command, flag, words in [
            (bare, "--mpi", "needs lib/collectives/libcollectives_mpi.so"),
            (bare, "--nccl", "needs lib/collectives/libcollectives_nccl.so"),
            (spaced, "--mpi", "no path with a blank"),
        ]:
            with self.subTest(words):
                result = self.installed(command, flag, "--", "echo", "ran")
                self.assertEqual((result.status, result.output), (1, ""))
                self.assertIn(words, result.errors)

    def test_a_bad_command_line_is_named(self) -> None:
        for words, status, error in [
            (["--", "true"], 2, "exec needs --mpi, --nccl or both"),
            (["--mpi"], 2, "exec needs a program"),
            (["--mpi", "--gloo", "--", "true"], 2, "exec has no option --gloo"),
            (["--mpi", "--", "./missing"], 127, "cannot run ./missing: No such file"),
            (["--mpi", "--", "/etc/passwd"], 126, "cannot run /etc/passwd: Permission denied"),
        ]:
            with self.subTest(error):
                result = self.command("collectives", "exec", *words)
                self.assertEqual(result.status, status)
                self.assertIn(error, result.errors)


if __name__ == "__main__":
    unittest.main()
