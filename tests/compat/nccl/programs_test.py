"""The layer's symbols, and trainer.c across processes: linked to the layer, or to NCCL under it.

CMakeLists.txt gives the layer's file and NCCL's header in the environment.
"""

import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

LOOPBACK = {"COLLECTIVES_INTERFACE": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0"}
PATIENCE_S = 120

# What nccl-tests uses of NCCL's other headers, and of later releases.
BEYOND_THE_HEADER = """ncclCommGetUniqueId ncclCommGrow ncclCommQueryProperties ncclDevCommCreate
    ncclDevCommDestroy ncclPutSignal ncclTeamLsa ncclTeamWorld ncclWaitSignal"""


class Exports(unittest.TestCase):
    def test_are_all_of_the_header_and_nothing_but_nccl(self) -> None:
        command = ["nm", "--dynamic", "--defined-only", "--just-symbols", os.environ["LAYER"]]
        exported = set(subprocess.check_output(command, text=True).split())
        header = Path(os.environ["NCCL_HEADER"]).read_text()
        # The ncclParam functions are about NCCL's own settings.
        declared = set(re.findall(r"(?m)^[\w *]+ (nccl(?!Param)\w+)\(", header))
        self.assertIn("ncclAllReduce", declared)
        self.assertEqual(declared.union(BEYOND_THE_HEADER.split()) - exported, set())
        self.assertEqual([name for name in exported if not name.startswith("nccl")], [])


class Trainer(unittest.TestCase):
    def start(
        self, program: str, size: int, steps: int, **variables: str
    ) -> list[subprocess.Popen[str]]:
        id_file = Path(self.enterContext(tempfile.TemporaryDirectory()), "id")
        ranks = []
        for rank in range(size):
            process = subprocess.Popen(
                [program, str(rank), str(size), str(steps), id_file],
                env=os.environ | LOOPBACK | variables,
                stdout=subprocess.PIPE,
                text=True,
            )
            ranks.append(self.enterContext(process))
            self.addCleanup(process.kill)
        return ranks

    def expect_right(self, program: str, size: int, **variables: str) -> None:
        for process in self.start(program, size, 5, **variables):
            output, _ = process.communicate(timeout=PATIENCE_S)
            self.assertEqual(output.splitlines(), [f"step {step} is right" for step in range(5)])
            self.assertEqual(process.returncode, 0)


class Linked(Trainer):
    def test_gives_right_results_on_every_path(self) -> None:
        self.expect_right("nccl_trainer", 2)
        self.expect_right("nccl_trainer", 6)
        self.expect_right("nccl_trainer", 4, COLLECTIVES_FUSED="never")
        self.expect_right("nccl_trainer", 4, COLLECTIVES_TRANSPORT="tcp")

    def test_every_survivor_names_a_rank_that_is_killed(self) -> None:
        for victim, transport in ((0, "auto"), (3, "tcp")):
            ranks = self.start("nccl_trainer", 4, 10**6, COLLECTIVES_TRANSPORT=transport)
            doomed = ranks.pop(victim)
            assert doomed.stdout
            for step in range(3):
                self.assertEqual(doomed.stdout.readline(), f"step {step} is right\n")
            killed_at = time.monotonic()
            doomed.kill()
            for process in ranks:
                last = process.communicate(timeout=PATIENCE_S)[0].splitlines()[-1]
                self.assertRegex(last, rf"^remote error at .*rank .*pid {doomed.pid}\) died")
                self.assertEqual(process.returncode, 3)
                delay_s = float(last.split()[3].rstrip(":")) - killed_at
                print(f"A survivor knew after {1000 * delay_s:.1f} ms.")
                # No time-out is that short, so the death itself was noticed.
                self.assertLess(delay_s, 5)


class Preloaded(Trainer):
    def test_takes_the_calls_of_a_program_that_is_linked_to_nccl(self) -> None:
        # LD_PRELOAD cannot name a path that has a space.
        layer = Path(os.environ["LAYER"])
        self.expect_right(
            "nccl_trainer_on_nccl", 4, LD_PRELOAD=layer.name, LD_LIBRARY_PATH=str(layer.parent)
        )


if __name__ == "__main__":
    unittest.main()
