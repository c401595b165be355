"""How a job starts beside each peer, so that the peer runs at its best.

Each N and each rival gets a launch of its own, so that an MPI binds and waits as it would for a
user. All traffic stays in shared memory, on loopback, or in the test cluster's namespaces.
"""

import os
import re
from functools import cache
from pathlib import Path

from .links import (
    FORCED_ALGORITHMS,
    LINKS,
    Link,
    cluster_seats,
    is_crowded,
    is_setting,
    variables_of,
)
from .programs import Command, Programs
from .record import Job, Rival

UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
OPEN_MPI_SETTINGS = {
    "vader": {"pml": "ob1", "btl": "vader,self"},
    "sm": {"pml": "ob1", "btl": "sm,self"},
    "tcp": {"pml": "ob1", "btl": "tcp,self"},
    "vader,tcp": {"pml": "ob1", "btl": "vader,tcp,self"},
    "ucx": UCX,
    "ucc": UCX | {"coll_ucc_enable": "1", "coll_ucc_priority": "100"},
}

LIBFABRIC_ON_LOOPBACK = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}

# As in the names of the variables that choose their algorithms.
ONECCL_OPERATIONS = "ALLGATHER ALLREDUCE ALLTOALL ALLTOALLV BARRIER BCAST REDUCE REDUCE_SCATTER"


def _open_mpi_parameters(link: Link, rival: Rival | None) -> dict[str, str]:
    name, _, algorithm = (rival.setting if rival else link.settings["mpi"][0]).partition(" ")
    if not algorithm:
        return OPEN_MPI_SETTINGS[name]
    return OPEN_MPI_SETTINGS[name] | {
        "coll_tuned_use_dynamic_rules": "1",
        "coll_tuned_allreduce_algorithm": str(FORCED_ALGORITHMS.index(algorithm) + 1),
    }


def _libraries_first(prefix: Path) -> dict[str, str]:
    """The system's MPI may have a library of the same name, which the mpi transport would load."""
    folders = [f"{prefix}/lib", *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {"LD_LIBRARY_PATH": ":".join(folders)}


@cache
def _is_before_open_mpi_5(mpirun: str) -> bool:
    return bool(re.search(r"\) [1-4]\.", Command([mpirun, "--version"]).run(60).stdout))


def _under_open_mpi(
    mpirun: str, cluster: Path, link: Link, ranks: int, rival: Rival | None
) -> Command:
    # Open MPI sees neither an affinity mask, nor that the test cluster's hosts share their cores.
    parameters = {"mpi_yield_when_idle": str(int(is_crowded(ranks)))}
    if link.on_cluster:
        seats = cluster_seats(ranks)
        slots = ",".join(f"node{host}:{count}" for host, count in enumerate(seats))
        words = [str(cluster), "run", "--hosts", str(len(seats)), mpirun]
        words += ["--host", slots, "--bind-to", "none"]
    else:
        # In an allocation, it would else use the other hosts too.
        words = [mpirun, "--oversubscribe", "--host", f"localhost:{len(os.sched_getaffinity(0))}"]
        parameters["btl_tcp_if_include"] = "lo"
        if _is_before_open_mpi_5(mpirun):
            # Later launchers refuse this, and on one host connect to nothing but their ranks.
            parameters["oob_tcp_if_include"] = "lo"
        elif not is_crowded(ranks):
            # With --oversubscribe, they bind no rank unless they are told to.
            words += ["--bind-to", "core:overload-allowed"]
    words += ["--allow-run-as-root", "-n", str(ranks)]

    # The mpi transport would ask for MPI_THREAD_MULTIPLE, which slows Open MPI's own collectives.
    variables = variables_of(link) | {"OMPI_MPI_THREAD_LEVEL": "0"}
    # Only ranks on mpirun's own host inherit its environment.
    for name in sorted({*variables, *filter(is_setting, os.environ)}):
        words += ["-x", name]
    for name, value in (parameters | _open_mpi_parameters(link, rival)).items():
        words += ["--mca", name, value]
    return Command(words, variables)


def _under_mpich(mpiexec: str, link: Link, ranks: int) -> Command:
    # MPICH is built on UCX or on libfabric.
    variables = variables_of(link) | LIBFABRIC_ON_LOOPBACK
    if link.transport == "tcp":
        variables["MPIR_CVAR_NOLOCAL"] = "1"
    words = [mpiexec, "-launcher", "fork", "-hosts", "localhost", "-iface", "lo"]
    return Command([*words, "-bind-to", "core", "-n", str(ranks)], variables)


def _under_mpich_5(prefix: Path, link: Link, ranks: int, setting: str) -> Command:
    command = _under_mpich(f"{prefix}/bin/mpiexec", link, ranks)
    variables = command.variables | _libraries_first(prefix)
    variables["MPIR_CVAR_CH4_CMA_ENABLE"] = str(int(setting == "cma"))
    if link.transport == "tcp":
        # Over the TCP of its own UCX, it misreads its peers' addresses.
        variables["MPIR_CVAR_CH4_NETMOD"] = "ofi"
    if not is_crowded(ranks):
        return Command(command.words, variables)

    variables["MPIR_CVAR_CH4_PROGRESS_THROTTLE"] = "1"
    variables["MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT"] = "0"
    # Its mpiexec gives each rank a session. Linux may schedule those as groups, and a rank's yield
    # then does not reach another rank.
    return Command([f"{prefix}/bin/mpiexec.gforker", "-n", str(ranks)], variables)


def under_intel_mpi(prefix: Path, link: Link, ranks: int) -> Command:
    """It binds its ranks, and sees for itself when they must yield."""
    variables = variables_of(link) | LIBFABRIC_ON_LOOPBACK | _libraries_first(prefix)
    variables |= {
        "I_MPI_ROOT": str(prefix),
        "FI_PROVIDER_PATH": f"{prefix}/lib/libfabric",
        "I_MPI_FABRICS": "shm",
    }
    if link.transport == "tcp":
        # Without the second, its collectives still go through shared memory.
        variables |= {"I_MPI_FABRICS": "ofi", "I_MPI_COLL_INTRANODE": "pt2pt"}
    # With -hosts, even localhost, it would ask the name server.
    words = [f"{prefix}/bin/mpiexec", "-bootstrap", "fork", "-iface", "lo"]
    return Command([*words, "-ppn", str(ranks), "-n", str(ranks)], variables)


def _under_oneccl(prefix: Path, link: Link, ranks: int, setting: str) -> Command:
    command = under_intel_mpi(prefix, link, ranks)
    # A worker thread would need a second core for each rank.
    variables = {"CCL_ATL_TRANSPORT": setting, "CCL_WORKER_OFFLOAD": "0", "CCL_KVS_IFACE": "lo"}
    if setting == "ofi":
        variables["CCL_ATL_SHM"] = str(int(link.transport == "shm"))
    else:
        # It then waits inside Intel MPI's blocking calls, which can yield.
        variables["CCL_ATL_SYNC_COLL"] = "1"
        variables |= {f"CCL_{name}": "direct" for name in ONECCL_OPERATIONS.split()}
    return Command(command.words, command.variables | variables)


def launcher(programs: Programs, job: Job, rival: Rival | None) -> Command:
    """The command up to the program's name."""
    link, ranks = LINKS[job.link], job.ranks
    peer, setting = (rival.peer, rival.setting) if rival else (None, "")
    if peer == "mpi" or link.needs_mpirun:
        return _under_open_mpi(str(programs.mpirun), programs.cluster, link, ranks, rival)
    match peer:
        case "openmpi5":
            prefix = programs.prefixes[peer]
            command = _under_open_mpi(f"{prefix}/bin/mpirun", programs.cluster, link, ranks, rival)
            return Command(command.words, command.variables | _libraries_first(prefix))
        case "mpich":
            return _under_mpich(str(programs.mpiexec), link, ranks)
        case "mpich5":
            return _under_mpich_5(programs.prefixes[peer], link, ranks, setting)
        case "impi":
            return under_intel_mpi(programs.prefixes[peer], link, ranks)
        case "oneccl":
            return _under_oneccl(programs.prefixes[peer], link, ranks, setting)
    words = [str(programs.collectives), "run", "--no-tag", "-n", str(ranks), "--"]
    return Command(
        words, variables_of(link) | ({"NCCL_SOCKET_IFNAME": "lo"} if peer == "nccl" else {})
    )
