"""Jobs of ElasticDataParallel, which newcomers join at a chosen step."""

import itertools

import torch
import torch_jobs  # noqa: F401 (for what it imports)
from jobs import FORK, Job, die, wait_until
from torch import nn
from torch.utils.data import DataLoader

from collectives.torch import ElasticDataParallel, ElasticSampler


def ones(batch_size=1):
    return DataLoader(torch.ones(999, 1), batch_sampler=ElasticSampler(range(999), batch_size))


def on_workers(size, body, killed=()):
    with Job() as job:
        job.found(size, body)
        return job.results(killed)


def in_lockstep(comm, dies_at=None, midway=False):
    """From now on all workers end each reduction before any goes on, so no death can undo it.

    This one dies at the reduction of that number, counted from 0.
    """
    start, numbers = comm.all_reduce_async, itertools.count()

    def reduce(*args, **options):
        is_fatal = next(numbers) == dies_at
        if is_fatal and not midway:
            die()
        request = start(*args, **options)
        if is_fatal:
            die()
        request.wait()
        comm.barrier()
        return request

    comm.all_reduce_async = reduce


def with_waiting_newcomer(body, size=2, killed=(), newcomers=1):
    """body(model, let_in) runs on all. Once the members call let_in(), their next admit() waits."""
    wanted, have_seen_all = FORK.Event(), FORK.RawArray("b", size)

    def main():
        model = ElasticDataParallel(nn.Linear(1, 1, bias=False))
        admit, is_founder = model.comm.admit, not model.comm.is_newcomer()
        seen = set()

        def patiently(state):
            def all_have_entered():
                admit(state)
                seen.update(model.comm.members())
                return len(seen) >= size + newcomers

            model.comm.admit = admit
            wait_until(all_have_entered)
            # The members would never see a newcomer that fails before their admit() has returned.
            if is_founder:
                have_seen_all[model.comm.id()] = True
            else:
                wait_until(lambda: all(have_seen_all))

        def let_in():
            if is_founder:
                wanted.set()
                model.comm.admit = patiently

        if not is_founder:
            model.comm.admit = patiently
        return body(model, let_in)

    with Job() as job:
        job.found(size, main)
        wait_until(wanted.is_set)
        for _ in range(newcomers):
            job.add_newcomer(main)
        return job.results(killed)
