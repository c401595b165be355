"""Where ElasticDataParallel keeps its buckets and their means."""

import gc
import os
import resource
import weakref

import pytest
import torch
from elastic_jobs import in_lockstep, on_workers, ones, with_waiting_newcomer
from jobs import is_allocated, on_ranks
from torch import nn

from collectives import _cuda
from collectives.torch import ElasticDataParallel
from collectives.torch._bucket_memory import BucketMemory

LARGE = 1 << 18  # Elements: a bucket of 1 MiB.
CAN_MOVE = hasattr(torch.UntypedStorage, "_swap_data_ptr_")
BOTH, ONLY_MEAN, NEITHER = (CAN_MOVE, True), (False, True), (False, False)


class Tables(nn.Module):
    """Each element's gradient is its place, times the input."""

    def __init__(self, *lengths):
        super().__init__()
        self.tables = nn.ParameterList(torch.zeros(length) for length in lengths)

    def forward(self, factor):
        return sum((table * torch.arange(len(table))).sum() for table in self.tables) * factor


def step(model, factor):
    """Returns, for each bucket, whether it and its mean were in allocated memory."""
    comm, places = model.comm, []
    start = comm.all_reduce_async

    def reduce(bucket, mean, *, op):
        if op == "avg":
            places.append((is_allocated(bucket), is_allocated(mean)))
        return start(bucket, mean, op=op)

    comm.all_reduce_async = reduce
    model.zero_grad()
    model(factor * comm.id()).backward()
    del comm.all_reduce_async
    mean = factor * sum(comm.members()) / comm.size()
    for table in model.module.tables:
        torch.testing.assert_close(table.grad, mean * torch.arange(len(table)))
    return places


def train(model):
    """The places in the last step, by which DDP has laid out its buckets for good."""
    places = [step(model, factor) for factor, _ in enumerate(model.batches(ones(), steps=3), 1)]
    model.comm.empty = None  # No later step allocates.
    assert step(model, 4) == places[-1]
    return sorted(places[-1])


def test_large_buckets_and_their_means_are_allocated_but_gradients_never():
    def body():
        comm = None
        for options, large in [
            ({}, BOTH),
            ({"static_graph": True}, BOTH),
            ({"find_unused_parameters": True}, BOTH),
            ({"gradient_as_bucket_view": True}, ONLY_MEAN),
        ]:
            network = Tables(LARGE, LARGE, 9)
            model = ElasticDataParallel(network, comm, bucket_cap_mb=1e-5, **options)
            comm = model.comm
            assert train(model) == [NEITHER, large, large], options
            assert not any(is_allocated(table.grad) for table in network.tables)
            del comm.empty

    on_workers(2, body)


@pytest.mark.parametrize("obstacle", ["alone", "tcp", "ulimit -f", "ulimit -v"])
def test_ordinary_memory_serves_where_allocating_is_useless_or_refused(obstacle):
    def body():
        if obstacle == "tcp":
            os.environ["COLLECTIVES_TRANSPORT"] = "tcp"
        model = ElasticDataParallel(Tables(4 * LARGE))
        if obstacle in ("alone", "tcp"):
            model.comm.empty = None  # It is not even tried.
        # Only one has a limit, since each may use allocated memory or not.
        is_limited = model.comm.id() == 0
        if obstacle == "ulimit -f" and is_limited:
            resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))
        if obstacle == "ulimit -v" and is_limited:
            resource.setrlimit(resource.RLIMIT_AS, (1 << 44, 1 << 44))
        return train(model)

    expected = {"alone": [[NEITHER]], "tcp": [[NEITHER]] * 2}.get(obstacle, [[NEITHER], [BOTH]])
    assert on_workers(len(expected), body) == expected


def test_a_cuda_bucket_is_left_to_torchs_allocator(monkeypatch):
    def body(comm):
        bucket = torch.ones(LARGE)
        mean = BucketMemory(comm, buckets_are_gradients=False).prepare(0, bucket)
        return is_allocated(bucket), is_allocated(mean)

    monkeypatch.setattr(_cuda, "serves", lambda _: True)  # As the double of CUDA does.
    assert on_ranks(2, body) == [NEITHER] * 2


def test_allocated_buckets_are_averaged_again_after_a_death():
    def body():
        model = ElasticDataParallel(Tables(LARGE, LARGE), bucket_cap_mb=1e-5)
        for number, _ in enumerate(model.batches(ones(), steps=4), 1):
            if number == 3:
                in_lockstep(model.comm, dies_at=1 if model.comm.id() == 2 else None)
            places = step(model, number)
            if number == 3:
                assert places == [BOTH] * 3  # The first bucket had the dead member in its mean.
        return places

    assert on_workers(3, body, killed=[2]) == [[BOTH] * 2] * 2


def test_old_buckets_and_means_are_freed_before_new_ones_are_allocated():
    def body(model, let_in):
        gc.disable()  # A large program may not collect cycles for a long time.
        model.module, loader = Tables(LARGE), ones()
        allocate, sizes, held = model.comm.allocate, [], []

        def counting(size):
            held.append(len(sizes))
            memory = allocate(size)
            sizes.append(size)
            weakref.finalize(memory, sizes.remove, size)
            return memory

        model.comm.allocate = counting
        for _ in model.batches(loader, steps=6):
            assert step(model, loader.batch_sampler.step) == [BOTH]
            if loader.batch_sampler.step == 3:
                let_in()
        return held

    # A bucket and then its mean, in each of a DDP's two layouts. The join makes a second DDP.
    per_ddp = [0, 1] * 2 if CAN_MOVE else [0]
    assert with_waiting_newcomer(body) == [per_ddp * 2, per_ddp * 2, per_ddp]
