"""One rank of a claim about torch: python -m gpu_check.torch_jobs JOB cuda|cpu FOLDER.

A job raises if its claim does not hold. Rank 0 writes its figures to FOLDER/figures.json.
"""

from __future__ import annotations

import copy
import hashlib
import importlib.util
import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._distributed_c10d import FileStore
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

# Before torch 2.14, this import is also what registers the back end.
import collectives.torch
from collectives.torch import ElasticDataParallel, ElasticSampler

Figures = dict[str, Any]

STEPS = 3

# FSDP2 itself needs about six unsharded layers at once. A back end that keeps the tensors of queued
# calls needs one for each layer that the host is ahead.
FSDP_LAYERS = 32
MOST_EXTRA_LAYERS = 12
HEAD_START_CYCLES = 10**9


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


class Residual(nn.Linear):
    """Through many plain layers, the gradients would be too small to show a wrong one."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input).tanh() / 4


def make_network(layers: int, width: int, device: torch.device) -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(*(Residual(width, width) for _ in range(layers))).to(device)


def batch_of(ranks: Iterable[int], width: int, device: torch.device) -> Tensor:
    seeds = (torch.Generator().manual_seed(rank) for rank in ranks)
    return torch.cat([torch.randn(8, width, generator=seed) for seed in seeds]).to(device)


def loss_of(model: nn.Module, inputs: Tensor) -> Tensor:
    return nn.functional.mse_loss(model(inputs), inputs.flip(1))


def train(model: nn.Module, inputs: Tensor) -> None:
    """Leaves the last step's gradients."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss_of(model, inputs).backward()
        optimizer.step()


def compare_gradients(gradients: Iterable[Any], alone: nn.Module, batch: Tensor) -> Figures:
    """With those of one process that trains on the batches of all."""
    train(alone, batch)
    pairs: Any = zip(gradients, (parameter.grad for parameter in alone.parameters()), strict=True)
    error = torch.stack([(ours - right).norm() / right.norm() for ours, right in pairs]).max()
    require(bool(error < 1e-3), f"a gradient differs from one process's by {error:.2%}.")
    return {"steps": STEPS, "gradient_error": error.item()}


def ddp(device: torch.device) -> Figures:
    width = 1024 if device.type == "cuda" else 32
    network = make_network(4, width, device)
    alone = copy.deepcopy(network)
    model = DistributedDataParallel(network, bucket_cap_mb=4)
    train(model, batch_of([dist.get_rank()], width, device))
    gradients = [parameter.grad for parameter in network.parameters()]
    return compare_gradients(
        gradients, alone, batch_of(range(dist.get_world_size()), width, device)
    )


def fsdp2(device: torch.device) -> Figures:
    # These take seconds to import.
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    width = 1024 if device.type == "cuda" else 32
    model: Any = make_network(FSDP_LAYERS, width, device)
    alone = copy.deepcopy(model)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    inputs = batch_of([dist.get_rank()], width, device)
    train(model, inputs)
    gradients = [parameter.grad.full_tensor() for parameter in model.parameters()]
    figures = compare_gradients(
        gradients, alone, batch_of(range(dist.get_world_size()), width, device)
    )
    if device.type == "cuda":
        layers = extra_bytes_of_step(model, inputs) / alone[0].weight.nbytes
        require(
            layers <= MOST_EXTRA_LAYERS,
            f"a step took the memory of {layers:.1f} more layers, of {FSDP_LAYERS}.",
        )
        figures["peak_extra_layers"] = layers
    return figures


def extra_bytes_of_step(model: nn.Module, inputs: Tensor) -> int:
    """Beyond what is held between steps, gradients included, while the host runs ahead."""
    torch.cuda.synchronize()
    dist.barrier()
    at_rest = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda._sleep(HEAD_START_CYCLES)
    loss_of(model, inputs).backward()
    torch.cuda.synchronize()
    return torch.cuda.max_memory_allocated() - at_rest


def values_of(rank: int, turn: int, count: int, device: torch.device) -> Tensor:
    """Whole numbers, whose sums are exact."""
    return (torch.arange(count, device=device) % 1009 + 31 * rank + 7 * turn).float()


def shift(sent: Tensor, received: Tensor) -> None:
    """Around the ring, with the receive first, as Megatron lists them."""
    rank, size = dist.get_rank(), dist.get_world_size()
    batch = [
        dist.P2POp(dist.irecv, received, (rank - 1) % size),
        dist.P2POp(dist.isend, sent, (rank + 1) % size),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()


def batch_isend_irecv(device: torch.device) -> Figures:
    # The longest is more than any window holds.
    counts = [2, 70_001, 2**25 if device.type == "cuda" else 2**20]
    rank, size = dist.get_rank(), dist.get_world_size()
    for turn, count in enumerate(counts):
        received = torch.zeros(count, device=device)
        shift(values_of(rank, turn, count, device), received)
        expected = values_of((rank - 1) % size, turn, count, device)
        require(torch.equal(received, expected), f"a message of {count} elements is wrong.")
    return {"bytes": [4 * count for count in counts]}


def replayer_of(calls: Callable[[], None], device: torch.device) -> Callable[[], None]:
    calls()
    if device.type != "cuda":
        return calls
    torch.cuda.synchronize()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        calls()
    return captured.replay


def graph(device: torch.device) -> Figures:
    rank, size = dist.get_rank(), dist.get_world_size()
    block = 70_001
    source = torch.zeros(size * block, device=device)
    names = ("all_reduce", "async all_reduce", "all_gather", "all_to_all", "batch_isend_irecv")
    outputs = {name: torch.zeros_like(source) for name in names}
    outputs["reduce_scatter"] = torch.zeros(block, device=device)

    def calls() -> None:
        dist.all_reduce(outputs["all_reduce"].copy_(source))
        work: Any = dist.all_reduce(outputs["async all_reduce"].copy_(source), async_op=True)
        work.wait()
        dist.all_gather_into_tensor(outputs["all_gather"], source[:block])
        dist.reduce_scatter_tensor(outputs["reduce_scatter"], source)
        dist.all_to_all_single(outputs["all_to_all"], source)
        shift(source, outputs["batch_isend_irecv"])

    replay = replayer_of(calls, device)
    mine = slice(rank * block, (rank + 1) * block)
    for turn, run in enumerate((replay, replay, calls, replay)):
        sources = [values_of(peer, turn, len(source), device) for peer in range(size)]
        source.copy_(sources[rank])
        run()
        total = torch.stack(sources).sum(0)
        expected = {
            "all_reduce": total,
            "async all_reduce": total,
            "all_gather": torch.cat([values[:block] for values in sources]),
            "reduce_scatter": total[mine],
            "all_to_all": torch.cat([values[mine] for values in sources]),
            "batch_isend_irecv": sources[rank - 1],
        }
        wrong = [name for name in outputs if not torch.equal(outputs[name], expected[name])]
        require(not wrong, f"in turn {turn}, these are wrong: {', '.join(wrong)}.")
    return {"calls": list(outputs)}


def nccl(device: torch.device) -> Figures:
    """The layer is preloaded. Its ids are text, and NCCL's are not."""
    require(torch.cuda.nccl.unique_id().startswith(b"collectives "), "torch calls NCCL itself.")
    rank, size = dist.get_rank(), dist.get_world_size()
    total = size * (size + 1) // 2
    halves = torch.full((70_001,), rank + 1.0, device=device)
    dist.all_reduce(halves, dist._make_nccl_premul_sum(0.5))  # type: ignore[attr-defined]
    require(bool((halves == total / 2).all()), "PREMUL_SUM is wrong.")
    means = torch.full((70_001,), size * (rank + 1), device=device)
    dist.all_reduce(means, dist.ReduceOp.AVG)
    require(bool((means == total).all()), "AVG of integers is wrong.")
    return ddp(device) | batch_isend_irecv(device) | graph(device)


def through_experts(comm: collectives.Communicator, device: torch.device) -> list[Tensor]:
    """A layer's result and the gradient of its tokens."""
    seed = torch.Generator().manual_seed(comm.rank())
    tokens = torch.randn(300, 70, generator=seed).to(device).requires_grad_()
    weights, ids = torch.rand(300, 6, generator=seed).to(device).topk(2)
    exchange = collectives.ExpertExchange(comm, experts=6)
    batch: Any = exchange.dispatch(tokens, ids)
    parts = zip(batch.experts, batch.tokens.split(batch.counts), strict=True)
    outputs = torch.cat([rows * (1 + number) for number, rows in parts])
    result: Any = exchange.combine(batch, outputs, weights)
    return [result.detach().cpu(), torch.autograd.grad(result.sum(), tokens)[0].cpu()]


def arrays(device: torch.device) -> Figures:
    """The package's own calls, without torch.distributed."""
    with collectives.Communicator.from_environment() as comm:
        terms = [values_of(rank, 0, 70_001, device) for rank in range(comm.size())]
        libraries: dict[str, Any] = {"torch": torch}
        if device.type == "cuda" and importlib.util.find_spec("cupy"):
            libraries["cupy"] = importlib.import_module("cupy")
        for name, library in libraries.items():
            total = terms[comm.rank()].clone()
            comm.all_reduce(library.from_dlpack(total))
            require(torch.equal(total, torch.stack(terms).sum(0)), f"a sum in {name} is wrong.")
        on_host = through_experts(comm, torch.device("cpu"))
        for ours, right in zip(through_experts(comm, device), on_host, strict=True):
            require(torch.equal(ours, right), "the experts give other bits than on the host.")
    return {"libraries": list(libraries)}


def die(*_: object) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def kill(device: torch.device, victim: int) -> Figures:
    """The victim dies inside backward(), with some of its buckets under way."""
    width = 1024 if device.type == "cuda" else 32
    network: Any = make_network(4, width, torch.device("cpu"))
    model = ElasticDataParallel(network, device=device.type, bucket_cap_mb=4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = TensorDataset(batch_of(range(64), width, torch.device("cpu")))
    sampler = ElasticSampler(data, batch_size=8)
    loader = DataLoader(data, batch_sampler=sampler)
    for (inputs,) in model.batches(loader, optimizer, steps=2 * STEPS):
        if model.comm.id() == victim and sampler.step == STEPS:
            network[0].weight.register_hook(die)
        optimizer.zero_grad()
        loss_of(model, inputs.to(model.device)).backward()
        optimizer.step()

    members = list(model.comm.members())
    require(members == list(range(victim)), f"the job ended with the members {members}.")
    own = torch.cat([parameter.detach().flatten() for parameter in network.parameters()]).cpu()
    largest = own.clone()
    model.comm.all_reduce(largest, op="max")
    require(bool(own.isfinite().all()) and torch.equal(own, largest), "the replicas differ.")
    return {"steps": sampler.step, "members": members}


def replace(job: collectives.torch.Job, device: torch.device) -> Figures:
    """Trains two equal models, one after the other. Rank 0 dies in a backward() of the second."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    width = 1024 if device.type == "cuda" else 32
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    models: list[Any] = [make_network(4, width, device).insert(2, nn.Dropout()) for _ in range(2)]
    for model in models:
        for module in (*(layer for layer in model if isinstance(layer, Residual)), model):
            fully_shard(module, mesh=mesh)
    optimizers = [torch.optim.AdamW(model.parameters()) for model in models]
    inputs = batch_of([dist.get_rank()], width, device)
    digests: list[str] = []
    job.protect(*models, *optimizers, digests)

    length = 2 * STEPS
    is_victim = dist.get_rank() == 0 and not job.comm.is_replacement()
    for step in job.steps(2 * length):
        with step:
            turn, number = divmod(step.number, length)
            model, optimizer = models[turn], optimizers[turn]
            if number == 0:
                torch.manual_seed(dist.get_rank())
            if is_victim and (turn, number) == (1, STEPS):
                model[2].register_full_backward_hook(die)
            loss_of(model, inputs).backward()
            optimizer.step()
            optimizer.zero_grad()
            if number == length - 1:
                shards = torch.cat([its.to_local().flatten() for its in model.parameters()])
                data = bytearray(shards.nbytes)
                torch.frombuffer(data, dtype=shards.dtype).copy_(shards.detach())
                digests.append(hashlib.sha256(data).hexdigest())

    require(job.report().recoveries > 0, "no rank was replaced.")
    require(digests[0] == digests[1], "the model that saw a kill has other bits.")
    return {"steps": length, "digests": digests}


def main(job: str, kind: str, folder: Path) -> None:
    torch.set_num_threads(1)
    # It sets the variables below, which a replacement does not have before.
    replacing = collectives.torch.init_job(timeout=120) if job == "replace" else None
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device(kind)
    if kind == "cuda":
        device = torch.device(kind, rank % torch.cuda.device_count())
        torch.cuda.set_device(device)

    if replacing:
        figures = replace(replacing, device)
    elif job == "arrays":
        figures = arrays(device)
    elif job == "kill":
        figures = kill(device, size - 1)
    else:
        # torch's TCP store would listen on every interface.
        store = FileStore(str(folder / "store"), size)
        backend = "nccl" if (job, kind) == ("nccl", "cuda") else "collectives"
        dist.init_process_group(
            backend, store=store, rank=rank, world_size=size, timeout=timedelta(minutes=2)
        )
        jobs = (ddp, fsdp2, graph, batch_isend_irecv, nccl)
        figures = {one.__name__: one for one in jobs}[job](device)
        dist.barrier()  # It raises the error of any call that is still queued.
        dist.destroy_process_group()

    # An elastic job succeeds without a member that has raised, so each says that it got here.
    (folder / f"finished-{rank}").touch()
    if rank == 0:
        about = {"torch": torch.__version__, "tensors": kind, "ranks": size}
        (folder / "figures.json").write_text(json.dumps(about | figures))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
