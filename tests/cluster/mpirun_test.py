"""Open MPI's real mpirun, from a host that has no rank."""

import os
import re

from cluster import ELASTIC_RUN, MPIRUN_RECOVERY, ClusterTest, cluster, main, shape, shell

MPIRUN = os.environ.get("MPIRUN", "mpirun")
HOSTS = ["node0", "node0", "node1", "node1"]


class Mpirun(ClusterTest):
    def mpirun(self, *command, hosts="node0:2,node1:2"):
        flags = ["--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
        flags += ["--mca", "mpi_yield_when_idle", "1", "--host", hosts]
        return self.start(None, [MPIRUN, *flags, *command])

    def test_two_jobs_at_once_meet_without_a_key_file(self):
        shell("node0", "sed 's/10.77.0.1 /127.0.1.1 /' /run/cluster/names >/etc/hosts")
        # Each has its own folder, since two daemons of Open MPI race to make a shared one.
        jobs = []
        for name in "ab":
            (self.home / name).mkdir()
            base = ["--mca", "orte_tmpdir_base", str(self.home / name)]
            jobs.append(self.mpirun(*base, "cluster_member", "once"))
        for job in jobs:
            self.expect_meeting([job], HOSTS)
        self.assertFalse((self.home / ".collectives").exists())

    def test_pmix_alone_is_enough(self):
        # What is left is what prterun, and others that serve only PMIx, give their ranks.
        hide = ["sh", "-c", 'unset $(env | grep -o "^OMPI_[A-Za-z_]*"); exec "$@"', "sh"]
        for slots, hosts in ("node0:2,node1:2", HOSTS), ("node1:2", ["node1"] * 2):
            self.expect_meeting([self.mpirun(*hide, "cluster_member", "once", hosts=slots)], hosts)

    def test_the_program_may_start_mpi_before_or_after(self):
        for when in "before", "after":
            job = self.mpirun("cluster_member_with_mpi", when, hosts="node0:2,node1:1")
            self.finish([job])
            self.assertEqual(job.lines("sum"), ["sum and size 6 3"] * 3, self.outputs())

    @shape("--hosts", "4")
    def test_a_two_level_all_reduce_sends_the_least_and_on_several_streams(self):
        hosts = [f"node{number}" for number in range(4)]
        stop = self.home / "stop"
        slots = ",".join(f"{host}:2" for host in hosts)
        job = self.mpirun("cluster_member", "large", str(stop), hosts=slots)
        self.wait_until("all have the sum", lambda: len(job.lines("reduced")) == 8, [job])
        least = 2 * (4 - 1) / 4 * 2**26
        for host in hosts:
            self.assertAlmostEqual(int(cluster("sent", host)) / least, 1, delta=0.05)
            sent = [int(n) for n in re.findall(r"bytes_sent:(\d+)", shell(host, "ss -tin"))]
            # Four from each rank, to each peer that it sends to.
            self.assertGreaterEqual(sum(n > 2**20 for n in sent), 8, sent)
            self.assertLess(max(sent), 1.05 * least / 8, sent)
        stop.touch()
        self.finish([job])

    def test_a_newcomer_joins_an_elastic_job_at_the_rendezvous_of_its_launchers(self):
        mpirun = [MPIRUN, "--bind-to", "none", "--host", "node0,node1", *ELASTIC_RUN]
        self.expect_elastic([(None, mpirun)], ("node1", []))

    def lose_the_first_host(self, *flags):
        run = [*MPIRUN_RECOVERY, "collectives", "run", "--hosts", "3", "-n", "1", *flags]
        program = ["cluster_member", "protect", str(self.home / "stop"), "3000"]
        job = self.mpirun(*run, *program, hosts="node0,node1,node2")
        self.wait_until("it trains", lambda: job.lines("[0] step 3 "), [job])
        cluster("kill", "node0")
        return job

    @shape("--hosts", "3")
    def test_it_ends_with_a_job_that_has_outlived_a_host(self):
        job = self.lose_the_first_host("--spares", "1")
        self.wait_until("it goes on", lambda: any(" id 3 " in it for it in job.lines("[0]")), [job])
        (self.home / "stop").touch()
        self.finish([job])
        self.assertTrue(job.lines("collectives run: the job succeeded"), self.outputs())

    @shape("--hosts", "3")
    def test_it_ends_with_a_job_that_has_not(self):
        job = self.lose_the_first_host("--grace", "0")
        self.wait_until("mpirun has ended", job.has_ended)
        self.assertTrue(job.lines("collectives run: ending the ranks"), self.outputs())


if __name__ == "__main__":
    main()
