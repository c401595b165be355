"""Hosts that behave as pods do: names come late and move, and no home directory is shared."""

import os
import signal
from pathlib import Path

from cluster import ClusterTest, cluster, main, shape, shell

ONCE = ["cluster_member", "once"]
PAIR = ["node0", "node1"]
AT_POD = "tcp://pod:7000"
three_hosts = shape("--hosts", "3")


def publish(name, number, hosts):
    """Those hosts now resolve the name to the address of the node with that number."""
    for host in hosts:
        shell(host, f"echo 10.77.0.{number + 1} {name} >/etc/hosts")


def count_failed_lookups(host):
    """The hosts have no route to a name server."""
    names, values = shell(host, "grep ^Ip: /proc/net/snmp").splitlines()
    return int(dict(zip(names.split(), values.split(), strict=True))["OutNoRoutes"])


class Names(ClusterTest):
    def setUp(self):
        super().setUp()
        settings = self.home / "resolv.conf"
        settings.write_text("nameserver 10.99.0.1\n")
        for host in Path("/run/cluster/hosts").iterdir():
            shell(host.name, f"mount --bind {settings} /etc/resolv.conf")

    def start_rank(self, host, rank, size=2):
        variables = {"COLLECTIVES_RANK": rank, "COLLECTIVES_SIZE": size}
        return self.start(host, ONCE, variables | {"COLLECTIVES_RENDEZVOUS": AT_POD})

    def train(self):
        return ["cluster_member", "train", str(self.home / "stop"), "60000"]

    def await_size(self, members, size):
        def have_it():
            return all("".join(m.lines("step ")[-1:]).endswith(f"size {size}") for m in members)

        self.wait_until(f"{size} train", have_it, members)

    def stop(self, members):
        (self.home / "stop").touch()
        self.finish(members)

    def test_founders_wait_for_a_name(self):
        ranks = self.start_ranks(PAIR, ONCE, AT_POD)
        self.wait_until("both have asked", lambda: all(map(count_failed_lookups, PAIR)), ranks)
        publish("pod", 0, PAIR)
        self.expect_meeting(ranks, PAIR)

    @three_hosts
    def test_founders_leave_an_old_address_that_swallows_packets(self):
        publish("pod", 2, PAIR)
        shell("node1", "ip neighbour add 10.77.0.3 lladdr 02:00:00:00:00:99 dev eth0")
        ranks = self.start_ranks(PAIR, ONCE, AT_POD)
        self.wait_until("it dials", lambda: shell("node1", "ss -Htn state syn-sent"), ranks)
        publish("pod", 0, PAIR)
        self.expect_meeting(ranks, PAIR)

    @three_hosts
    def test_founders_leave_a_server_that_has_vanished_for_its_successor(self):
        publish("pod", 2, ["node1", "node2"])
        lost = self.start_rank("node2", 0, size=3)
        first = self.start(
            "node1",
            ONCE,
            {"COLLECTIVES_RANK": 1, "COLLECTIVES_SIZE": 3, "COLLECTIVES_RENDEZVOUS": AT_POD}
            | {"COLLECTIVES_LOG": "debug"},
        )
        self.wait_until("it waits", lambda: "waiting for" in first.log.read_text(), [lost, first])
        cluster("cut", "node2")
        publish("pod", 0, PAIR)
        rest = [self.start_rank("node0", 0, size=3), self.start_rank("node1", 2, size=3)]
        self.expect_meeting([first, *rest], ["node0", "node1", "node1"])

    @three_hosts
    def test_a_listed_name_that_resolves_late_is_served_and_found(self):
        listed = "tcp://10.77.0.1:7000,pod:7000"
        first, *rest = self.start_ranks([*PAIR, "node1"], self.train(), listed)
        self.await_size([first, *rest], 3)
        os.kill(first.process.pid, signal.SIGKILL)
        self.await_size(rest, 2)
        variables = {"COLLECTIVES_RENDEZVOUS": AT_POD, "COLLECTIVES_JOIN": 1}
        rest.append(self.start("node2", self.train(), variables))
        self.wait_until("it has asked", lambda: count_failed_lookups("node2"), rest)
        publish("pod", 1, ["node1", "node2"])
        self.await_size(rest, 3)
        self.stop(rest)

    def test_a_name_service_that_hangs_holds_up_neither_a_recovery_nor_the_end(self):
        publish("pod", 0, PAIR)
        members = self.start_ranks([*PAIR, "node1"], self.train(), AT_POD)
        self.await_size(members, 3)
        # A lookup now takes longer than the test may.
        (self.home / "resolv.conf").write_text(
            "nameserver 10.77.0.99\noptions timeout:30 attempts:5\n"
        )
        shell("node1", "ip neighbour add 10.77.0.99 lladdr 02:00:00:00:00:99 dev eth0")
        shell("node1", ": >/etc/hosts")
        os.kill(members.pop().process.pid, signal.SIGKILL)
        self.await_size(members, 2)
        self.wait_until("one asks", lambda: shell("node1", "ss -Hun dst 10.77.0.99"), members)
        self.stop(members)


class Pods(ClusterTest):
    def test_the_master_of_kubeflow_is_told_localhost(self):
        variables = {"WORLD_SIZE": 2, "MASTER_PORT": 23456, "KUBERNETES_SERVICE_HOST": "head"}
        pods = [
            self.start(PAIR[rank], ONCE, variables | {"RANK": rank, "MASTER_ADDR": master})
            for rank, master in enumerate(["localhost", "node0"])
        ]
        self.expect_meeting(pods, PAIR)

    def test_separate_homes_need_a_secret(self):
        for host in PAIR:
            shell(host, "mkdir $TMPDIR/home")
        own_home = os.environ["TMPDIR"] + "/home"
        _, refused = self.start_ranks(PAIR, ONCE, "tcp://node0:7000", HOME=own_home)
        self.finish([refused], status=1)
        self.assertRegex(
            refused.lines("error: ")[0],
            f"{own_home}/.collectives/key.*share no home.*COLLECTIVES_SECRET.*Kubernetes",
        )
        # As a Secret that was made from a file has it.
        pods = self.start_ranks(
            PAIR, ONCE, "tcp://node0:7001", HOME=own_home, COLLECTIVES_SECRET="s\n"
        )
        self.expect_meeting(pods, PAIR)

    def test_the_interfaces_of_gloo_and_nccl_carry_the_data(self):
        other = Path("/run/cluster/hosts/node1").read_text().strip()
        shell("node0", f"ip link add fast0 type veth peer name fast0 netns {other}")
        for number, host in enumerate(PAIR, 1):
            shell(host, f"ip address add 10.88.0.{number}/24 dev fast0; ip link set fast0 up")
        for host in PAIR:
            self.wait_until("it runs", lambda: "state UP" in shell(host, "ip link show fast0"))  # noqa: B023
        for variables in {"GLOO_SOCKET_IFNAME": "ib0,fast0"}, {"NCCL_SOCKET_IFNAME": "^eth"}:
            ranks = self.start_ranks(PAIR, ONCE, "tcp://node0:7000", **variables)
            self.expect_meeting(ranks, PAIR)
        # Four calls of 1.6 MB each.
        fast = int(shell("node1", "cat /sys/class/net/fast0/statistics/tx_bytes"))
        self.assertGreater(fast, 6_000_000)
        self.assertLess(int(cluster("sent", "node1")), 200_000)

    def test_such_a_variable_that_matches_nothing_matters_only_between_hosts(self):
        ranks = self.start_ranks(PAIR, ONCE, "tcp://node0:7000", NCCL_SOCKET_IFNAME="ib")
        self.finish(ranks, status=1)
        self.assertRegex(ranks[1].lines("error: ")[0], r'NCCL_SOCKET_IFNAME is "ib".*eth0 \(10')
        near = ["node0", "node0"]
        self.expect_meeting(
            self.start_ranks(near, ONCE, "local://a", NCCL_SOCKET_IFNAME="ib"), near
        )


if __name__ == "__main__":
    main()
