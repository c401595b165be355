"""The matrix of a real run on four hosts, against what their interfaces counted."""

import json
from collections import Counter

from cluster import ClusterTest, main, shape, shell
from logs import hosts_of, run, write_lines

HOSTS = hosts_of(8, 2)
NODES = sorted(set(HOSTS))
NCCL_NAMES = {
    "all_reduce": "AllReduce",
    "all_gather": "AllGather",
    "reduce_scatter": "ReduceScatter",
    "broadcast": "Broadcast",
    "send": "Send",
    "receive": "Recv",
}


def counters():
    """By host, bytes out and in, less the Ethernet, IP and TCP headers of their packets."""
    names = "tx_bytes tx_packets rx_bytes rx_packets"
    found = {}
    for node in NODES:
        text = shell(node, f"cd /sys/class/net/eth0/statistics; cat {names}")
        sent, packets_sent, received, packets_received = map(int, text.split())
        found[node, "out"] = sent - 66 * packets_sent
        found[node, "in"] = received - 66 * packets_received
    return found


def as_inspector_records(trace):
    """They keep nothing of `sent`, the algorithm or the member's id."""
    writer, *records = map(json.loads, trace.read_text().splitlines())
    groups = {record["group"]: record["members"] for record in records if record["type"] == "group"}
    numbers = Counter()
    for call in (r for r in records if r["type"] == "call" and r["op"] in NCCL_NAMES):
        members = groups[call["group"]]
        kind = "p2p" if "peer" in call else "coll"
        shares = len(members) if call["op"] in ("all_gather", "reduce_scatter") else 1
        # Inspector counts collectives from 0, and sends and receives from 1.
        number = numbers[call["group"], call["op"]] + (kind == "p2p")
        numbers[call["group"], call["op"]] += 1
        body = {kind: NCCL_NAMES[call["op"]], f"{kind}_sn": number}
        body[f"{kind}_msg_size_bytes"] = call["bytes"] // shares
        if "peer" in call:
            body["p2p_peer"] = members.index(call["peer"])
        header = {"id": call["group"], "rank": members.index(writer["member"])}
        header |= {"n_ranks": len(members), "nnodes": len({HOSTS[member] for member in members})}
        metadata = {"hostname": writer["host"], "pid": writer["pid"]}
        metadata["dump_timestamp_us"] = (writer["started_unix_ns"] + call["t"]) // 1000
        yield {"header": header, "metadata": metadata, f"{kind}_perf": body}


class RealRun(ClusterTest):
    def report(self, folder, *flags):
        done = run("traffic", folder, "--json", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    @shape("--hosts", "4")
    def test_the_matrix_agrees_with_the_interfaces_and_with_its_inspector_records(self):
        traces, logs = self.home / "traces", self.home / "logs"
        before = counters()
        job = self.start_ranks(HOSTS, ["traffic_job"], "tcp://node0:7000", COLLECTIVES_TRACE=traces)
        self.finish(job)
        after = counters()

        report = self.report(traces)
        self.assertEqual([place["host"] for place in report["places"]], HOSTS)
        self.assertEqual(report["left_out"], [])
        traced = Counter()
        for source, row in zip(HOSTS, report["bytes"], strict=True):
            for to, count in zip(HOSTS, row, strict=True):
                traced[source, "out"] += count * (source != to)
                traced[to, "in"] += count * (source != to)
        for link, count in traced.items():
            # Start-up, the frames' headers, and any packet that a busy machine sends again.
            self.assertGreaterEqual(after[link] - before[link], count, link)
            self.assertLess(after[link] - before[link], 1.03 * count, link)

        logs.mkdir()
        for index, trace in enumerate(traces.iterdir()):
            write_lines(logs / f"node-pid{index}.log", as_inspector_records(trace))
        modelled = self.report(logs)
        # NCCL splits a communicator without a collective, so those few bytes have no record.
        operations = [f"--operation={name}" for name in NCCL_NAMES if name != "receive"]
        self.assertEqual(modelled["bytes"], self.report(traces, *operations)["bytes"])
        self.assertEqual(modelled["places"], report["places"])


if __name__ == "__main__":
    main()
