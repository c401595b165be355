"""Puts DDP's buckets and their means in allocated memory, which peers use where it is."""

from __future__ import annotations

import resource

import torch
from torch import Tensor

from collectives import _cuda
from collectives._communicator import Communicator
from collectives._errors import Error, ErrorCode

_LEAST_BYTES = 64 << 10  # Below this, a copy through shared memory costs no more.


def _may_pay(comm: Communicator) -> bool:
    # A rank maps all that its peers allocate, and a call would fail if that passed `ulimit -v`.
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return False
    peers = (rank for rank in range(comm.size()) if rank != comm.rank())
    return any(comm.transport_to(peer) == "shm" for peer in peers)


class BucketMemory:
    """Serves one DDP. A join makes a new one, so the members can only become fewer."""

    def __init__(self, comm: Communicator, *, buckets_are_gradients: bool) -> None:
        """With `buckets_are_gradients` they stay where they are.

        The program may hold their addresses, and a forked child must get a copy of them.
        """
        self._comm = comm
        self._allocates = _may_pay(comm)
        can_move = hasattr(torch.UntypedStorage, "_swap_data_ptr_")  # Not in torch 2.11.
        self._moves_buckets = can_move and not buckets_are_gradients
        self._means: dict[int, Tensor] = {}

    def prepare(self, index: int, bucket: Tensor) -> Tensor:
        """Returns where the bucket's mean goes. Only a new bucket costs an allocation or a copy."""
        # Allocated memory is not resizable, so a bucket moves once.
        if self._moves_buckets and self._wants(bucket) and bucket.untyped_storage().resizable():
            self._means.pop(index, None)  # So that there are never three copies.
            self._move(bucket)
        if not self._has_mean(index, bucket):
            self._means.pop(index, None)
            mean = self._allocate_like(bucket) if self._wants(bucket) else None
            self._means[index] = torch.empty_like(bucket) if mean is None else mean
        return self._means[index]

    def _wants(self, bucket: Tensor) -> bool:
        is_on_host = bucket.is_cpu and not _cuda.serves(bucket.device)
        return self._allocates and is_on_host and bucket.nbytes >= _LEAST_BYTES

    def _has_mean(self, index: int, bucket: Tensor) -> bool:
        mean = self._means.get(index)
        return mean is not None and (mean.shape, mean.dtype) == (bucket.shape, bucket.dtype)

    def _move(self, bucket: Tensor) -> None:
        """DDP's views of the bucket share its storage, so it writes later gradients there too."""
        storage = bucket.untyped_storage()
        if storage.nbytes() == bucket.nbytes and (moved := self._allocate_like(bucket)) is not None:
            moved.copy_(bucket)
            storage._swap_data_ptr_(moved.untyped_storage())  # type: ignore[attr-defined]

    def _allocate_like(self, bucket: Tensor) -> Tensor | None:
        """After one refusal, new buckets and means are in ordinary memory."""
        try:
            allocated: Tensor = self._comm.empty(bucket.shape, bucket.dtype)
        except Error as error:
            if error.code != ErrorCode.unsupported:
                raise
            self._allocates = False
            return None
        return allocated
