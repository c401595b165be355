"""`collectives run --hosts`, with one launcher on each test host."""

import json
import os
import re
import signal
import subprocess

from cluster import ClusterTest, cluster, main, shape, shell

RENDEZVOUS = "tcp://node0:7000"
HEARTBEAT_MS = 3000
# No rank is ever found silent.
LONG_HEARTBEAT_MS = 60_000
KINDS = "kill", "slow", "death", "respawn", "spare", "host"


def rows_of(summary, *kinds):
    return [
        (row["kind"], row["host"] if row["kind"] == "host" else row["rank"])
        for row in summary["faults"]
        if row["kind"] in kinds
    ]


class HostsTest(ClusterTest):
    rendezvous = RENDEZVOUS

    def launch(self, index, flags, command, host=None, before=(), **variables):
        """As a pod of an Indexed Job is started."""
        variables = {
            "JOB_COMPLETION_INDEX": index,
            "COLLECTIVES_RENDEZVOUS": self.rendezvous,
            "COLLECTIVES_SECRET": "s",
        } | variables
        flags = flags.split()
        summary = self.home / f"summary{len(self.processes)}.json"
        if "--respawn" in flags or "--spares" in flags:
            flags += ["--summary", str(summary)]
        line = [*before, "collectives", "run", *flags, "--", *command]
        launcher = self.start(host or f"node{index}", line, variables)
        launcher.summary = summary
        return launcher

    def launch_all(self, hosts, flags, command):
        return [self.launch(index, f"--hosts {hosts} {flags}", command) for index in range(hosts)]

    def protect(self, heartbeat_ms=HEARTBEAT_MS, *steps):
        return ["cluster_member", "protect", str(self.home / "stop"), str(heartbeat_ms), *steps]

    def await_members(self, launchers, count, newest):
        """Until so many members have made further steps, and that id is the highest of them."""
        seen = [len(launcher.lines()) for launcher in launchers]

        def have_stepped():
            lines = [line for n, it in zip(seen, launchers, strict=True) for line in it.lines()[n:]]
            ids = [int(found[1]) for line in lines if (found := re.search(r" id (\d+) ", line))]
            active = {member for member in ids if ids.count(member) >= 3}
            return len(active) >= count and max(active) == newest

        self.wait_until(f"member {newest} steps with the others", have_stepped, launchers)

    def status(self, host, *where):
        command = ["cluster", "on", host, "collectives", "status", "--json", *where]
        environment = os.environ | {"COLLECTIVES_SECRET": "s"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return json.loads(done.stdout) if done.returncode == 0 else {"members": [], "spares": []}

    def await_spares(self, launchers, count, *where):
        where = where or ("node0", self.rendezvous)
        self.wait_until(
            "spares wait", lambda: len(self.status(*where)["spares"]) == count, launchers
        )

    def stop(self, launchers):
        (self.home / "stop").touch()
        return self.conclude(launchers)

    def conclude(self, launchers):
        """Returns the summary, which exactly one of them has printed, and on which all agree."""
        self.finish(launchers)
        verdicts = [line for it in launchers for line in it.lines("collectives run: the job ")]
        self.assertEqual(len(verdicts), 1, self.outputs())
        first, *others = (json.loads(launcher.summary.read_text()) for launcher in launchers)
        for other in others:
            for field in "plan", "finished", "calls_lost":
                self.assertEqual(first[field], other[field])
            self.assertCountEqual(rows_of(first, *KINDS), rows_of(other, *KINDS))
        return first

    def expect_the_bits_of_an_undisturbed_job(self, launchers, hosts, ranks):
        """`hosts` stand for those that the job began with, and have `ranks` each."""

        def results(job):
            return sorted(line for it in job for line in it.lines("[") if " has " in line)

        found = results(launchers)
        self.assertEqual(len(found), len(hosts) * ranks, self.outputs())
        (self.home / "stop").unlink(missing_ok=True)
        self.rendezvous = f"tcp://{hosts[0]}:7100"
        command = self.protect(LONG_HEARTBEAT_MS, found[0].split()[4])
        flags = f"--hosts {len(hosts)} -n {ranks}"
        job = [self.launch(index, flags, command, host) for index, host in enumerate(hosts)]
        self.finish(job)
        self.assertEqual(found, results(job))

    def expect_error(self, launchers, status, pattern):
        self.finish(launchers, status)
        for launcher in launchers:
            self.assertRegex("\n".join(launcher.lines()), pattern, self.outputs())


class Meeting(HostsTest):
    def test_ranks_form_one_job_at_each_kind_of_rendezvous(self):
        for rendezvous in "tcp://node1:7000", f"file://{self.home}/meet":
            self.rendezvous = rendezvous
            job = self.launch_all(2, "-n 2 --no-tag", ["cluster_member", "once"])
            self.expect_meeting(job, ["node0", "node0", "node1", "node1"])

    @shape("--hosts", "2", "--ipv6")
    def test_ranks_get_the_variables_of_torchrun(self):
        names = (
            "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE MASTER_ADDR"
        )
        words = " ".join(f"${name}" for name in [*names.split(), "MASTER_PORT$TORCHELASTIC_RUN_ID"])
        job = self.launch_all(2, "-n 2", ["sh", "-c", f"echo {words}; cluster_member once >&-"])
        self.finish(job)
        lines = sorted(line.rsplit(" ", 1) for launcher in job for line in launcher.lines())
        expected = [f"[{r}] {r} 4 {r % 2} 2 {r // 2} 2 fd77::1" for r in range(4)]
        self.assertEqual([start for start, _ in lines], expected)
        self.assertEqual(len({end for _, end in lines}), 1)

    def test_a_failure_on_one_host_ends_a_plain_job_on_all(self):
        script = "[ $RANK != 3 ] || exit 7; exec sleep 600"
        job = self.launch_all(2, "-n 2 --grace 0", ["sh", "-c", script])
        self.expect_error(job, 7, "ending the ranks that still run")

    def test_a_lost_launcher_ends_a_plain_job(self):
        job = self.launch_all(2, "-n 1 --grace 0", ["sh", "-c", "echo up; exec sleep 600"])
        self.wait_until("both run", lambda: all(it.lines() for it in job), job)
        cluster("kill", "node0")
        self.expect_error(job[1:], 1, r"host 0 \(node0\) has lost its launcher")

    def test_a_program_that_one_host_lacks_is_named_on_all(self):
        shell("node0", "cp /bin/sleep $TMPDIR/program")
        job = self.launch_all(2, "-n 1", [os.environ["TMPDIR"] + "/program", "600"])
        self.expect_error(job, 127, r"host 1 \(node1\) cannot run")

    def test_launchers_that_disagree_say_on_what(self):
        job = [self.launch(index, f"--hosts 2 -n {index + 1}", ["true"]) for index in (0, 1)]
        self.expect_error(
            job, 2, r"disagree: host \d on node\d .* has -n \d, and host .* has -n \d"
        )

    def test_two_launchers_with_one_index_are_named(self):
        job = [self.launch(1, "--hosts 2 -n 1", ["true"], host) for host in ("node0", "node1")]
        self.expect_error(job, 2, r"two launchers are host 1: node\d \(pid \d+\) and node\d")

    def test_a_host_that_never_comes_is_named(self):
        alone = self.launch(1, "--hosts 4 -n 1 --timeout 500ms", ["true"])
        self.expect_error([alone], 1, "waited 0.5 s in vain for hosts 0, 2, 3 of 4 at tcp://node0")

    def test_another_secret_is_named_and_a_signal_ends_the_wait(self):
        first = self.launch(0, "--hosts 2 -n 1", ["true"])
        other = self.launch(1, "--hosts 2 -n 1", ["true"], COLLECTIVES_SECRET="t")
        self.expect_error([other], 1, "cannot meet the other launchers.*another secret")
        first.process.terminate()
        self.finish([first], 128 + signal.SIGTERM)


class Replacement(HostsTest):
    @shape("--hosts", "3")
    def test_faults_and_the_summary_cover_hosts_whose_clocks_differ(self):
        faults = "--fault kill:3@call=20 --fault kill:3@call=60 --fault kill:any@call=100"
        flags = f"--hosts 3 -n 2 --respawn {faults} --fault slow:5@0s+1ms"
        command = self.protect(LONG_HEARTBEAT_MS, "80")
        clock = ["unshare", "--time", "--fork", "--monotonic"]
        job = [self.launch(n, flags, command, before=[*clock, str(5000 * n)]) for n in range(3)]
        summary = self.conclude(job)
        self.assertEqual([each["strikes"] for each in summary["plan"]], [1, 1, 1, 1])
        kills = [row for row in summary["faults"] if row["kind"] == "kill"]
        self.assertEqual([(row["rank"], row["member"]) for row in kills[:2]], [(3, 3), (3, 6)])
        for row in kills:
            self.assertLess(row["time_s"] + row["recover_ms"] / 1000, summary["duration_s"] + 1)
            self.assertGreater(min(row["time_s"], row["recover_ms"]), 0)
        self.assertEqual((summary["hosts"], summary["finished_ranks"]), (3, list(range(6))))
        self.expect_the_bits_of_an_undisturbed_job(job, ["node0", "node1", "node2"], 2)

    @shape("--hosts", "4")
    def test_spares_take_the_ranks_of_the_first_host_when_it_vanishes(self):
        job = self.launch_all(3, "-n 3 --spares 1", self.protect())
        self.await_spares(job, 3)
        cluster("crash", "node0")
        # The third is one that has made up for the first two.
        self.await_members(job[1:], 9, newest=11)
        self.await_spares(job[1:], 2, "node2", self.rendezvous)
        where = "node1", "--pid", str(job[1].process.pid)
        self.assertEqual({it["host"] for it in self.status(*where)["members"]}, {"node1", "node2"})

        summary = self.stop(job[1:])
        expected = [("death", 0), ("death", 1), ("death", 2), ("host", 0)]
        self.assertCountEqual(rows_of(summary, "death", "host"), expected)
        self.expect_the_bits_of_an_undisturbed_job(job[1:], ["node3", "node1", "node2"], 3)

    @shape("--hosts", "4")
    def test_the_successor_of_the_first_host_has_its_name_and_a_new_address(self):
        def point_name_at(address):
            for host in range(4):
                line = f"(cat /run/cluster/names; echo {address} first) >/etc/hosts"
                shell(f"node{host}", line)

        point_name_at("10.77.0.1")
        self.rendezvous = "tcp://first:7000"
        flags = "-n 2 --respawn --fault kill:5@call=6"
        job = self.launch_all(3, flags, self.protect())
        self.await_members(job, 6, newest=6)
        cluster("crash", "node0")
        job[0] = self.launch(0, f"--hosts 3 {flags}", self.protect(), "node3")
        point_name_at("10.77.0.4")
        self.await_members(job, 6, newest=8)
        self.wait_until("it serves", lambda: self.status("node1", self.rendezvous)["members"], job)

        # The successor prints it, and knows what happened before its time.
        summary = self.stop(job)
        self.assertTrue(job[0].lines("collectives run: the job succeeded"), self.outputs())
        expected = [("kill", 5), ("host", 0), ("death", 0), ("death", 1)]
        self.assertCountEqual(rows_of(summary, "kill", "death", "host"), expected)
        self.expect_the_bits_of_an_undisturbed_job(job, ["node3", "node1", "node2"], 2)

    @shape("--hosts", "3")
    def test_a_job_outlives_each_of_its_launchers(self):
        self.rendezvous = f"file://{self.home}/meet"
        command = self.protect(LONG_HEARTBEAT_MS)
        job = self.launch_all(3, "-n 1 --respawn", command)
        self.await_members(job, 3, newest=2)
        twin = self.launch(1, "--hosts 3 -n 1 --respawn", command, "node2")
        self.expect_error([twin], 2, "two launchers are host 1")

        for index, end in enumerate([signal.SIGTERM, signal.SIGKILL, signal.SIGTERM]):
            job[index].process.send_signal(end)
            self.finish([job[index]], -end if end == signal.SIGKILL else 128 + end)
            job[index] = self.launch(index, "--hosts 3 -n 1 --respawn", command)
            self.await_members(job, 3, newest=3 + index)
        self.assertEqual(rows_of(self.stop(job), "host"), [("host", n) for n in range(3)])

    @shape("--hosts", "3")
    def test_a_job_that_shrinks_grows_again_with_a_successor(self):
        command = ["cluster_member", "train", str(self.home / "stop"), str(HEARTBEAT_MS)]
        job = self.launch_all(3, "-n 2 --respawn", command)
        self.await_members(job, 6, newest=5)
        cluster("kill", "node1")
        self.await_members([job[0], job[2]], 4, newest=5)
        job[1] = self.launch(1, "--hosts 3 -n 2 --respawn", command)
        self.await_members(job, 6, newest=7)
        self.assertEqual(self.stop(job)["finished"], [0, 1, 4, 5, 6, 7])

    @shape("--hosts", "3")
    def test_a_signal_to_all_launchers_ends_the_job(self):
        job = self.launch_all(3, "-n 1 --spares 1", self.protect(LONG_HEARTBEAT_MS))
        self.await_spares(job, 3)
        for launcher in job:
            launcher.process.terminate()
        self.finish(job, 128 + signal.SIGTERM)
        for launcher in job:
            self.assertEqual(
                json.loads(launcher.summary.read_text())["status"], 128 + signal.SIGTERM
            )


class Links(HostsTest):
    def test_resets_and_an_outage_between_launchers_fail_no_plain_job(self):
        # The ranks have left the library, so that only launchers are connected.
        wait = f"until [ -e {self.home}/stop ]; do sleep 0.05; done; echo ends"
        script = f"cluster_member protect none {HEARTBEAT_MS} 1 >&- && echo waits && {wait}"
        job = self.launch_all(2, "-n 1 --grace 0", ["sh", "-c", script])
        self.wait_until("both wait", lambda: all(it.lines() for it in job), job)
        for reset in range(10):
            host = f"node{reset % 2}"
            self.wait_until(
                "they are linked", lambda h=host: shell(h, "ss -HtK state established"), job
            )
        # The job ends during the outage.
        cluster("cut", "node1")
        (self.home / "stop").touch()
        shell("node0", f"sleep {0.9 * HEARTBEAT_MS / 1000}")
        cluster("heal")
        self.finish(job)
        self.assertEqual(
            [it.lines() for it in job], [[f"[{n}] waits", f"[{n}] ends"] for n in (0, 1)]
        )


if __name__ == "__main__":
    main()
