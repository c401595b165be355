"""One training script in each layout of parallelism, with all that makes a run hard to repeat."""

import contextlib
import hashlib
import random

import numpy
import torch
import torch.distributed as dist
from replacing_jobs import DEVICE
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleInterleaved1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, DistributedSampler

WIDTH = 10


def digest(*tensors):
    hashed = hashlib.sha256()
    for tensor in tensors:
        local = tensor.to_local() if isinstance(tensor, DTensor) else tensor
        hashed.update(local.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return hashed.hexdigest()


def digest_of_training(model, optimizer):
    state = getattr(optimizer, "optim", optimizer).state
    kept = [its for p in model.parameters() for _, its in sorted(state.get(p, {}).items())]
    return digest(*model.parameters(), *model.buffers(), *kept)


class Noisy(Dataset):
    """It draws from each of the global generators."""

    def __init__(self, length):
        self._length = length

    def __len__(self):
        return self._length

    def __getitem__(self, index):
        inputs = torch.linspace(-1, 1, WIDTH).mul(index).sin()
        noise = torch.randn(WIDTH) + random.random() + numpy.random.rand()
        return inputs + 0.1 * noise, inputs.flip(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 22), nn.Linear(22, WIDTH)
        self.dropout = nn.Dropout(0.2)
        self.register_buffer("mean", torch.zeros(WIDTH), persistent=False)

    def forward(self, inputs):
        if self.training:
            self.mean.lerp_(inputs.detach().float().mean(0), 0.1)
        hidden = self.up(inputs - self.mean.to(inputs.dtype))
        return inputs + self.dropout(checkpoint(self._narrow, hidden, use_reentrant=False))

    def _narrow(self, hidden):
        return self.down(hidden.tanh())


def seed_all(seed):
    torch.manual_seed(seed)
    random.seed(seed)
    numpy.random.seed(seed)


def make_blocks(count=2):
    torch.manual_seed(0)
    return nn.Sequential(*(Block() for _ in range(count))).to(DEVICE)


def shard(model, mesh, **options):
    for block in model:
        fully_shard(block, mesh=mesh, **options)
    return fully_shard(model, mesh=mesh, **options)


@contextlib.contextmanager
def not_reducing(model):
    if isinstance(model, FSDPModule):
        model.set_requires_gradient_sync(False)
        yield
        model.set_requires_gradient_sync(True)
    else:
        with model.no_sync():
            yield


def accumulating(model):
    def compute(inputs, targets):
        with not_reducing(model):
            mse_loss(model(inputs[:2]).float(), targets[:2]).backward()
        loss = mse_loss(model(inputs[2:]).float(), targets[2:])
        loss.backward()
        return loss.detach()

    return compute


def scheduled(schedule, is_first, is_last):
    def compute(inputs, targets):
        losses = []
        schedule.step(*[inputs] * is_first, target=targets if is_last else None, losses=losses)
        return sum(losses, torch.zeros((), device=DEVICE)).detach()

    return compute


def train(run, steps, model, compute, replica, replicas, optimizer=None):
    seed_all(100 + replica)
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.9)
    data = Noisy(4 * replicas * max(4, steps // 4))
    sampler = DistributedSampler(data, replicas, replica)
    loader = DataLoader(data, 4, sampler=sampler, num_workers=2)
    losses = []
    run.protect(model, optimizer, scheduler, loader, losses)

    def mark_passes(_, inputs, output):
        run.mark("forward")
        if output.requires_grad:
            output.register_hook(lambda _: run.mark("backward"))

    first = next(module for module in model.modules() if isinstance(module, Block))
    first.dropout.register_forward_hook(mark_passes)
    optimizer.register_step_post_hook(lambda *_: run.mark("optimizer"))

    batches = iter(loader)
    for step in run.steps(steps):
        with step:
            if step.number % len(loader) == 0 and step.number:
                sampler.set_epoch(step.number // len(loader))
                batches = iter(loader)
            optimizer.zero_grad()
            loss = compute(*(its.to(DEVICE) for its in next(batches)))
            clip(model)
            optimizer.step()
            scheduler.step()
            dist.all_reduce(loss)
            losses.append(loss.item())
    return digest_of_training(model, optimizer), losses


def clip(model):
    """By each mesh's own norm, since torch cannot join those of several."""
    by_mesh = {}
    for parameter in model.parameters():
        by_mesh.setdefault(getattr(parameter, "device_mesh", None), []).append(parameter)
    for parameters in by_mesh.values():
        nn.utils.clip_grad_norm_(parameters, 0.5)


def ddp(run, steps):
    model = DistributedDataParallel(make_blocks(), bucket_cap_mb=0.001)
    return train(run, steps, model, accumulating(model), run.rank, 3)


def zero(run, steps):
    model = DistributedDataParallel(make_blocks())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=0.01)
    return train(run, steps, model, accumulating(model), run.rank, 3, optimizer)


def fsdp(run, steps):
    model = shard(make_blocks(), init_device_mesh(DEVICE, (3,)))
    return train(run, steps, model, accumulating(model), run.rank, 3)


def hsdp(run, steps):
    mesh = init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("replicate", "shard"))
    model = shard(
        make_blocks(), mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    )
    return train(run, steps, model, accumulating(model), run.rank, 4)


def fsdp_and_tensor_parallel(run, steps):
    mesh = init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("data", "tensor"))
    model = make_blocks()
    for block in model:
        plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
        parallelize_module(block, mesh["tensor"], plan)
    shard(model, mesh["data"])
    return train(run, steps, model, accumulating(model), mesh["data"].get_local_rank(), 2)


def pipeline(run, steps):
    block = make_blocks(3)[run.rank]
    schedule = Schedule1F1B(PipelineStage(block, run.rank, 3, torch.device(DEVICE)), 4, mse_loss)
    return train(run, steps, block, scheduled(schedule, run.rank == 0, run.rank == 2), 0, 1)


def pipeline_and_fsdp(run, steps):
    mesh = init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("pipeline", "data"))
    index, group = mesh["pipeline"].get_local_rank(), mesh["pipeline"].get_group()
    model = shard(nn.Sequential(*make_blocks(4)[2 * index : 2 * index + 2]), mesh["data"])
    stage = PipelineStage(model, index, 2, torch.device(DEVICE), group=group)
    compute = scheduled(Schedule1F1B(stage, 2, mse_loss), index == 0, index == 1)
    return train(run, steps, model, compute, mesh["data"].get_local_rank(), 2)


def interleaved_pipeline(run, steps):
    blocks = make_blocks(4)
    own = [run.rank, run.rank + 2]
    stages = [PipelineStage(blocks[index], index, 4, torch.device(DEVICE)) for index in own]
    compute = scheduled(ScheduleInterleaved1F1B(stages, 4, mse_loss), run.rank == 0, run.rank == 1)
    return train(run, steps, nn.ModuleList(blocks[index] for index in own), compute, 0, 1)


SIZES = {
    ddp: 3,
    zero: 3,
    fsdp: 3,
    hsdp: 4,
    fsdp_and_tensor_parallel: 4,
    pipeline: 3,
    pipeline_and_fsdp: 4,
}
