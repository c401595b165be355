"""`collectives doctor` as every rank of a launch, on links that are limited, cut or damaged."""

import re

from cluster import ClusterTest, cluster, main, shape, shell

DOCTOR = ["collectives", "doctor"]
TCP = "tcp://node0:7000"
HOSTS = ["node0", "node1", "node2"]
# So low that the processors do not decide a link's rate.
three_hosts = shape("--hosts", "3", "--rate", "100mbit")


def filter_input(host, rule):
    chain = "add chain inet t c { type filter hook input priority 0; }"
    shell(host, f"nft 'add table inet t; {chain}; add rule inet t c {rule}'")


class Doctor(ClusterTest):
    def entry(self, doctor, label):
        found = re.search(rf"^{label} +(.*(\n .*)*)", doctor.log.read_text(), re.MULTILINE)
        return [line.strip() for line in found[1].splitlines()]

    def expect_problems(self, doctors, *patterns):
        self.finish(doctors[:1], status=1)
        self.finish(doctors[1:])
        problems = self.entry(doctors[0], "problems")
        self.assertEqual(len(problems), len(patterns), self.outputs())
        for problem, pattern in zip(problems, patterns, strict=True):
            self.assertRegex(problem, pattern)

    @three_hosts
    def test_one_rank_of_each_host_tries_every_link(self):
        doctors = self.start_ranks(["node1", "node0", "node0", "node2"], DOCTOR, TCP)
        self.finish(doctors)
        self.assertRegex(self.entry(doctors[0], "links")[0], "^6 of 6 between 3 hosts work, at ")
        self.assertEqual(self.entry(doctors[2], "links"), ["see rank 0"])
        for host in HOSTS:
            self.assertGreater(int(cluster("sent", host)), 2 * 128 * 1024)

    @three_hosts
    def test_a_host_that_sends_slowly_is_named(self):
        shell("node1", "tc qdisc replace dev eth0 root tbf rate 4mbit burst 16kb latency 50ms")
        self.expect_problems(
            self.start_ranks(HOSTS, DOCTOR, f"file://{self.home}/meet"),
            r"from node1 \(rank 1\) to node0 \(rank 0\) is slow: [\d.]+ Mbit/s, where others",
            r"from node1 \(rank 1\) to node2 \(rank 2\) is slow",
        )

    @three_hosts
    def test_a_cut_between_two_hosts_is_named_and_the_rest_are_tried(self):
        filter_input("node2", "ip saddr 10.77.0.2 drop")
        doctors = self.start_ranks(HOSTS, DOCTOR, TCP)
        self.expect_problems(
            doctors,
            r"from node1 \(rank 1\) to node2 \(rank 2\) is broken: no answer from 10.77.0.3:",
            r"from node2 \(rank 2\) to node1 \(rank 1\) is broken: no answer from 10.77.0.2:",
        )
        self.assertRegex(self.entry(doctors[0], "links")[0], "^4 of 6 ")

    @three_hosts
    def test_links_that_lose_large_packets_or_damage_them_are_named(self):
        filter_input("node1", "ip saddr 10.77.0.3 meta length > 1000 drop")
        filter_input("node2", "ip saddr 10.77.0.2 meta length > 1000 @th,1600,16 set 0x1234")
        self.expect_problems(
            self.start_ranks(HOSTS, DOCTOR, TCP),
            r"from node1 .* to node2 .* is broken: it damages data",
            r"from node2 .* to node1 .* is broken: it connects, but .* MTU",
        )

    @three_hosts
    def test_a_host_that_is_cut_off_is_named_on_both_sides(self):
        cluster("cut", "node1")
        first, alone, last = self.start_ranks(HOSTS, [*DOCTOR, "--timeout", "8s"], TCP)
        self.expect_problems([first, last], "^rank 1 of 3 did not reach the rendezvous within 8 s")
        self.assertRegex(self.entry(first, "links")[0], "^2 of 2 between 2 hosts work")
        self.expect_problems([alone], rf"^node1 \(rank 1\): cannot meet the other ranks at {TCP}")

    @three_hosts
    def test_a_host_that_is_cut_off_meanwhile_is_named(self):
        # So slow that its probe is still under way at the cut.
        shell("node1", "tc qdisc replace dev eth0 root tbf rate 200kbit burst 16kb latency 1s")
        doctors = self.start_ranks(HOSTS, [*DOCTOR, "--timeout", "6s"], TCP)
        self.wait_until("it sends", lambda: int(cluster("sent", "node1")) > 30_000, doctors)
        cluster("cut", "node1")
        self.finish(doctors, status=1)
        self.assertIn("node1 (rank 1) stopped answering", self.entry(doctors[0], "problems")[0])

    def test_a_doctor_is_not_taken_for_a_rank_of_a_job(self):
        variables = {"COLLECTIVES_SIZE": 2, "COLLECTIVES_RENDEZVOUS": TCP}
        once = ["cluster_member", "once"]
        first = self.start("node0", once, variables | {"COLLECTIVES_RANK": 0})
        variables |= {"COLLECTIVES_RANK": 1}
        self.expect_problems([self.start("node1", DOCTOR, variables)], "another secret")
        self.finish([self.start("node1", [*DOCTOR, "--local"], variables)])
        self.expect_meeting([first, self.start("node1", once, variables)], HOSTS[:2])


if __name__ == "__main__":
    main()
