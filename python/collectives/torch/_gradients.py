"""What DistributedDataParallel communicates, on a group whose members change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._distributed_c10d import GradBucket
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.futures import Future

from collectives import _cuda
from collectives._calls import ReduceOp
from collectives._communicator import Communicator, Request
from collectives._errors import Error, ErrorCode
from collectives.torch._bucket_memory import BucketMemory
from collectives.torch._operations import NAME, uncompiled
from collectives.torch._plan import Plan, as_batch
from collectives.torch._staging import flat
from collectives.torch._work import Work


def _broadcast(comm: Communicator, tensors: Sequence[Tensor]) -> None:
    """From the first member that lives through it. It waits on the host."""
    if all(_cuda.serves(tensor.device) for tensor in tensors):
        return _broadcast_out_of_place(comm, tensors)
    while True:
        plan = Plan(comm.rank(), comm.size())
        for tensor in tensors:
            plan.broadcast(tensor, 0)
        try:
            comm._handle.run_batch(as_batch(comm._handle, plan.calls(None, None)))
        except Error as error:
            if error.code != ErrorCode.membership_changed:
                raise
        else:
            plan.finish()
            return


def _broadcast_out_of_place(comm: Communicator, tensors: Sequence[Tensor]) -> None:
    """As the bitwise or of rank 0's bytes with the zeros of the others.

    A broadcast is in place, so the library would allocate a copy behind torch's cache.
    """
    if not tensors:
        return
    own = [flat(tensor.contiguous()).view(torch.uint8) for tensor in tensors]
    stream = _cuda.handle_of(_cuda.current_stream(own[0].device))
    while True:
        source = torch.cat(own)
        if comm.rank() != 0:
            source.zero_()
        result = torch.empty_like(source)
        # After a change, rank 0 may not be in the result.
        if not comm.all_reduce(source, result, op="bit_or", stream=stream).membership_changed:
            break
    for tensor, part in zip(tensors, result.split([len(its) for its in own]), strict=True):
        # The clone is aligned for the tensor's type.
        tensor.detach().copy_(part.clone().view(tensor.dtype).view(tensor.shape))


class _Buffers:
    """Those in a module's state. It may replace them, so they are looked up each time."""

    def __init__(self, module: nn.Module) -> None:
        saved = module.state_dict().keys()
        paths = [name.rpartition(".") for name, _ in module.named_buffers() if name in saved]
        self._places = [(module.get_submodule(owner), name) for owner, _, name in paths]

    def broadcast(self, comm: Communicator) -> None:
        """In one array for each type, since a call costs more than copying a small buffer."""
        by_type: dict[tuple[torch.device, torch.dtype], list[Tensor]] = {}
        for owner, name in self._places:
            # Through `data`, or autograd would take a buffer that it has saved for modified.
            buffer = getattr(owner, name).data
            if buffer.numel():
                by_type.setdefault((buffer.device, buffer.dtype), []).append(buffer)
        if not by_type:
            return
        arrays = [_flatten_dense_tensors(buffers) for buffers in by_type.values()]
        _broadcast(comm, arrays)
        for array, buffers in zip(arrays, by_type.values(), strict=True):
            torch._foreach_copy_(buffers, _unflatten_dense_tensors(array, buffers))


@dataclass
class _Reduction:
    """Out of place, so that it can be made again without a member that is in its result."""

    local: Tensor
    result: Tensor
    op: ReduceOp
    request: Request


class Averager:
    """DDP's communication hook. DDP's own divides by the size that the group had at first.

    All buckets of a backward pass are averaged over the same members.
    """

    def __init__(
        self,
        comm: Communicator,
        module: nn.Module,
        memory: BucketMemory,
        *,
        finds_unused: bool,
        on_start: Callable[[], None],
        on_averaged: Callable[[list[int]], None],
    ) -> None:
        """`on_start` precedes a pass's calls. `on_averaged` gets the members that are in it.

        With `finds_unused`, DDP ends each pass by counting the users of each parameter.
        """
        self._comm = comm
        self._memory = memory
        self._finds_unused = finds_unused
        self._on_start = on_start
        self._on_averaged = on_averaged
        self._buffers = _Buffers(module)
        self._all_bytes = sum(its.nbytes for its in module.parameters() if its.requires_grad)
        self._bytes_left = 0
        self._in_flight: list[_Reduction] = []
        self._futures: list[tuple[Future[Tensor], Tensor]] = []
        self._stream: _cuda.Stream | None = None

    def hook(self, bucket: GradBucket) -> Future[Tensor]:
        if not self._in_flight:
            self._on_start()
            self._bytes_left = self._all_bytes
        gradients = bucket.buffer()
        self._bytes_left -= gradients.nbytes
        mean = self._memory.prepare(len(self._in_flight), gradients)
        self._add(gradients, mean, "avg")
        future: Future[Tensor] = Future()
        self._futures.append((future, mean))
        # In a static graph's first pass, DDP takes each of several buckets for the first.
        if (bucket.is_last() or self._bytes_left == 0) and not self._finds_unused:
            self._finish()
        return future

    def count_users(self, used: Tensor) -> None:
        """DDP drops the mean of a parameter without users, so they must be the same members."""
        if not self._in_flight:
            self._comm.all_reduce(used)
            return
        self._add(used.clone(), used, "sum")
        self._finish()

    def _add(self, local: Tensor, result: Tensor, op: ReduceOp) -> None:
        self._in_flight.append(_Reduction(local, result, op, self._start(local, result, op)))

    def _start(self, local: Tensor, result: Tensor, op: ReduceOp) -> Request:
        if not _cuda.serves(local.device):
            return self._comm.all_reduce_async(local, result, op=op)
        if self._stream is None:
            self._stream = _cuda.new_stream(local.device)
        _cuda.wait(self._stream, _cuda.record(_cuda.current_stream(local.device)))
        stream = _cuda.handle_of(self._stream)
        return self._comm.all_reduce_async(local, result, op=op, stream=stream)

    def _await_stale(self, reductions: list[_Reduction]) -> list[_Reduction]:
        """Waits for all, and returns those whose result holds a member that has since been lost."""
        counts = [reduction.request.wait().contributors for reduction in reductions]
        # No one joins during a pass, so as many members are the same members.
        size = self._comm.size()
        return [each for each, count in zip(reductions, counts, strict=True) if count != size]

    def _finish(self) -> None:
        """Nothing is left to compute, so this thread waits, and errors come out of backward()."""
        reductions, self._in_flight = self._in_flight, []
        futures, self._futures = self._futures, []
        while stale := self._await_stale(reductions):
            for reduction in stale:
                reduction.request = self._start(reduction.local, reduction.result, reduction.op)
        for future, mean in futures:
            future.set_result(mean)
        self._on_averaged(self._comm.members())
        # DDP does this before the next forward pass, which leaves replicas unlike between steps.
        self._buffers.broadcast(self._comm)


@uncompiled
class ReducersGroup(dist.ProcessGroup):
    """DDP keeps the size that it first sees, so it is shown a group of one.

    It calls this to agree on the order of its buckets, and on the parameters that no one has used.
    """

    def __init__(
        self, comm: Communicator, averager: Averager, before_broadcast: Callable[[], None]
    ) -> None:
        super().__init__(0, 1)
        self._comm = comm
        self._averager = averager
        self._before_broadcast = before_broadcast

    def getBackendName(self) -> str:
        return NAME

    def broadcast(self, tensors: list[Tensor], opts: Any = None) -> Work:  # type: ignore[override]
        self._before_broadcast()
        _broadcast(self._comm, tensors)
        return Work(tensors)

    def allreduce(self, tensors: list[Tensor], opts: Any = None) -> Work:  # type: ignore[override]
        for tensor in tensors:
            self._averager.count_users(tensor)
        return Work(tensors)
