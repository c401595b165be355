"""scripts/gpu-check without a GPU: its rehearsal on the stand-in, and its verdicts on mocks.

Usage: gpu_check_test.py BUILD_DIRECTORY [unittest's arguments]
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[3]
sys.path.insert(0, str(ROOT / "tools"))

from gpu_check import pack, suites  # noqa: E402
from gpu_check.claims import CHECK_S, CLAIMS  # noqa: E402
from gpu_check.log import Log  # noqa: E402
from gpu_check.programs import FailedError, Programs  # noqa: E402
from gpu_check.trials import Trial  # noqa: E402

CHECK = ROOT / "scripts/gpu-check"
BUILD = Path(sys.argv.pop(1))
STAND_IN = "tests/libcollectives_stand_in.so"

# Each mock is a Python program that starts with this.
PRELUDE = f"""#!{sys.executable}
import json, os, signal, sys
def after(flag): return sys.argv[sys.argv.index(flag) + 1]
def be_tests(**results):
    if "--gtest_list_tests" in sys.argv:
        print("Running main()", "On/Suite.", *(f"  {{name}}  # 1" for name in results), sep="\\n")
        sys.exit()
    result = results[sys.argv[1].removeprefix("--gtest_filter=On/Suite.")]
    if result == "HANGS": signal.pause()
    if result == "BREAKS": sys.exit("it broke")
    if result == "SILENT": sys.exit()
    with open(sys.argv[-1].removeprefix("--gtest_output=json:"), "w") as file:
        json.dump(dict(testsuites=[dict(testsuite=[dict(result=result)])]), file)
"""


class Check(unittest.TestCase):
    """Has a build folder of its own, which the test fills."""

    def setUp(self):
        self.build = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.build / "bin").mkdir()
        (self.build / "tests").mkdir()
        self.variables = {
            "PATH": f"{self.build}/bin:{os.environ['PATH']}",
            "CUDA_MPS_PIPE_DIRECTORY": str(self.build),
        }

    def borrow_programs(self):
        for name in ("collectives", "collectives-bench", "collectives-device-bench"):
            (self.build / "bin" / name).symlink_to(BUILD / "bin" / name)
        (self.build / STAND_IN).symlink_to(BUILD / STAND_IN)

    def mock(self, name, body):
        path = self.build / "bin" / name
        path.unlink(missing_ok=True)
        path.write_text(PRELUDE + body + "\n")
        path.chmod(0o755)

    def launch(self, *flags):
        command = [CHECK, "--build", self.build, *flags]
        environment = os.environ | self.variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def check(self, status, *flags):
        self.done = self.launch(*flags)
        self.assertEqual(self.done.returncode, status, self.done.stdout + self.done.stderr)
        self.report = json.loads((self.build / "gpu-check.json").read_text())
        return {claim["name"]: claim for claim in self.report["claims"]}

    def logged(self):
        return [*map(json.loads, (self.build / "gpu-check.jsonl").read_text().splitlines())]

    def expect(self, verdict, status, words=None):
        self.assertEqual(verdict["status"], status, verdict)
        if words:
            self.assertIn(words, verdict["reason"])


class WithoutGpus(Check):
    def expect_nothing_claimed(self, claims):
        self.assertEqual(self.report["totals"], {"pass": 0, "fail": 0, "not run": len(claims)})
        self.assertEqual(self.report["gpus"], [])
        self.assertEqual([claim["figures"] for claim in claims.values()], [[]] * len(claims))
        self.assertEqual(len(self.done.stderr.splitlines()), 1, self.done.stderr)

    def test_no_gpu_gives_a_report_of_claims_not_run(self):
        self.borrow_programs()
        self.variables["CUDA_VISIBLE_DEVICES"] = ""
        claims = self.check(3)
        self.assertEqual(self.report["format"], "collectives-gpu-check")
        self.assertRegex(self.done.stderr, "no GPU|did not find CUDA")
        self.assertIn("nccl_bandwidth", claims)
        self.expect_nothing_claimed(claims)

    def test_a_stand_in_that_slips_in_is_no_gpu(self):
        self.borrow_programs()
        self.variables["LD_PRELOAD"] = str(BUILD / STAND_IN)
        self.expect_nothing_claimed(self.check(3))
        self.assertIn("stand-in", self.done.stderr)

    def test_a_rehearsal_runs_the_benchmarks_and_passes_no_claim(self):
        self.borrow_programs()
        self.mock("device_kernels_test", "be_tests(One='COMPLETED')")
        noted = ["reduction_bandwidth", "nccl_latency", "memcheck_fused", "memcheck_kernels"]
        plain = ["fused_threads", "probes", "fused_across_gpus", "kill_one_gpu"]
        claims = self.check(3, "--stand-in", "--only", ",".join([*noted, *plain, "fault_tests"]))
        self.expect_nothing_claimed(claims)
        for name in noted + plain:
            self.expect(claims[name]["rehearsal"], "pass")
            self.assertEqual(claims[name]["rehearsal"]["note"] is not None, name in noted)
        self.expect(claims["fault_tests"]["rehearsal"], "not run", "is not built")

    def test_the_limits_for_one_gpu_fit_eight_minutes(self):
        self.assertLessEqual(sum(claim.limit_s for claim in CLAIMS if claim.gpus == 1), CHECK_S)
        self.assertLess(CHECK_S, 8 * 60)

    def test_a_pack_that_is_too_large_is_refused(self):
        (self.build / "bin/noise").write_bytes(os.urandom(2000))
        with self.assertRaisesRegex(SystemExit, "under 1000"):
            pack.write_archive(self.build / "bin", self.build / "pack", most_bytes=1000)
        self.assertFalse((self.build / "pack").exists())

    def test_bad_flags_get_one_line(self):
        for flags, words in (
            (["--only", "speed"], "no claim 'speed'"),
            (["--build", "/dev/null"], "holds no build"),
            (["--json", "/dev/null/report"], "cannot write"),
            (["--seconds", "0"], "at least 1"),
        ):
            done = self.launch(*flags)
            self.assertEqual(done.returncode, 2)
            self.assertRegex(done.stderr, f"^gpu-check: .*{words}.*\n$")


class WithMockGpus(Check):
    def mock_gpus(self, count, *, peers=True, share=1.0):
        uuids = [str(index) for index in range(count)]
        devices = [{"uuid": uuid, "peer_access": uuids if peers else []} for uuid in uuids]
        results = [{"type": "f32", "sources": 2, "share": value} for value in (1.0, share)]
        report = {"runtime": "mock", "are_gpus": True, "devices": devices, "results": results}
        self.mock("collectives-device-bench", f"print(json.dumps({report}))")
        self.mock("collectives", "os.execv(after('--'), sys.argv[sys.argv.index('--') + 1:])")

    def mock_bench(self, *, ratio=1.0, path="fused", members=(), wrong=0):
        cell = dict.fromkeys(("ranks", "graph", "in_place", "bytes", "time_us", "busbw_gb_s"), 1)
        cell |= {"path": path, "transport": "cuda_ipc"}
        report = cell | {
            "results": [cell | {"peers": {"nccl": {"time_us": r, "ratio": r}}} for r in (9, ratio)],
            "devices": {"time_sliced": False},
            "versions": {"nccl": "mock"},
            "peer_settings": {"nccl": []},
            "calls": 1,
            "changes": [],
            "members": members,
            "wrong": wrong,
        }
        self.mock("collectives-bench", f"json.dump({report}, open(after('--json'), 'w'))")

    def verdict(self, name, status, *flags):
        return self.check(status, "--only", name, *flags)[name]

    def test_tests_run_on_cuda_and_loopback_and_must_pass(self):
        self.mock_gpus(1)
        self.variables["COLLECTIVES_INTERFACE"] = "nowhere0"
        self.mock(
            "device_test",
            "assert os.environ['TEST_DEVICE'] == 'cuda'\n"
            "assert os.environ['COLLECTIVES_INTERFACE'] == 'lo'\n"
            "assert os.environ['NCCL_SOCKET_IFNAME'] == 'lo'\n"
            "be_tests(One='COMPLETED', Two='SKIPPED')",
        )
        figures = self.verdict("operation_tests", 0)["figures"]
        self.assertEqual(
            figures, [{"tests": 1, "skipped": ["On/Suite.Two"], "failed": [], "left": []}]
        )

        self.mock("device_test", "be_tests(One='SKIPPED')")
        self.expect(self.verdict("operation_tests", 3), "not run", "skipped every test")
        self.mock("device_test", "be_tests(One='BREAKS', Two='COMPLETED')")
        self.expect(self.verdict("operation_tests", 1), "fail", "it broke")
        self.mock("device_test", "be_tests(One='SILENT')")
        self.expect(self.verdict("operation_tests", 1), "fail", "wrote no report")

    def test_each_test_runs_once_and_then_its_other_cases(self):
        self.mock_gpus(1)
        names = [f"{test}/{path}" for test in "AB" for path in ("fused_1", "fused_2", "pinned_2")]
        self.mock("device_test", f"be_tests(**{dict.fromkeys(names, 'COMPLETED')})")
        self.mock("device_faults_test", "be_tests()")
        self.mock("device_chaos_test", "be_tests()")
        self.check(0, "--only", "operation_tests,remaining_tests")
        self.assertEqual(
            [line["name"].removeprefix("On/Suite.") for line in self.logged()[1:]],
            ["A/fused_2", "B/pinned_2", "operation_tests"]
            + ["A/fused_1", "B/fused_1", "A/pinned_2", "B/fused_2", "remaining_tests"],
        )

    def test_one_hang_loses_one_test(self):
        self.mock("device_test", "be_tests(One='HANGS', Two='COMPLETED')")
        programs = Programs(self.build, False, float("inf"))
        trial = Trial(programs, [], Log(self.build / "gpu-check.jsonl"))
        with mock.patch.object(suites, "CASE_LIMIT_S", 3), self.assertRaises(FailedError):
            suites.sample_passes(trial, "device_test")
        self.assertEqual([line["status"] for line in self.logged()], ["fail", "pass"])

    def test_results_outlast_a_check_that_is_killed(self):
        self.mock_gpus(1)
        self.mock("device_kernels_test", "be_tests(One='COMPLETED')")
        self.mock("train_cuda", "os.kill(os.getppid(), signal.SIGKILL)")
        self.assertEqual(self.launch("--only", "kernel_tests,trainer").returncode, -9)
        self.assertEqual([line["type"] for line in self.logged()], ["start", "test", "claim"])

    def test_a_torch_job_must_be_able_to_load_and_must_finish_on_every_rank(self):
        self.mock_gpus(1)
        package = self.build / "python/collectives"
        package.mkdir(parents=True)
        (self.build / "torch.py").touch()
        self.variables["PYTHONPATH"] = str(self.build)
        (package / "_native.cpython-20.so").touch()
        self.expect(self.verdict("torch_kill", 3), "not run", "cannot load")
        (package / "_native.so").touch()
        self.mock("collectives", "open(sys.argv[-1] + '/finished-0', 'w')")
        self.expect(self.verdict("torch_kill", 1), "fail", "did not finish")

    def test_torch_gets_the_nccl_layer_preloaded(self):
        self.mock_gpus(1)
        for package in ("torch.py", "collectives.py"):
            (self.build / package).touch()
        self.variables["PYTHONPATH"] = str(self.build)
        self.expect(self.verdict("torch_nccl", 3), "not run", "libcollectives_nccl.so is not built")
        (self.build / "lib").symlink_to(BUILD / "lib")
        self.mock("collectives", "sys.exit(os.environ['LD_PRELOAD'])")
        self.expect(self.verdict("torch_nccl", 1), "fail", f"\n{self.build}/lib/collectives/lib")

    def test_a_finding_of_the_sanitizer_fails(self):
        self.mock_gpus(1)
        self.mock("device_kernels_test", "be_tests(One='COMPLETED')")
        self.mock("compute-sanitizer", "sys.exit(int(after('--error-exitcode')))")
        self.expect(self.verdict("memcheck_kernels", 1), "fail", "--tool memcheck")

    def test_the_worst_cell_decides_an_aim(self):
        self.mock_gpus(2, share=0.9)
        self.expect(self.verdict("reduction_bandwidth", 0), "pass")
        self.mock_gpus(2, share=0.89)
        verdict = self.verdict("reduction_bandwidth", 1)
        self.expect(verdict, "fail", "89.0%")
        self.assertEqual(len(verdict["figures"]), 2)
        self.assertEqual(verdict["label"]["measurement"], "the kernel, as real calls launch it")

        for name, aim in (("nccl_latency", 2), ("nccl_bandwidth", 1)):
            self.mock_bench(ratio=aim)
            self.expect(self.verdict(name, 0), "pass")
            self.mock_bench(ratio=aim - 0.01)
            self.expect(self.verdict(name, 1), "fail", f"the aim is {aim}")

    def test_a_fallback_a_missed_kill_or_a_wrong_element_is_no_pass(self):
        self.mock_gpus(2)
        self.mock_bench(path="general", members=[0, 1, 2])
        self.expect(self.verdict("fused_across_gpus", 1), "fail", "took the general path")
        self.expect(self.verdict("kill_one_gpu", 1), "fail", "members [0, 1, 2]")
        self.mock_bench(members=[0, 1], wrong=5)
        self.expect(self.verdict("kill_one_gpu", 1), "fail", "5 elements")

    def test_what_the_machine_lacks_is_not_run(self):
        self.mock_gpus(1)
        self.mock("collectives-bench", "sys.exit('this build has no module for NCCL.')")
        self.expect(self.verdict("nccl_one_gpu", 3), "not run", "no module for NCCL")
        self.expect(self.verdict("nccl_latency", 3), "not run", "two GPUs")
        self.mock_gpus(2, peers=False)
        self.expect(self.verdict("fused_across_gpus", 3), "not run", "peer access")
        (self.build / "control").touch()
        self.expect(self.verdict("kill_one_gpu", 3), "not run", "MPS")

    def test_a_program_that_never_ends_does_not_hold_up_the_report(self):
        self.mock_gpus(1)
        self.mock("train_cuda", "signal.pause()")
        self.expect(self.verdict("trainer", 3, "--seconds", "1"), "not run", "ran out of time")


if __name__ == "__main__":
    unittest.main()
