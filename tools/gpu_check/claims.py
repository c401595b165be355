"""Everything that only a GPU can show, in the order in which it is tried."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import suites, trials

# With the time that it takes to end a program, this is under eight minutes.
CHECK_S = 470


@dataclass(frozen=True)
class Label:
    """What a claim's figures are, and how far they can be trusted."""

    measurement: str
    against: str
    shows: str


KERNELS = Label(
    "the kernel, as real calls launch it",
    "a device copy in the same run",
    "the share of memory bandwidth",
)
THREADS = Label(
    "fused kernels, N ranks in one process on N streams",
    "the same copy",
    "protocol latency and HBM traffic, not NVLink",
)
SLICED = Label(
    "N processes on the one GPU",
    "NCCL in the same shape",
    "correctness and recovery; times are time-sliced",
)
NODE = Label("one process on each GPU", "NCCL in the same shape", "speed inside this node")

KERNEL_TESTS = "device_kernels_test"


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    limit_s: int  # Those of the claims for one GPU add up to CHECK_S at most.
    trial: Callable[[trials.Trial], None]
    label: Label | None = None
    gpus: int = 1
    is_suite: bool = False  # Of tests, each with a time-out of its own.


def suite(name: str, statement: str, limit_s: int, program: str, **how: Any) -> Claim:
    trial = partial(suites.sample_passes, program=program, **how)
    return Claim(name, statement, limit_s, trial, is_suite=True)


def torch_job(job: str, statement: str, limit_s: int, **how: Any) -> Claim:
    trial = partial(trials.torch_job_passes, job=job, **how)
    return Claim(f"torch_{job}", statement, limit_s, trial)


def sanitized(tool: str) -> list[Claim]:
    finds = f"compute-sanitizer's {tool} finds nothing in"
    fused = partial(trials.fused_is_clean, tool=tool)
    return [
        Claim(f"{tool}_fused", f"{finds} a short fused run.", 5, fused),
        suite(f"{tool}_kernels", f"{finds} the kernel's tests.", 25, KERNEL_TESTS, tool=tool),
    ]


# First those that tell the most for their time, and without which the rest cannot hold.
CLAIMS = [
    suite("kernel_tests", "The kernel gives the same bits as the CPU.", 10, KERNEL_TESTS),
    Claim(
        "fused_threads",
        "Fused all-reduce is right among streams of one GPU, in graphs too.",
        10,
        trials.fused_threads_are_right,
        THREADS,
    ),
    Claim(
        "probes",
        "Flags in pinned memory pass both ways, and every call ends once the GPU is let go.",
        8,
        trials.probes_finish,
    ),
    Claim(
        "trainer", "The example trainer's loss matches one process's.", 5, trials.trainer_matches
    ),
    Claim(
        "reduction_bandwidth",
        "Large reductions reach 90% of a device copy's bandwidth.",
        6,
        trials.reductions_keep_up,
        KERNELS,
    ),
    Claim(
        "fused_across_gpus",
        "Kernels that wait for each other are right across GPUs, in graphs too.",
        30,
        partial(trials.right_across_gpus, path="fused"),
        gpus=2,
    ),
    Claim(
        "nccl_latency",
        "Across GPUs, all-reduce takes at most half of NCCL's time up to 1 MiB.",
        45,
        partial(trials.beats_nccl, sizes=trials.LATENCY_SIZES, least_ratio=2, variables={}),
        NODE,
        gpus=2,
    ),
    Claim(
        "nccl_bandwidth",
        "Across GPUs, all-reduce has the bandwidth of NCCL's ring above 1 MiB.",
        45,
        partial(
            trials.beats_nccl,
            sizes=trials.BANDWIDTH_SIZES,
            least_ratio=1,
            variables={"NCCL_ALGO": "Ring"},
        ),
        NODE,
        gpus=2,
    ),
    Claim(
        "kill_one_gpu",
        "Processes on one GPU go on with right results when one is killed.",
        10,
        partial(trials.survives_a_kill, across_gpus=False),
        SLICED,
    ),
    # The first also pays for reading torch from a cold disk.
    torch_job("ddp", "DDP's gradients match one process's.", 25),
    torch_job(
        "batch_isend_irecv",
        "A batch that lists its receives first finishes on one hardware queue.",
        10,
        variables=trials.ONE_QUEUE,
    ),
    torch_job(
        "graph",
        "torch's collectives, sends and receives are right in the replays of a graph.",
        10,
        unrehearsed=", with no capture",
    ),
    torch_job(
        "fsdp2",
        "FSDP2's gradients match one process's, and its memory stays low while the host is ahead.",
        12,
        unrehearsed=", whose memory is not measured",
    ),
    torch_job("kill", "ElasticDataParallel outlives a kill inside backward().", 15),
    torch_job("replace", "FSDP2 ends with the same bits when a killed rank is replaced.", 18),
    torch_job(
        "nccl",
        'torch\'s "nccl" back end is right on the NCCL layer, in DDP, messages and graphs.',
        12,
        unrehearsed=" and this library's back end. Only torch's unique id came from the layer",
    ),
    torch_job("arrays", "The package's own calls and the expert exchange take CUDA arrays.", 10),
    suite(
        "transfer_tests",
        "Sends and receives match, alone, in batches and in graphs.",
        10,
        "device_test",
        suites="Transfers",
        kills=True,
    ),
    suite(
        "graph_tests",
        "Graphs are replayed among other calls, and keep their programs.",
        12,
        "device_test",
        suites="Graphs|Programs",
    ),
    suite(
        "allocation_tests",
        "Peers use allocated memory in place.",
        8,
        "device_test",
        suites="Allocat",
        kills=True,
    ),
    suite(
        "operation_tests",
        "Every operation is right, fused or cut at its waits, and through pinned memory.",
        45,
        "device_test",
        suites="(?!Transfers|Graphs|Programs|Allocat)",
        kills=True,
    ),
    suite(
        "fault_tests",
        "A failure ends waiting kernels, and the group forms again.",
        40,
        "device_faults_test",
        kills=True,
    ),
    Claim(
        "nccl_layer_tests",
        "Programs on NCCL's interface get right results, and errors in place of hangs.",
        50,
        suites.nccl_layer_passes,
        is_suite=True,
    ),
    suite(
        "training_tests",
        "Kernels move rows, and `reshard` and `StaleSum` take device memory.",
        10,
        "training_device_test",
    ),
    Claim(
        "general_across_gpus",
        "Kernels that are cut at their waits are right across GPUs.",
        30,
        partial(trials.right_across_gpus, path="general"),
        gpus=2,
    ),
    Claim(
        "kill_across_gpus",
        "Processes on different GPUs go on with right results when one is killed.",
        20,
        partial(trials.survives_a_kill, across_gpus=True),
        gpus=2,
    ),
    Claim(
        "nccl_one_gpu",
        "Two processes on one GPU get right results, from this library and from NCCL.",
        15,
        trials.right_beside_nccl,
        SLICED,
    ),
    suite(
        "chaos_tests", "Results stay right under random kills.", 15, "device_chaos_test", kills=True
    ),
    *sanitized("memcheck"),
    *sanitized("synccheck"),
    *sanitized("racecheck"),
    Claim(
        "remaining_tests",
        "The device tests pass on all their other paths and sizes too.",
        0,
        partial(
            suites.others_pass, programs=["device_test", "device_faults_test", "device_chaos_test"]
        ),
        is_suite=True,
    ),
]
