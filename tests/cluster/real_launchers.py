"""Trials with launchers that are too heavy for CI.

`scripts/test launchers` runs them. They need root.
"""

import shutil
import subprocess
from pathlib import Path

from cluster import ELASTIC_RUN, ClusterTest, main
from slurm import start_slurm

ONCE = ["cluster_member", "once"]
HOSTS = ["node0", "node0", "node1", "node1"]


class Slurm(ClusterTest):
    def setUp(self):
        super().setUp()
        start_slurm(self, 2)

    def test_each_kind_of_step(self):
        for kind in "none", "pmi2", "pmix":
            job = self.start(None, ["srun", f"--mpi={kind}", "-N2", "--ntasks-per-node=2", *ONCE])
            self.expect_meeting([job], HOSTS)

    def test_two_steps_at_once(self):
        # Each step's rank 3 waits until the other's has started.
        step = self.home / "step"
        step.write_text(
            """if [ $SLURM_PROCID = 3 ]; then
                 touch $HOME/up$SLURM_STEP_ID
                 until [ -e $HOME/up0 -a -e $HOME/up1 ]; do sleep 0.1; done
               fi
               exec cluster_member once"""
        )
        srun = f"srun --mpi=none --overlap sh {step}"
        line = f"{srun} & {srun} && wait $!"
        job = self.start(None, ["salloc", "-N2", "--ntasks-per-node=2", "sh", "-c", line])
        self.finish([job])
        ranks = sorted(line.split(" by ")[0] for line in job.lines("rank "))
        self.assertEqual(ranks, [f"rank {n // 2} of 4" for n in range(8)], self.outputs())

    def test_elastic(self):
        flags = ["--mpi=none", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"]
        job = ["srun", *flags, "-N2", "--ntasks-per-node=1", *ELASTIC_RUN]
        self.expect_elastic([(None, job)], (None, ["srun", *flags, "-N1", "-n1"]))


class Mpich(ClusterTest):
    def mpiexec(self, *command):
        return self.start(None, ["mpiexec.hydra", "-hosts", "node0:2,node1:2", "-n", "4", *command])

    def test_two_jobs_at_once(self):
        for job in [self.mpiexec(*ONCE), self.mpiexec(*ONCE)]:
            self.expect_meeting([job], HOSTS)
        self.assertFalse((self.home / ".collectives").exists())

    def test_the_program_may_start_mpi_before_or_after(self):
        here = Path(__file__).resolve().parent
        library = Path(shutil.which("cluster_member")).resolve().parents[1] / "lib"
        program = str(self.home / "program")
        flags = ["-std=c++20", f"-I{here}/../../include", f"-L{library}", f"-Wl,-rpath,{library}"]
        source = here / "member_with_mpi.cpp"
        subprocess.check_call(["mpicxx.mpich", *flags, source, "-lcollectives", "-o", program])
        for when in "before", "after":
            job = self.mpiexec("-genv", "UCX_TLS", "tcp,self", program, when)
            self.finish([job])
            self.assertEqual(job.lines("sum"), ["sum and size 10 4"] * 4, self.outputs())

    def test_elastic(self):
        mpiexec = ["mpiexec.hydra", "-hosts", "node0,node1"]
        job = [*mpiexec, "-n", "2", *ELASTIC_RUN]
        self.expect_elastic([(None, job)], (None, [*mpiexec, "-n", "1"]))


class Torchrun(ClusterTest):
    def torchrun(self, host, *flags):
        shape = ["--nnodes=2", "--nproc-per-node=2", "--no-python"]
        return self.start(host, ["torchrun", *shape, *flags, *ONCE])

    def test_static_rendezvous(self):
        agents = [
            self.torchrun(f"node{number}", f"--node-rank={number}", "--master-addr=node0")
            for number in (0, 1)
        ]
        self.expect_meeting(agents, HOSTS)

    def test_c10d_rendezvous(self):
        flags = ["--rdzv-backend=c10d", "--rdzv-endpoint=node1", "--rdzv-id=7"]
        self.expect_meeting([self.torchrun(host, *flags) for host in ("node0", "node1")], HOSTS)


if __name__ == "__main__":
    main()
