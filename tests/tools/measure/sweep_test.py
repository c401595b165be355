"""`collectives sweep` on real jobs, and the arithmetic of its report on made-up figures."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from measuring import BUILD, SCRIPT, Json, MeasureTest, launch, measure, model, result, sweep_of

sys.path.insert(0, str(SCRIPT.parent))
from collectives_measure.record import read_record  # noqa: E402
from collectives_measure.summary import summarize  # noqa: E402

BRIEF = ["--links=shm", "--ranks=2", "--sizes=1K", "--runs=1", "--iters=2", "--batches=2"]
QUICK = [*BRIEF, "--operation=all_reduce"]


def needs(peer: str, launcher: str = "sh") -> object:
    found = (BUILD / f"lib/collectives/bench-{peer}.so").exists() and shutil.which(launcher)
    return unittest.skipUnless(found, f"{peer} is not installed")


class SweepTest(MeasureTest):
    def sweep(self, *flags: str, **variables: str) -> tuple[str, Json]:
        path = self.folder / "sweep.json"
        done = measure("sweep", *QUICK, *flags, "--json", path, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout, json.loads(path.read_text())


class Alone(SweepTest):
    def test_covers_the_grid_and_gives_each_cell_its_rounds_and_bytes(self) -> None:
        flags = "--links=shm,tcp --ranks=3 --sizes=12,1.5K --type=float,bf16 --placement=both"
        text, record = self.sweep("--peers=none", "--algorithm=ring,one_shot", *flags.split())
        cells = [
            (row["transport"], each["job"]["type"], row["bytes"], row["in_place"], row["algorithm"])
            for each in record["launches"]
            for row in each["results"]
        ]
        self.assertEqual((len(cells), len(set(cells))), (32, 32))
        self.assertTrue(record["complete"])
        self.assertIn("## all_reduce over tcp, bf16, in place", text)
        self.assertIn(record["launches"][0]["host"]["processor"], text)
        # A ring of three takes four rounds, in each of which the whole moves once.
        self.assertRegex(text, r"\| 3 \| 1.5 KiB \|.*\* \|.*\| 4 \| 6 KiB \|")

    def test_by_default_it_times_what_ddp_and_fsdp_call(self) -> None:
        text = measure("sweep", *BRIEF, "--peers=none").stdout
        for operation in ("all_reduce", "reduce_scatter", "all_gather"):
            self.assertIn(f"## {operation} over shm", text)

    def test_all_algorithms_of_any_operation(self) -> None:
        operations = "--operation=barrier,sendrecv,all_to_all"
        modes = ["--rewrite", "--allocated"]
        text, record = self.sweep("--peers=none", "--algorithm=all", *modes, operations)
        self.assertEqual(text.count("### Ours, by auto"), 3)
        self.assertIn(" ".join(modes), record["launches"][0]["command"])
        measured = {row["algorithm"] for row in record["launches"][2]["results"]} - {"auto"}
        self.assertEqual({row["algorithm"] for row in record["models"][1]["candidates"]}, measured)

    def test_goes_on_after_an_interruption(self) -> None:
        path = self.folder / "sweep.json"
        command = [sys.executable, SCRIPT, "sweep", *QUICK, "--peers=none", "--json", path]
        with subprocess.Popen([*command, "--runs=1000"], stderr=subprocess.PIPE, text=True) as job:
            assert job.stderr
            next(line for line in job.stderr if line.startswith("[3/1000]"))
            job.send_signal(signal.SIGTERM)
            self.assertIn("The same command goes on", job.stderr.read())
        self.assertEqual(job.returncode, 130)
        before = json.loads(path.read_text())
        self.assertFalse(before["complete"])
        self.assertGreaterEqual(len(before["launches"]), 2)

        _, after = self.sweep("--peers=none", f"--runs={len(before['launches']) + 1}")
        self.assertEqual(after["launches"][:-1], before["launches"])
        self.assertTrue(after["complete"])

    def bench_whose_ranks(self, shell_line: str) -> str:
        """The flag for a benchmark that runs that line first, in the ranks of a job."""
        (self.folder / "collectives").symlink_to(BUILD / "bin/collectives")
        bench = self.folder / "collectives-bench"
        bench.write_text(
            f'#!/bin/sh\nif [ -n "$COLLECTIVES_RANK" ]; then {shell_line}; fi\n'
            f'exec {shlex.quote(str(BUILD / "bin" / bench.name))} "$@"\n'
        )
        bench.chmod(0o755)
        return f"--bench={bench}"

    def test_ranks_get_the_environment_and_the_file_all_of_it_but_the_secret(self) -> None:
        bench = self.bench_whose_ranks('echo "$COLLECTIVES_LOG" >>"$0.log"')
        secret = "a-long-secret-for-this-job"
        variables = {"COLLECTIVES_LOG": "warn", "COLLECTIVES_SECRET": secret}
        text, record = self.sweep("--peers=none", bench, **variables)
        self.assertEqual((self.folder / "collectives-bench.log").read_text(), "warn\nwarn\n")
        self.assertEqual(record["settings"]["environment"]["COLLECTIVES_LOG"], "warn")
        self.assertNotIn(secret, text + json.dumps(record))

    def test_a_peer_runs_under_the_launcher_that_the_build_found(self) -> None:
        installation, prefix = self.folder, self.folder / "intel"
        self.folder = installation / "bin"
        modules, mpiexec = installation / "lib/collectives", prefix / "bin/mpiexec"
        for folder in (self.folder, modules, mpiexec.parent):
            folder.mkdir(parents=True)
        (modules / "bench-impi.so").touch()
        (modules / "bench-impi.prefix").write_text(str(prefix))
        flags = [*QUICK, self.bench_whose_ranks("true"), "--peers=impi", "--links=tcp"]
        self.assert_refused(measure("sweep", *flags), "scripts/install-peers impi")

        mpiexec.write_text('#!/bin/sh\necho "$I_MPI_COLL_INTRANODE on $FI_TCP_IFACE"; exit 7\n')
        mpiexec.chmod(0o755)
        done = measure("sweep", *flags)
        self.assertEqual(done.returncode, 1)
        self.assertIn("pt2pt on lo", done.stderr)

    def test_a_wrong_result_ends_it_without_a_report(self) -> None:
        bench = self.bench_whose_ranks('set -- "$@" --against "$PEER"')
        peer = str(BUILD / "lib/libcli_test_faulty_peer.so")
        done = measure("sweep", *QUICK, "--peers=none", bench, PEER=peer, FAULT="flips_a_bit")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("1 FAILED", done.stderr)

    def test_leaves_alone_a_file_that_it_cannot_go_on_from(self) -> None:
        _, record = self.sweep("--peers=none")
        for document, words in [
            (record | {"settings": record["settings"] | {"sizes": [8]}}, "differs in sizes"),
            (record | {"settings": record["settings"] | {"build_sha256": ""}}, "in build_sha256"),
            (record | {"version": 2}, "version 2"),
            (["a shopping list"], "not collectives-sweep"),
        ]:
            path = self.save("other.json", document)
            self.assert_refused(measure("sweep", *QUICK, "--peers=none", "--json", path), words)
            self.assertEqual(json.loads(path.read_text()), document)

    def test_goes_on_without_a_peer_that_has_stopped_it(self) -> None:
        _, record = self.sweep("--peers=none", "--single-calls=0")
        self.assertIsNone(record["launches"][0]["results"][0]["ours"]["single_calls"])
        stopped = record | {"settings": record["settings"] | {"peers": ["mpi"]}, "complete": False}
        self.save("sweep.json", stopped)
        _, resumed = self.sweep("--peers=none", "--runs=2")
        self.assertEqual(resumed["launches"][0], record["launches"][0])
        self.assertEqual([each["run"] for each in resumed["launches"]], [0, 1])

    def test_device_buffers_on_the_stand_in_are_labelled(self) -> None:
        stand_in = next(BUILD.glob("*/libcollectives_stand_in.so"), None)
        if stand_in is None:
            self.skipTest("the stand-in needs CUDA's headers")
        text, record = self.sweep("--links=cuda", "--rewrite", LD_PRELOAD=str(stand_in))
        self.assertIn("[no GPU]", text)
        self.assertRegex(text, "NCCL is left out|Left out beside NCCL")
        self.assertEqual(record["launches"][-1]["results"][0]["transport"], "cuda_ipc")

    def test_refuses_bad_flags_before_any_launch(self) -> None:
        for flag, words in [
            ("--sizes=1Q", "'1Q' is not a size"),
            ("--ranks=0", "from 1 to"),
            ("--links=pigeon", "'pigeon' is not among"),
            ("--operation=allreduce", "no operation 'allreduce'"),
            ("--algorithm=chain", "two_shot"),
            ("--peers=nccl", "does not race over shm"),
            ("--forced", "beside Open MPI"),
            ("--json=/dev/null/sweep.json", "cannot write"),
        ]:
            self.assert_refused(measure("sweep", *QUICK, "--peers=none", flag), words)


class Arithmetic(MeasureTest):
    def summary(self, launches: list[Json], *models: Json) -> str:
        return summarize(read_record(self.save("sweep.json", sweep_of(launches, models))))

    def test_a_ratio_is_against_the_fastest_setting_of_each_cell(self) -> None:
        text = self.summary(
            [
                launch([result(8, [1], 2), result(64, [10], 90)], 0, "mpi", "vader"),
                launch([result(8, [2], 3), result(64, [10], 80)], 0, "mpi", "ucx"),
                launch([result(8, [1], 1), result(64, [10], 99)], 0, "mpi", "ucx ring"),
                launch([result(8, [1], 50), result(64, [40], 20)], 0, "gloo"),
            ]
        )
        _, ours, own_choice, forced, _, fastest = text.split("###")
        self.assertIn("| 2 | 64 B | 10.0 | 0% |", ours)
        self.assertIn("mean 4.00x, worst cell 2.00x (N = 2, 8 B)", own_choice)
        self.assertIn("instead: geometric mean 3.46x, worst cell 1.50x", own_choice)
        self.assertIn("mean 2.83x, worst cell 1.00x", forced)
        self.assertIn("mean 1.00x, worst cell 0.50x (N = 2, 64 B)", fastest)

    def test_the_headline_names_the_fastest_peer_of_each_cell(self) -> None:
        text = self.summary(
            [
                launch([result(8, [1], 8), result(64, [10], 90)], 0, "impi"),
                launch([result(8, [5], 10), result(64, [40], 20)], 0, "openmpi5", "ucc"),
                launch([result(8, [1], 1), result(64, [10], 1)], 0, "mpi", "ucx ring"),
            ]
        )
        self.assertIn("place | 2.00x | 0.50x | N = 2, 64 B, Open MPI 5 | 1 of 2 | 1.00x |", text)
        self.assertIn("| 2 | 8.00x Intel MPI | 0.50x Open MPI 5 |", text)

    def test_the_time_is_the_median_and_the_spread_the_interquartile_range(self) -> None:
        text = self.summary([launch([result(8, [8, 9, 10, 12, 100])])])
        self.assertIn("| 2 | 8 B | 10.0 | 30% |", text)

    def test_counts_the_cells_in_which_the_selection_is_close(self) -> None:
        ring_us = {8: 90, 16: 109, 32: 120, 64: 200}
        results = [result(size, [us], algorithm="ring") for size, us in ring_us.items()]
        results += [result(size, [100], algorithm="two_shot") for size in ring_us]
        text = self.summary([launch(results)], *(model(n, "ring", "two_shot") for n in ring_us))
        self.assertIn("in 50% of 4 cells, and within 25% in 75%; at worst it takes 2.00x", text)


class BesidePeers(SweepTest):
    @needs("mpi", "ompi_info")
    def test_open_mpi_and_what_it_refuses(self) -> None:
        text, record = self.sweep("--peers=mpi", "--links=tcp", "--type=f32,bf16")
        self.assertRegex(text, r"\| 2 \| 1 KiB \|.*\| Open MPI (tcp|ucx) \|")
        self.assertEqual(text.count("each cell: geometric mean"), 1)
        self.assertIn("MPI cannot reduce bf16", text)
        self.assertIn("## all_reduce over tcp, bf16", text)
        settings = [each["rival"] and each["rival"]["setting"] for each in record["launches"]]
        self.assertEqual(settings, ["tcp", "ucx", "tcp", "ucx", None])

    @needs("mpich", "mpiexec.hydra")
    def test_mpich_runs_only_with_a_core_for_each_rank(self) -> None:
        cores = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, {min(cores)})
        text, record = self.sweep("--peers=mpich", "--ranks=1,2")
        self.assertIn("MPICH is left out at N = 2", text)
        self.assertIn("MPICH", record["launches"][0]["versions"]["mpich"])
        self.assertIsNone(record["launches"][1]["rival"])

    @needs("gloo")
    def test_gloo_passes_the_check_in_each_of_its_operations(self) -> None:
        operations = (
            "all_reduce,reduce,broadcast,gather,scatter,all_gather,all_to_all,all_to_all_v,barrier"
        )
        flags = ["--peers=gloo", "--ranks=3", "--sizes=8,100K", "--placement=both"]
        text, _ = self.sweep(*flags, "--operation", operations)
        self.assertEqual(text.count("### Against Gloo"), 12)


def loopback_packets() -> int:
    rows = (line.split() for line in Path("/proc/net/dev").read_text().splitlines())
    return next(int(row[2]) for row in rows if row[0] == "lo:")


class BesidePeersOnRequest(SweepTest):
    """Those of scripts/install-peers."""

    def race(self, peer: str, settings: int, crowded_settings: int) -> None:
        cores = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, sorted(cores)[:2])
        _, record = self.sweep(f"--peers={peer}", "--ranks=2,3", "--placement=both")
        timed = [each for each in record["launches"] if each["rival"] and each["results"]]
        beside_two = settings if len(cores) > 1 else crowded_settings
        self.assertEqual(len(timed), beside_two + crowded_settings)
        (self.folder / "sweep.json").unlink()
        self.assert_uses_tcp(peer)

    def assert_uses_tcp(self, peer: str) -> None:
        """Some take a short cut through shared memory. Ours is put there, so as to send nothing."""
        _, record = self.sweep(f"--peers={peer}", "--links=tcp", "--sizes=8", "--iters=200")
        for each in record["launches"]:
            command = each["command"].replace("--transport tcp", "--transport shm")
            before = loopback_packets()
            subprocess.run(command, shell=True, check=True, input=b"", stdout=subprocess.DEVNULL)
            self.assertGreater(loopback_packets() - before, 2 * 3 * 200, command)

    @needs("impi")
    def test_intel_mpi(self) -> None:
        self.race("impi", 1, 1)

    @needs("mpich5")
    def test_mpich_5(self) -> None:
        self.race("mpich5", 2, 2)

    @needs("openmpi5")
    def test_open_mpi_5(self) -> None:
        self.race("openmpi5", 3, 3)

    @needs("oneccl")
    def test_oneccl(self) -> None:
        self.race("oneccl", 2, 1)

    @needs("oneccl")
    def test_oneccl_passes_the_check_in_each_of_its_operations(self) -> None:
        operations = "reduce_scatter,reduce,broadcast,all_gather,all_to_all,all_to_all_v,barrier"
        flags = ["--peers=oneccl", "--sizes=8,100K", "--placement=both"]
        text, _ = self.sweep(*flags, "--operation", operations)
        self.assertEqual(text.count("### Against oneCCL"), 12)


if __name__ == "__main__":
    unittest.main()
