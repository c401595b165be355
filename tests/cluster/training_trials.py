"""The FSDP2 example on four hosts, under real launchers: it loses a rank, and then a host.

`scripts/test launchers` runs this. The commands are those of docs/clusters.md.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from cluster import MPIRUN_RECOVERY, ClusterTest, cluster, main, shape
from slurm import start_slurm

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/pytorch/language_model.py"
TRAIN = [sys.executable, "-u", str(EXAMPLE), "--steps", "75", "--batch", "2"]
RUN = ["collectives", "run", "--hosts", "4", "-n", "2"]
FAULT = ["--fault", "kill:5@call=100"]


class Training(ClusterTest):
    limit_s = 900

    def digest_of(self, jobs):
        lines = [line for job in jobs for line in job.lines("[0] done: ")]
        self.assertEqual(len(lines), 1, self.outputs())
        return lines[0]

    def train_undisturbed(self, launcher):
        job = self.start(None, [*launcher, *RUN, "--", *TRAIN])
        self.finish([job])
        return self.digest_of([job])

    def run_line(self, *flags):
        return [*RUN, *flags, *FAULT, "--summary", str(self.home / "summary.json"), "--", *TRAIN]

    def lose_a_rank_and_the_first_host(self, job):
        self.wait_until("most steps are done", lambda: job.lines("[0] step 50:"), [job])
        self.assertTrue(job.lines("collectives run: kill:5@call=100 strikes"), self.outputs())
        # If no spare was ready at the kill, the first of any host has taken that rank.
        spares = re.findall(r"pid (\d+)\) takes rank 5", "\n".join(job.lines("collectives run")))
        network = cluster("on", "node0", "readlink", "/proc/self/ns/net").strip()
        has_moved = any(os.readlink(f"/proc/{pid}/ns/net") == network for pid in spares)
        self.lost_ranks = (0, 1, 5) if has_moved else (0, 1)
        cluster("crash", "node0")

    def expect_survival(self, jobs, digest):
        summary = json.loads((self.home / "summary.json").read_text())
        self.assertEqual(summary["finished_ranks"], list(range(8)), self.outputs())
        self.assertTrue(summary["survived"])
        losses = [
            (row["kind"], row["rank"], row["host"])
            for row in summary["faults"]
            if row["kind"] not in ("spare", "respawn")
        ]
        expected = [("kill", 5, None), ("host", None, 0)]
        expected += [("death", rank, None) for rank in self.lost_ranks]
        self.assertCountEqual(losses, expected, self.outputs())
        self.assertEqual(self.digest_of(jobs), digest)
        print(digest, *(line for job in jobs for line in job.lines("collectives run")), sep="\n")

    @shape("--hosts", "4")
    def test_under_mpirun_spares_take_the_ranks(self):
        mpirun = ["mpirun", "--bind-to", "none", "--host", "node0,node1,node2,node3"]
        digest = self.train_undisturbed(mpirun)
        job = self.start(None, [*mpirun, *MPIRUN_RECOVERY, *self.run_line("--spares", "1")])
        self.lose_a_rank_and_the_first_host(job)
        self.finish([job])
        self.expect_survival([job], digest)

    def start_under_slurm(self, nodes, *flags):
        """Returns the job, once it has lost its host, and the digest that it must end with."""
        start_slurm(self, nodes)
        srun = ["srun", "--nodelist=node[0-3]", "--ntasks-per-node=1", "--mpi=none"]
        digest = self.train_undisturbed(srun)
        srun += ["--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
        job = self.start(None, [*srun, *self.run_line(*flags)])
        self.lose_a_rank_and_the_first_host(job)
        # As the controller does by itself after its SlurmdTimeout.
        subprocess.check_call(["scontrol", "update", "node=node0", "state=down", "reason=crash"])
        return job, digest

    @shape("--hosts", "4")
    def test_under_slurm_spares_take_the_ranks(self):
        job, digest = self.start_under_slurm(4, "--spares", "1")
        self.finish([job])
        self.expect_survival([job], digest)

    @shape("--hosts", "5")
    def test_under_slurm_a_successor_takes_the_ranks(self):
        os.environ["COLLECTIVES_RENDEZVOUS"] = f"file://{self.home}/meet"
        job, digest = self.start_under_slurm(5, "--respawn")
        successor = self.start(None, ["srun", *self.run_line("--respawn", "--host-index", "0")])
        self.finish([successor, job])
        self.expect_survival([job, successor], digest)


if __name__ == "__main__":
    main()
