"""Makes a build write each versioned format. record.py does it with a release, and the tests with
today's build."""

import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
STAND_IN = "libcollectives_stand_in.so"
PLOTTED = ["sweep", "simulation", "elastic-timeout", "elastic-goodput"]


class Build:
    """Runs the programs of a build with the preset `test` in the folder `work`."""

    def __init__(self, source, build, work):
        self.source, self.build, self.work = source, build, work
        self.library = build / "lib/libcollectives.so"
        self.environment = {
            "PATH": f"{build / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(work),
            "LD_LIBRARY_PATH": f"{build / 'lib'}:{build / 'tests'}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "COLLECTIVES_INTERFACE": "lo",
        }

    def attempt(self, line, *words, **variables):
        """`line` is split at its spaces, and `words` are not."""
        return subprocess.run(
            [*line.split(), *map(str, words)],
            cwd=self.work,
            env=self.environment | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def run(self, line, *words, status=0, **variables):
        result = self.attempt(line, *words, **variables)
        assert result.returncode == status, f"{result.args}: {result.stdout}{result.stderr}"
        return result.stdout

    def printed(self, line, *words, **variables):
        return json.loads(self.run(line, *words, **variables))

    def written(self, line, *words, **variables):
        """For a command that ends with the flag which takes the file."""
        file = self.work / "written.json"
        file.unlink(missing_ok=True)
        self.run(line, *words, file.name, **variables)
        return json.loads(file.read_text())

    def exported(self):
        """The C functions, with their versions if they have any. C++ programs are built again."""
        symbols = self.run("nm --dynamic --defined-only --format=just-symbols", self.library)
        return [symbol for symbol in symbols.split() if symbol.startswith("coll_")]

    def soname(self):
        return re.search(r"soname: \[(.*)\]", self.run("readelf --dynamic", self.library))[1]


def types_in(document):
    """The names of the types at each path. The items of an array share one path."""
    found = defaultdict(set)

    def visit(value, path):
        found[path].add(type(value).__name__)
        if isinstance(value, dict):
            for key, part in value.items():
                visit(part, f"{path}.{key}")
        elif isinstance(value, list):
            for part in value:
                visit(part, f"{path}[]")

    visit(document, "")
    return {path: " ".join(sorted(found[path])) for path in sorted(found)}


def job(build):
    """Runs ./job through a kill, and leaves its traces and metrics in folders of those names."""
    launch = "collectives run -n 3 --elastic --fault kill:2@call=14 --summary summary.json -- ./job"
    build.run(launch, COLLECTIVES_TRACE="traces", COLLECTIVES_METRICS="metrics")
    records = defaultdict(list)
    for file in (build.work / "traces").iterdir():
        for record in map(json.loads, file.read_text().split("\n")[:-1]):
            records[record.get("type", "header")].append(record)
    series = defaultdict(list)
    for file in (build.work / "metrics").iterdir():
        for name, labels in re.findall(r"^(\w+)\{(.*)\} \S+$", file.read_text(), re.MULTILINE):
            series[name].append(dict(re.findall(r'(\w+)="([^"]*)"', labels)))
    summary = json.loads((build.work / "summary.json").read_text())
    return {"run": summary, "trace": dict(records), "metrics": dict(series)}


def status(build):
    """Of a job in which all but rank 0 are in a call."""
    words = ["collectives", "run", "-n", "3", "--", "./job", "hold"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(words, cwd=build.work, env=build.environment, **pipes) as launcher:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            result = build.attempt(f"collectives status --json --pid {launcher.pid}")
            if result.returncode == 0:
                report = json.loads(result.stdout)
                calls = [call for group in report["communicators"] for call in group["calls"]]
                if [(call["inside"], call["missing"]) for call in calls] == [([1, 2], [0])]:
                    return report
            time.sleep(0.05)
    raise AssertionError(f"the job never waited for rank 0: {result.stdout}{result.stderr}")


def readings(build, traces):
    """What the commands make of a folder of traces."""
    return {
        "traffic": build.printed("collectives traffic --json --gpus-per-node 1", traces),
        "stragglers": build.printed("collectives stragglers --json", traces),
        "timeline": build.printed("collectives timeline", traces),
    }


def commands(build):
    bench = "collectives run -n 3 --elastic -- collectives-bench all_reduce --on-failure shrink"
    brief = "--sizes 8,1K --batches 2"
    llama = build.source / "examples/mesh/llama-8b.json"
    return {
        "explain": build.printed("collectives explain all_reduce -n 4 --bytes 1K --rank 1 --json"),
        "plan": build.printed("collectives plan -n 8 --sequence 4K --json", llama),
        "simulation": build.printed(
            "collectives simulate all_reduce --preset nvlink-ib --ranks 8,16 --sizes 8,1M"
            " --slow-rank 1:2 --json"
        ),
        "status": status(build),
        "bench": build.written(f"{bench} {brief} -n 2 --single-calls 2 --against raise --json"),
        "bench-duration": build.written(f"{bench} --duration 1s --fault kill:2@call=1 --json"),
        "sweep": build.written(
            f"collectives sweep {brief} --iters 2 --runs 1 --ranks 2 --links shm --peers mpi"
            " --operation all_reduce --algorithm auto,ring --json"
        ),
    }


def experiments(build):
    """The benchmarks that are not installed. They take about a minute."""
    (measure,) = build.source.glob("benchmarks/**/elastic/measure.py")
    documents = {
        f"elastic-{name}": build.written(
            "python3", measure, name, "--quick", "--bin", build.build / "bin", "--json"
        )
        for name in ("recovery", "overhead", "timeout", "goodput")
    }
    for name in ("reductions --sources 2", "fused --ranks 2"):
        documents[f"device-bench-{name.split()[0]}"] = build.printed(
            f"collectives-device-bench {name} --sizes 1K -d f32 -n 1 --batches 1",
            LD_PRELOAD=STAND_IN,
        )
    check = [build.source / "scripts/gpu-check", "--build", build.build, "--stand-in"]
    # A rehearsal settles no claim, for which the status is 3.
    documents["gpu-check"] = build.written(
        "bash", *check, "--only=fused_threads", "--json", status=3
    )
    return documents
