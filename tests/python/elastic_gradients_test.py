"""Every sample reaches every parameter once, wherever in a backward pass a worker dies."""

import contextlib

import pytest
import torch
from elastic_jobs import in_lockstep, on_workers
from jobs import die
from torch import nn
from torch.utils.data import DataLoader

from collectives.torch import ElasticDataParallel, ElasticSampler

SAMPLES, BUCKETS, FATAL_STEP = 96, 3, 4


class Tally(nn.Module):
    """Each parameter has an element for each sample, whose gradient shows that it was trained."""

    def __init__(self, dtypes=(torch.float32,) * BUCKETS):
        super().__init__()
        self.tables = nn.ParameterList(torch.zeros(SAMPLES, dtype=dtype) for dtype in dtypes)

    def forward(self, samples):
        return sum(table[samples].sum() for table in self.tables)


def train(deaths, accumulate=1, holds_back=True, **options):
    """`deaths` has, by id, the arguments of in_lockstep(), or None for after backward()."""
    network, sampler = Tally(), ElasticSampler(range(SAMPLES), 2, shuffle=False)
    model = ElasticDataParallel(network, bucket_cap_mb=1e-5, **options)
    optimizer, steps = torch.optim.SGD(network.parameters(), lr=1), []
    for samples in model.batches(
        DataLoader(range(SAMPLES), batch_sampler=sampler), optimizer, steps=8
    ):
        is_victim = sampler.step == FATAL_STEP and model.comm.id() in deaths
        if sampler.step == FATAL_STEP:
            in_lockstep(model.comm, *deaths.get(model.comm.id()) or ())
        updates = sampler.step % accumulate == 0
        with model.no_sync() if holds_back and not updates else contextlib.nullcontext():
            model(samples).backward()
        if is_victim:
            assert deaths[model.comm.id()] is None, "it was to die in backward()"
            die()
        if updates:
            steps.append([table.grad.tolist() for table in network.tables])
            optimizer.step()
            optimizer.zero_grad()
    return steps


def check_each_sample_is_trained_once(results):
    assert all(result == results[0] for result in results)
    gradients = torch.tensor(results[0])  # By step, parameter and sample.
    assert (gradients == gradients[:, :1]).all(), "the buckets of a step have other contributors"
    counts = gradients[:, 0].count_nonzero(0).tolist()
    assert set(counts) == {0, 1} and counts == sorted(counts, reverse=True), counts


DEATHS = {
    "before the first bucket": {0: (0,)},
    "between two buckets": {0: (1,)},
    "before the last bucket": {3: (BUCKETS - 1,)},
    "in the last bucket": {1: (BUCKETS - 1, True)},
    "after the last bucket": {1: None},
    "two, at different buckets": {0: (1,), 2: (2,)},
    "a second while the buckets are averaged again": {0: (2,), 2: (BUCKETS + 1,)},
}


@pytest.mark.parametrize("deaths", DEATHS.values(), ids=DEATHS)
def test_every_sample_reaches_every_parameter_once(deaths):
    check_each_sample_is_trained_once(on_workers(4, lambda: train(deaths), killed=deaths))


@pytest.mark.parametrize(
    "options",
    [
        {"accumulate": 2},
        {"accumulate": 4, "holds_back": False},
        {"accumulate": 2, "gradient_as_bucket_view": True},
        {"find_unused_parameters": True},
        {"static_graph": True},
    ],
    ids=str,
)
def test_so_it_does_under_accumulation_and_ddps_options(options):
    results = on_workers(3, lambda: train({1: (1,)}, **options), killed=[1])
    check_each_sample_is_trained_once(results)


@pytest.mark.parametrize("skips", [False, True], ids=["accumulated", "skipped"])
def test_samples_that_one_loop_has_not_averaged_are_dealt_again_in_the_next(skips):
    def body():
        network, sampler = Tally(), ElasticSampler(range(12), 1, shuffle=False)
        model, loader = ElasticDataParallel(network), DataLoader(range(12), batch_sampler=sampler)
        for samples in model.batches(loader, steps=1):
            if not skips:
                with model.no_sync():
                    model(samples).backward()
        for samples in model.batches(loader, epochs=1):
            if model.comm.id() == 2:
                die()
            model(samples).backward()
        return network.tables[0].grad.nonzero().flatten().tolist()

    assert on_workers(3, body, killed=[2]) == [list(range(2 if skips else 0, 12))] * 2


def test_a_sample_reaches_a_parameter_that_only_the_dead_worker_used():
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.common, self.rare = (nn.Parameter(torch.zeros(1)) for _ in range(2))

        def forward(self, sample):
            return (self.common + self.rare if sample == 3 else self.common).sum()

    def body():
        network, sampler = Branches(), ElasticSampler(range(9), 1, shuffle=False)
        model, reached = ElasticDataParallel(network, find_unused_parameters=True), []
        comm = model.comm
        for sample in model.batches(DataLoader(range(9), batch_sampler=sampler), steps=4):
            if sample == 2:
                in_lockstep(comm)
            if (sample, comm.id()) == (3, 1):
                # After the only bucket, and before DDP has counted each parameter's users.
                in_lockstep(comm, 1)
                comm.all_reduce = lambda *_, **__: die()
            model.zero_grad()
            model(sample).backward()
            reached.append(network.rare.grad is not None)
        return reached

    assert on_workers(2, body, killed=[1]) == [[False, False, True, False]]


def test_a_static_graph_may_have_parameters_of_two_types():
    def body():
        network = Tally([torch.float32, torch.float64])
        model, sampler = (
            ElasticDataParallel(network, static_graph=True),
            ElasticSampler(range(6), 1),
        )
        for samples in model.batches(DataLoader(range(6), batch_sampler=sampler), epochs=1):
            model(samples).backward()
        return [table.grad[:6].tolist() for table in network.tables]

    assert on_workers(2, body) == [[[0.5] * 6] * 2] * 2
