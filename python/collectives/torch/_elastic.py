"""Data parallelism that outlives its workers."""

from __future__ import annotations  # The reference is built with a mock of torch.

import array
import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from collectives._communicator import Communicator
from collectives._errors import invalid
from collectives.torch._bucket_memory import BucketMemory
from collectives.torch._gradients import Averager, ReducersGroup
from collectives.torch._replicas import ReplicaCheck
from collectives.torch._sampler import ElasticSampler, SharedSampler
from collectives.torch._state_transfer import Role, Stateful, transfer_state

_DDP_OPTIONS = (
    "bucket_cap_mb",
    "find_unused_parameters",
    "gradient_as_bucket_view",
    "static_graph",
)


def _without_buffers() -> dict[str, Any]:
    known = inspect.signature(DistributedDataParallel.__init__).parameters
    return {
        "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers": False
    }


class ElasticDataParallel(nn.Module):
    """DistributedDataParallel for a job whose members die and join.

        model = ElasticDataParallel(module)
        loader = DataLoader(dataset, batch_sampler=ElasticSampler(dataset, 32))
        for x, y in model.batches(loader, optimizer, epochs=3):
            ...

    Gradients are averaged over the members that contributed them. It needs no process group.
    """

    __module__ = "collectives.torch"

    def __init__(
        self,
        module: nn.Module,
        comm: Communicator | None = None,
        *,
        device: str | torch.device | None = None,
        **ddp_options: Any,
    ) -> None:
        """`comm` must be the job's own communicator. By default it is made from the environment.

        The module is moved to `device`. "cuda" is the GPU of this member's local rank, which a
        newcomer has only once batches() has got it admitted.
        """
        super().__init__()
        for name in ddp_options:
            if name not in _DDP_OPTIONS:
                raise invalid(
                    f"ElasticDataParallel takes {', '.join(_DDP_OPTIONS)}, but not {name}."
                )
        if any(getattr(part, "sparse", False) is True for part in module.modules()):
            raise invalid("ElasticDataParallel takes no sparse gradients: set sparse=False.")
        self.module = module
        self.comm = comm or Communicator.from_environment(on_failure="shrink")
        self._wanted_device = None if device is None else torch.device(device)
        self._ddp_options = ddp_options
        self._role = Role.NEWCOMER if self.comm.is_newcomer() else Role.FOUNDER
        self._loops = 0
        self._ddp: list[DistributedDataParallel] = []  # In a list, so that it is no submodule.
        if not self.comm.is_newcomer():
            self._move()

    @property
    def device(self) -> torch.device:
        """Where the batches must go."""
        return next(self.module.parameters()).device

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return self.module(*args, **kwargs)
        return self._reducing()(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """As DDP's."""
        with self._reducing().no_sync():
            yield

    def batches(
        self,
        loader: DataLoader[Any],
        *state: Stateful,
        epochs: int | None = None,
        steps: int | None = None,
    ) -> Iterator[Any]:
        """This member's batch for each step, until the sampler has reached `epochs` or `steps`.

        After an optimizer's step it lets newcomers in, and gives them the module, the sampler's
        position, and each object in `state`, such as the optimizer. At the start all get those of
        rank 0. It marks each step, for comm.goodput() and the metrics.

        All members raise `mismatch` if one skips a step, or if their parameters come to differ.
        """
        sampler = loader.batch_sampler
        if not isinstance(sampler, ElasticSampler) or not loader.in_order:
            raise invalid(
                "batches: the loader must be in order, with an ElasticSampler as `batch_sampler`."
            )
        if epochs is None and steps is None:
            raise invalid("batches: give `epochs` or `steps`.")
        parts: list[Stateful] = [self.module, SharedSampler(sampler), *state]
        return self._iterate(loader, sampler, parts, epochs, steps)

    def _iterate(
        self,
        loader: DataLoader[Any],
        sampler: ElasticSampler,
        state: list[Stateful],
        epochs: int | None,
        steps: int | None,
    ) -> Iterator[Any]:
        self._loops += 1
        if self._role == Role.HOLDER:
            self._role = Role.FOUNDER
        sampler._forget_loader()
        with ReplicaCheck(self.comm, self.module, sampler, state) as check:
            self._admit(sampler, state, check, is_start=True)
            # A later loop may have a sampler that counts from 0 again, but its steps are new ones.
            if self._loops == 1:
                self.comm.mark_step(sampler.step)

            reader: Iterator[Any] = iter(())
            while (steps is None or sampler.step < steps) and (
                epochs is None or sampler._next_epoch() < epochs
            ):
                if sampler._deal(self.comm.members(), self.comm.rank()):
                    reader = iter(loader)
                yield next(reader)
                # A newcomer would lack the gradients that have been accumulated.
                may_admit = check.may_have_updated() and sampler._is_settled()
                check.after_step(before_call=may_admit)
                if may_admit:
                    self._admit(sampler, state, check, is_start=False)
                self.comm.mark_step()
            check.after_loop()

    def _admit(
        self, sampler: ElasticSampler, state: list[Stateful], check: ReplicaCheck, is_start: bool
    ) -> None:
        before = set(self.comm.members())
        loops = array.array("q", [self._loops])
        self.comm.admit(loops)
        if loops[0] != self._loops:
            self.comm._handle.close(True)
            raise invalid(
                f"batches: the job is in its loop number {loops[0]}, and a newcomer can join only "
                "the first. Use one loop, with sampler.ends_epoch for what follows each epoch."
            )
        if not is_start and before.issuperset(self.comm.members()):
            return
        self._move()
        transfer_state(self.comm, self._role, state)
        check.after_state_transfer(is_new=self._role == Role.NEWCOMER)
        self._role = Role.HOLDER
        self._restart_reducer(sampler, check)

    def _move(self) -> None:
        device, self._wanted_device = self._wanted_device, None
        if device is None:
            return
        if device.type == "cuda":
            index = self.comm.local_rank() % max(torch.cuda.device_count(), 1)
            device = torch.device("cuda", index if device.index is None else device.index)
            torch.cuda.set_device(device)
        self.module.to(device)

    def _restart_reducer(self, sampler: ElasticSampler, check: ReplicaCheck) -> None:
        """DDP lays out its buckets anew after one step, so all begin again with a newcomer."""
        if self._ddp:
            self._ddp.pop()._remove_autograd_hooks()
        options = self._ddp_options
        are_views = bool(options.get("gradient_as_bucket_view"))
        averager = Averager(
            self.comm,
            self.module,
            BucketMemory(self.comm, buckets_are_gradients=are_views),
            finds_unused=bool(
                options.get("find_unused_parameters") and not options.get("static_graph")
            ),
            on_start=check.before_averaging,
            on_averaged=sampler._settle,
        )
        ddp = DistributedDataParallel(
            self.module,
            process_group=ReducersGroup(self.comm, averager, check.in_forward),
            init_sync=False,
            **_without_buffers(),
            **options,
        )
        ddp.register_comm_hook(averager, Averager.hook)
        self._ddp.append(ddp)

    def _reducing(self) -> DistributedDataParallel:
        if not self._ddp:
            raise invalid("ElasticDataParallel: train inside a loop over batches().")
        return self._ddp[0]
