"""Jobs on hosts whose network drops, resets, damages or delays what they send.

With NETWORK_FAULTS=many, the faults are as many and as long as docs/networks.md says.
"""

import os
import random
import re
import socket
import sys
import time

from cluster import ClusterTest, cluster, main, shape, shell

MANY = os.environ.get("NETWORK_FAULTS") == "many"
HOSTS = ["node0", "node1", "node2", "node2"]
NODES = ["node0", "node1", "node2"]
MARK = b"TOP SECRET WEIGHTS"

# Writes every frame that the host sends or receives to its output.
CAPTURE = f"""
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, {socket.htons(3)}) as frames:
    frames.bind((sys.argv[2], 0))
    print("listening", flush=True)
    with open(sys.argv[1], "wb", buffering=0) as file:
        while True:
            file.write(frames.recv(1 << 17))
"""


def impair(host, rule):
    """Applies an nftables rule to each TCP packet that the host sends, at the size of a wire's."""
    shell(
        host,
        f"""ip link set eth0 gso_max_segs 1
            nft 'add table ip t; add chain ip t c {{ type filter hook output priority 0; }}
                 add rule ip t c meta l4proto tcp {rule}'""",
    )


def damage(hosts):
    """TCP accepts these packets, since nftables also mends their checksums."""
    for host in hosts:
        impair(host, "ip length > 220 numgen random mod 40 0 counter @th,1600,16 set 0x1234")


def packets_hit(host):
    return int(re.search(r"packets (\d+)", shell(host, "nft list ruleset"))[1])


class SteadyJob(ClusterTest):
    POLICY = "shrink"

    def command(self, heartbeat_ms, *more):
        stop = str(self.home / "stop")
        return ["cluster_member", "steady", stop, str(heartbeat_ms), self.POLICY, *more]

    def found(self, heartbeat_ms=10_000, *more, hosts=HOSTS, **variables):
        self.variables = {"COLLECTIVES_LOG": "warn", "COLLECTIVES_METRICS": self.home} | variables
        command = self.command(heartbeat_ms, *more)
        self.ranks = self.start_ranks(hosts, command, "tcp://node0:7000", **self.variables)
        self.expect_steps(1)

    def join(self, host):
        variables = {"COLLECTIVES_JOIN": 1, "COLLECTIVES_RENDEZVOUS": "tcp://node0:7000"}
        self.ranks.append(self.start(host, self.command(10_000), self.variables | variables))
        self.expect_steps(1)

    def expect_steps(self, count):
        goals = [len(rank.lines("step ")) + count for rank in self.ranks]

        def have_got_on():
            return all(len(r.lines("step ")) >= g for r, g in zip(self.ranks, goals, strict=True))

        self.wait_until("all have made more steps", have_got_on, self.ranks)

    def stop(self):
        """A member that sees a wrong bit, an error or a smaller group exits with 1."""
        (self.home / "stop").touch()
        self.finish(self.ranks)

    def total_of(self, metric):
        text = "".join(file.read_text() for file in self.home.glob("*.prom"))
        return sum(map(int, re.findall(rf'collectives_{metric}{{.*peer="\d+".*}} (\d+)', text)))


class UnderShrink(SteadyJob):
    @shape("--hosts", "3")
    def test_an_outage_of_nine_tenths_of_the_time_out_evicts_no_one(self):
        timeout = 10 if MANY else 4
        self.found(1000 * timeout)
        for share, host in [(0.7, "node1"), (0.8, "node2")] * MANY + [(0.9, "node0")]:
            cluster("cut", host)
            time.sleep(share * timeout)
            cluster("heal")
            self.expect_steps(5)
        self.stop()

    @shape("--hosts", "3")
    def test_connections_that_are_reset_are_made_again(self):
        self.found()
        choose = random.Random(int(os.environ.get("TEST_SEED", "1"))).choice
        for host in NODES:
            shell(host, "ss -K -tn")
        self.expect_steps(5)
        resets = 0
        while resets < (1000 if MANY else 40):
            host = choose(NODES)
            if connections := shell(host, "ss -Htn").splitlines():
                *_, local, peer = choose(connections).split()
                # It may have closed since it was listed.
                resets += bool(shell(host, f"ss -K -Htn src '{local}' dst '{peer}'"))
        self.expect_steps(5)
        self.stop()
        self.assertGreater(self.total_of("link_reconnections_total"), resets / 2)

    @shape("--hosts", "3")
    def test_one_packet_in_twenty_is_lost(self):
        for host in NODES:
            # On arrival, so that the sender's kernel does not know.
            shell(
                host,
                """ip link set eth0 gso_max_segs 1
                   nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }
                        add rule ip t c iifname eth0 numgen random mod 20 0 counter drop'""",
            )
        self.found()
        for _ in range(20 if MANY else 1):
            self.expect_steps(5)
        self.stop()
        self.assertGreater(packets_hit("node1"), 20)

    @shape("--hosts", "3")
    def test_one_packet_in_forty_is_damaged(self):
        damage(NODES)
        self.found()
        self.join("node1")
        for _ in range(40 if MANY else 1):
            self.expect_steps(5)
        self.stop()
        self.assertGreater(self.total_of("link_damaged_records_total"), 10)
        self.assertRegex(
            "\n".join(self.ranks[0].lines()), r"data from member \d \(node[12], .* arrived damaged"
        )

    @shape("--hosts", "3", "--rate", "10mbit")
    def test_a_peer_whose_data_is_arriving_is_alive(self):
        megabytes = 16 if MANY else 3
        self.found(1000, str(megabytes * 125_000), hosts=NODES)
        self.stop()


class UnderRaise(UnderShrink):
    POLICY = "raise"


class Deliveries(SteadyJob):
    def test_messages_outlive_their_sender_on_a_link_that_damages_them(self):
        damage(["node0"])
        command = ["cluster_member", "letters", str(self.home / "gone")]
        sender, receiver = self.start_ranks(["node0", "node1"], command, "tcp://node0:7000")
        self.finish([sender])
        (self.home / "gone").touch()
        self.finish([receiver])
        self.assertGreater(packets_hit("node0"), 0)

    def test_a_rank_whose_connection_to_the_rendezvous_is_reset_comes_back(self):
        hosts = ["node0", "node1", "node1"]
        job = {"COLLECTIVES_SIZE": 3, "COLLECTIVES_RENDEZVOUS": "tcp://node0:7000"}

        def start(rank):
            own = {"COLLECTIVES_RANK": rank, "COLLECTIVES_LOG": "debug"}
            return self.start(hosts[rank], ["cluster_member", "once"], job | own)

        def arrivals():
            return sum("waiting for the other ranks" in line for line in ranks[1].lines())

        ranks = [start(0), start(1)]
        self.wait_until("rank 1 waits", arrivals, ranks)
        shell("node1", "ss -K -tn")
        self.wait_until("it waits again", lambda: arrivals() == 2, ranks)
        self.expect_meeting([*ranks, start(2)], hosts)


class Encryption(SteadyJob):
    def capture(self, interface="eth0"):
        """Returns the file that gets the frames of node1."""
        file = self.home / f"capture{len(self.processes)}"
        capture = self.start("node1", [sys.executable, "-c", CAPTURE, str(file), interface])
        self.wait_until("the capture listens", capture.lines, [capture])
        return file

    def shows_payload(self, interface="eth0", **variables):
        """To a listener on node1, of calls, messages, or the state that a newcomer is sent."""
        file = self.capture(interface)
        self.found(hosts=["node0", "node1"], **variables)
        self.join("node1")
        self.expect_steps(5)
        self.stop()
        self.assertGreater(file.stat().st_size, 100_000)
        return MARK in file.read_bytes()

    def move_to(self, addresses, prefix):
        """These addresses are set aside for examples, and exist only inside this cluster."""
        for host, address in zip(["node0", "node1"], addresses, strict=True):
            shell(
                host,
                f"""ip address flush eth0; ip address add {address}/{prefix} dev eth0
                    ip route add default dev eth0; echo {addresses[0]} node0 >/etc/hosts""",
            )

    def test_private_addresses_are_not_encrypted_by_default(self):
        self.assertTrue(self.shows_payload())

    def test_always_shows_no_payload(self):
        self.assertFalse(self.shows_payload(COLLECTIVES_ENCRYPT="always"))

    def test_within_a_host_tcp_is_not_encrypted_by_default(self):
        self.assertTrue(self.shows_payload("lo", COLLECTIVES_TRANSPORT="tcp"))

    def test_always_holds_within_a_host_too(self):
        always = {"COLLECTIVES_ENCRYPT": "always", "COLLECTIVES_TRANSPORT": "tcp"}
        self.assertFalse(self.shows_payload("lo", **always))

    def test_always_holds_between_launchers_too(self):
        def shows_their_flags(encrypt):
            file = self.capture()
            job = {"COLLECTIVES_RENDEZVOUS": "tcp://node0:7000", "COLLECTIVES_ENCRYPT": encrypt}
            line = ["collectives", "run", "--hosts", "2", "-n", "1", "--", "true"]
            self.finish([self.start(f"node{n}", line, job | {"NODE_RANK": n}) for n in range(2)])
            return b"--hosts 2" in file.read_bytes()

        self.assertTrue(shows_their_flags("auto"))
        self.assertFalse(shows_their_flags("always"))

    def test_public_addresses_are_encrypted_by_default(self):
        self.move_to(["198.51.100.1", "203.0.113.1"], 24)
        self.assertFalse(self.shows_payload())

    def test_never_holds_between_public_addresses_too(self):
        self.move_to(["198.51.100.1", "203.0.113.1"], 24)
        self.assertTrue(self.shows_payload(COLLECTIVES_ENCRYPT="never"))

    def test_a_public_address_on_the_same_subnet_is_not_encrypted_by_default(self):
        self.move_to(["198.51.100.1", "198.51.100.2"], 24)
        self.assertTrue(self.shows_payload())


if __name__ == "__main__":
    main()
