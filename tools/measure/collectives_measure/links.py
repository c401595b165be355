"""The links that a sweep covers, and the rivals on each."""

import math
import os
from dataclasses import dataclass, field

from .record import Job, Rival

# By the names that collectives-bench has for them.
PEERS = {
    "mpi": "Open MPI",
    "mpich": "MPICH",
    "impi": "Intel MPI",
    "mpich5": "MPICH 5",
    "openmpi5": "Open MPI 5",
    "oneccl": "oneCCL",
    "gloo": "Gloo",
    "nccl": "NCCL",
}
# Those that scripts/install-peers installs, each with a launcher of its own.
ON_REQUEST = ("impi", "mpich5", "openmpi5", "oneccl")

# By their numbers in coll_tuned_allreduce_algorithm, from 1.
FORCED_ALGORITHMS = (
    "basic_linear",
    "nonoverlapping",
    "recursive_doubling",
    "ring",
    "segmented_ring",
    "rabenseifner",
)


@dataclass(frozen=True)
class Link:
    transport: str  # Ours.
    settings: dict[str, list[str]] = field(default_factory=dict)  # Of each peer.
    ucx_transports: str = "sm,self"
    on_cluster: bool = False
    device: str = "cpu"

    @property
    def needs_mpirun(self) -> bool:
        return self.on_cluster or self.transport == "mpi"


OVER_SHM = {
    "mpi": ["vader", "ucx"],
    "mpich": ["shm"],
    "impi": ["shm"],
    "mpich5": ["shm", "cma"],
    "openmpi5": ["sm", "ucx", "ucc"],
    "oneccl": ["mpi", "ofi"],
    "gloo": ["tcp"],
}
OVER_TCP = {peer: ["tcp"] for peer in OVER_SHM} | {
    "mpi": ["tcp", "ucx"],
    "openmpi5": ["tcp", "ucx", "ucc"],
    "oneccl": ["mpi", "ofi"],
}

LINKS = {
    "shm": Link("shm", OVER_SHM),
    "tcp": Link("tcp", OVER_TCP, ucx_transports="tcp,self"),
    "mpi": Link("mpi", {"mpi": ["vader"]}),
    "mpi-tcp": Link("mpi", {"mpi": ["tcp"]}),
    "ucx": Link("ucx", {"mpi": ["ucx"]}),
    "ucx-tcp": Link("ucx", {"mpi": ["ucx"]}, ucx_transports="tcp,self"),
    "cluster": Link("auto", {"mpi": ["vader,tcp"]}, on_cluster=True),
    "cuda": Link("auto", {"nccl": ["default"]}, device="cuda"),
}


def peer_title(peer: str) -> str:
    return PEERS.get(peer, peer)


def rival_title(rival: Rival) -> str:
    return f"{peer_title(rival.peer)} {rival.setting}"


def rivals_of(job: Job, forced: bool) -> list[Rival]:
    algorithms = FORCED_ALGORITHMS if forced and job.operation == "all_reduce" else ()
    rivals = []
    for peer, settings in LINKS[job.link].settings.items():
        for name in settings:
            rivals.append(Rival(peer, name))
            if peer == "mpi":
                rivals += [Rival(peer, f"{name} {each}", forced=True) for each in algorithms]
    return rivals


def is_crowded(ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0))


def spinner_title(rival: Rival) -> str | None:
    """Its name, if it cannot be made to yield its core. Among too many ranks, each of its messages
    would wait for the end of a time slice."""
    if rival == Rival("oneccl", "ofi"):
        return rival_title(rival)
    return peer_title(rival.peer) if rival.peer == "mpich" else None


def cluster_seats(ranks: int) -> list[int]:
    """The ranks on each host that has any. mpirun fills one host after another."""
    slots = math.ceil(ranks / max(2, (ranks + 1) // 2))
    return [min(slots, ranks - first) for first in range(0, ranks, slots)]


def variables_of(link: Link) -> dict[str, str]:
    variables = {"UCX_TLS": link.ucx_transports}
    if link.on_cluster:
        return variables | {"COLLECTIVES_INTERFACE": "eth0"}
    return variables | {"COLLECTIVES_INTERFACE": "lo", "UCX_NET_DEVICES": "lo"}


def is_setting(variable: str) -> bool:
    """Whether it can change the speed of a contestant."""
    mpis = ("OMPI_MCA_", "MPIR_CVAR_", "I_MPI_")
    others = ("COLLECTIVES_", "CCL_", "NCCL_", "FI_", "UCC_", "UCX_", "GLIBC_TUNABLES")
    return variable.startswith(mpis + others)
