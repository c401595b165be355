"""The manifest of examples/kubernetes, against Kubernetes' schemas and on test hosts.

No Kubernetes runs here. `Pods` plays its part: it gives each host the name, the variables and the
command that the manifest asks for, a home of its own, and its own numbers for processes. The
stage `kubernetes` of scripts/test runs this file, with the packages that it needs.
"""

import copy
import os
import re
import shutil
import signal
import unittest
from pathlib import Path

import kubernetes_validate
import yaml
from cluster import ClusterTest, cluster, main, shape, shell

MANIFEST = (Path(__file__).parents[2] / "examples/kubernetes/job.yaml").read_text()
SERVICE, JOB = yaml.safe_load_all(MANIFEST)
POD = JOB["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
PODS = JOB["spec"]["completions"]
RANKS = PODS * int(CONTAINER["command"][CONTAINER["command"].index("-n") + 1])
HEARTBEAT_MS = 4000
OLDEST_KUBERNETES, LATEST_KUBERNETES = "1.25", "1.37"
with_a_free_host = shape("--hosts", str(PODS + 1))


def make_secrets():
    """What the command at the head of the manifest makes."""
    name, key = re.search(r"create secret generic (\S+) --from-literal=(\w+)=", MANIFEST).groups()
    return {(name, key): os.urandom(32).hex()}


def variables_of(index, secrets):
    variables = {"JOB_COMPLETION_INDEX": index, "KUBERNETES_SERVICE_HOST": "head"}
    for entry in CONTAINER["env"]:
        if source := entry.get("valueFrom", {}).get("secretKeyRef"):
            variables[entry["name"]] = secrets[source["name"], source["key"]]
        else:
            variables[entry["name"]] = entry["value"]
    return variables


class Schema(unittest.TestCase):
    @shape("--hosts", "1")
    def test_the_manifest_is_valid_and_a_misspelt_field_is_not(self):
        misspelt = copy.deepcopy(JOB)
        misspelt["spec"]["template"]["spec"]["subDomain"] = "train"
        for version in OLDEST_KUBERNETES, LATEST_KUBERNETES:
            for resource in SERVICE, JOB:
                validated = kubernetes_validate.validate(resource, version, strict=True)
                self.assertEqual(validated, version)
            with self.assertRaises(kubernetes_validate.ValidationError):
                kubernetes_validate.validate(misspelt, version, strict=True)


class Pods(ClusterTest):
    def setUp(self):
        super().setUp()
        self.secrets = make_secrets()
        self.numbers = {}  # Of the host of each index's latest pod.
        # Only so do all pods run at once, and have names.
        self.assertEqual(JOB["spec"]["completionMode"], "Indexed")
        self.assertEqual(JOB["spec"]["parallelism"], PODS)
        self.assertEqual(SERVICE["spec"]["clusterIP"], "None")
        self.assertEqual(SERVICE["metadata"]["name"], POD["spec"]["subdomain"])
        self.assertLessEqual(SERVICE["spec"]["selector"].items(), POD["metadata"]["labels"].items())

    def start_pod(self, index, number, program):
        """`program` takes the place of the manifest's."""
        self.numbers[index] = number
        host = f"node{number}"
        home = os.environ["TMPDIR"] + "/home"
        name = f"{JOB['metadata']['name']}-{index}"
        shell(host, f"echo {name} >/proc/sys/kernel/hostname; mkdir -p {home}")
        variables = variables_of(index, self.secrets) | {"HOME": home, "PATH": os.environ["PATH"]}
        contained = [shutil.which("unshare"), "--pid", "--kill-child", "--mount-proc"]
        only_these = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        return self.start(host, [*only_these, *contained, *CONTAINER["command"], *program])

    def publish_names(self):
        domain = POD["spec"]["subdomain"]
        lines = [
            f"10.77.0.{number + 1} {JOB['metadata']['name']}-{index}.{domain}\\n"
            for index, number in self.numbers.items()
        ]
        for number in self.numbers.values():
            shell(f"node{number}", f"printf '{''.join(lines)}' >/etc/hosts")

    def start_job(self, *program):
        """The names come only after the pods."""
        pods = [self.start_pod(index, index, program) for index in range(PODS)]
        self.publish_names()
        return pods

    def trainer(self, *steps):
        return ["cluster_member", "protect", str(self.home / "stop"), str(HEARTBEAT_MS), *steps]

    def await_steps(self, pods):
        def count(pod):
            return pod.log.read_text().count(f" size {RANKS}\n")

        goals = [count(pod) + 10 for pod in pods]
        self.wait_until(
            "all train",
            lambda: all(count(pod) >= goal for pod, goal in zip(pods, goals, strict=True)),
            pods,
        )

    def results_of(self, pods):
        self.finish(pods)
        text = "".join(pod.log.read_text() for pod in pods)
        results = sorted(re.findall(r"rank (\d+) after (\d+) has (\d+)", text))
        self.assertEqual(len(results), RANKS, self.outputs())
        return results

    def expect_the_bits_of_an_undisturbed_job(self, pods):
        (self.home / "stop").touch()
        results = self.results_of(pods)
        for number in self.numbers.values():
            self.assertEqual(shell(f"node{number}", "ls -A $TMPDIR/home"), "")
        cluster("heal")
        (self.home / "stop").unlink()
        self.assertEqual(self.results_of(self.start_job(*self.trainer(results[0][1]))), results)

    def first_process_of(self, pod):
        """`cluster on` and `env` have become `unshare`, whose one child it is."""
        pid = pod.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    @with_a_free_host
    def test_the_first_pod_vanishes_and_returns_at_a_new_address(self):
        first, *pods = self.start_job(*self.trainer())
        self.await_steps([first, *pods])
        cluster("cut", "node0")
        os.kill(self.first_process_of(first), signal.SIGKILL)
        # The successor finds its own name still at its predecessor's address.
        shell(f"node{PODS}", f"echo '{shell('node1', 'cat /etc/hosts')}' >/etc/hosts")
        pods.append(self.start_pod(0, PODS, self.trainer()))
        self.await_steps(pods)
        self.publish_names()
        self.await_steps(pods)
        self.expect_the_bits_of_an_undisturbed_job(pods)

    @with_a_free_host
    def test_a_pod_that_is_deleted_fails_so_that_it_gets_a_successor(self):
        first, *pods = self.start_job(*self.trainer())
        self.await_steps([first, *pods])
        os.kill(self.first_process_of(first), signal.SIGTERM)
        # The Job does not wait for the end of a pod that it replaces.
        pods.append(self.start_pod(0, PODS, self.trainer()))
        self.publish_names()
        self.wait_until("it has ended", first.has_ended, pods)
        self.assertNotEqual(first.process.returncode, 0, self.outputs())
        self.await_steps(pods)
        self.expect_the_bits_of_an_undisturbed_job(pods)

    @shape("--hosts", str(PODS), "--rate", "100mbit")
    def test_the_doctor_runs_in_place_of_the_program(self):
        pods = self.start_job("collectives", "doctor")
        self.finish(pods)
        links = PODS * (PODS - 1)
        self.assertIn(f"{links} of {links} between {PODS} hosts work", pods[0].log.read_text())


if __name__ == "__main__":
    main()
