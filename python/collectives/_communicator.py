"""The Communicator, its requests and its batches."""

import array
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar, Unpack

from collectives import _calls, _empty, _native
from collectives._calls import Stream
from collectives._errors import invalid
from collectives._exit import at_exit
from collectives._options import (
    GroupOptions,
    JobOptions,
    NamedOptions,
    Options,
    Seconds,
    check_names,
    in_seconds,
    to_native,
)
from collectives._results import (
    Block,
    Change,
    Counters,
    Goodput,
    OperationCounters,
    Outcome,
    Straggler,
)
from collectives._storages import Hold, storages_among
from collectives._views import Array, view_of

_P = ParamSpec("_P")
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _described_by(describe: Callable[..., _native.Call], method: _Method) -> _Method:
    """Gives the method that function's name, text and parameters, for help()."""
    functools.update_wrapper(method, describe, ("__name__", "__qualname__", "__doc__"))
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = [own, *inspect.signature(describe).parameters.values()]
    method.__dict__["__signature__"] = inspect.Signature(parameters)
    return method


def _blocking(
    describe: Callable[_P, _native.Call], if_elastic: Callable[..., _native.Call] | None = None
) -> Callable[Concatenate["Communicator", _P], Outcome]:
    def method(self: "Communicator", /, *args: _P.args, **kwargs: _P.kwargs) -> Outcome:
        call = (if_elastic if if_elastic and self._is_elastic else describe)(*args, **kwargs)
        return Outcome._make(self._handle.run(call))

    return _described_by(describe, method)


def _asynchronous(
    describe: Callable[_P, _native.Call], if_elastic: Callable[..., _native.Call] | None = None
) -> Callable[Concatenate["Communicator", _P], "Request"]:
    def method(self: "Communicator", /, *args: _P.args, **kwargs: _P.kwargs) -> "Request":
        call = (if_elastic if if_elastic and self._is_elastic else describe)(*args, **kwargs)
        return self._start(self._handle.start, call, storages_among(call.owners()))

    return _described_by(describe, method)


def _batched(describe: Callable[_P, _native.Call]) -> Callable[Concatenate["Batch", _P], "Batch"]:
    def method(self: "Batch", /, *args: _P.args, **kwargs: _P.kwargs) -> "Batch":
        with self._in_use:
            call = describe(*args, **kwargs)
            self._native.add(call)
            for storage in storages_among(call.owners()):
                self._storages.append((storage, storage.data_ptr(), storage.nbytes()))
        return self

    return _described_by(describe, method)


class Request:
    """A call in flight, whose arrays belong to the library until it has ended.

    It may be dropped. The communicator then keeps the arrays, and synchronize() reports an error.
    """

    __module__ = "collectives"

    def __init__(self, comm: "Communicator", native: _native.Request) -> None:
        self._comm = comm  # Which would otherwise close.
        self._native = native

    def wait(self) -> Outcome:
        """Returns when the result is final, or raises the call's error. May be repeated."""
        return Outcome._make(self._native.wait())

    def wait_on_stream(self, stream: Stream) -> None:
        """Orders later work on a CUDA stream after the call, and reports no error."""
        self._native.precede(_calls.stream_of(stream))

    def test(self) -> bool:
        """Whether wait() would return at once. Raises if it would raise."""
        return self._native.test()


class Batch:
    """Collects calls, to be made as one, and as often as needed.

    Its collectives run in order, so one may read another's output. Messages run beside them.
    """

    __module__ = "collectives"

    def __init__(self, comm: "Communicator") -> None:
        self._comm = comm
        self._native = comm._handle.batch()
        self._in_use = threading.RLock()  # A signal handler may run it too.
        self._storages: list[tuple[Any, int, int]] = []

    all_reduce = _batched(_calls.all_reduce)
    reduce_scatter = _batched(_calls.reduce_scatter)
    reduce = _batched(_calls.reduce)
    broadcast = _batched(_calls.broadcast)
    gather = _batched(_calls.gather)
    scatter = _batched(_calls.scatter)
    all_gather = _batched(_calls.all_gather)
    all_to_all = _batched(_calls.all_to_all)
    all_to_all_v = _batched(_calls.all_to_all_v)
    barrier = _batched(_calls.barrier)
    send = _batched(_calls.send)
    receive = _batched(_calls.receive)

    def run(self) -> Outcome:
        with self._in_use:
            self._check_storages()
            return Outcome._make(self._comm._handle.run_batch(self._native))

    def run_async(self) -> Request:
        with self._in_use:
            self._check_storages()
            storages = [storage for storage, _, _ in self._storages]
            return self._comm._start(self._comm._handle.start_batch, self._native, storages)

    def _check_storages(self) -> None:
        for storage, address, size in self._storages:
            if storage.data_ptr() != address or storage.nbytes() < size:
                raise invalid(
                    "batch: a tensor's memory has been freed or moved since it was added. "
                    "Make a new batch."
                )


def _close_when_freed(comm: "Communicator", handle: _native.Handle) -> None:
    cancel = at_exit(handle.close)

    def close() -> None:
        cancel()
        handle.close(False)

    weakref.finalize(comm, close).atexit = False  # type: ignore[misc]


class Communicator:
    """A group of processes that make the same collective calls in the same order.

    Every call gives the right result or raises Error. It releases the GIL, and Ctrl-C ends its
    wait. Arrays are used where they are, as flat lists of elements, and so must be contiguous.
    """

    __module__ = "collectives"

    def __init__(self, handle: _native.Handle, options: dict[str, Any]) -> None:
        """Private: use from_environment() or create()."""
        self._handle = handle
        self._inherited = {name: options.get(name) for name in GroupOptions.__annotations__}
        self._is_elastic = options.get("on_failure") == "shrink"
        _close_when_freed(self, handle)

    @classmethod
    def from_environment(cls, **options: Unpack[Options]) -> Self:
        """Meets the processes that the launcher started; without a launcher, a group of one.

        For a newcomer it returns at once; see admit(). With on_failure="replace", a newcomer waits
        in it until it is given a rank.
        """
        given = dict(options)
        check_names(given, Options)
        return cls(_native.from_environment(to_native(given)), given)

    @classmethod
    def create(
        cls,
        *,
        rank: int = 0,
        size: int = 1,
        all_gather: Callable[[bytes], Iterable[bytes]] | None = None,
        read_environment: bool = False,
        **options: Unpack[JobOptions],
    ) -> Self:
        """Meets at `rendezvous`, or through `all_gather`, which returns each rank's bytes in order.

        With `read_environment`, the variables that say how the job runs are read too.
        """
        given = dict(options)
        check_names(given, JobOptions)
        exchange = (lambda mine: b"".join(all_gather(mine))) if all_gather else None
        return cls(_native.create(to_native(given), rank, size, read_environment, exchange), given)

    def close(self) -> None:
        """Leaves once the living peers can finish this rank's last call.

        With requests pending, they treat it as a death. A communicator also closes when it is
        freed, at the end of a `with` block, and when the program ends.
        """
        self._handle.close(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """To its peers, a member that leaves by an exception has died."""
        self._handle.close(kind is not None and not issubclass(kind, SystemExit))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Communicator cannot be copied or pickled, nor can what holds one.")

    def rank(self) -> int:
        """From 0 to size() - 1. It may change when a collective returns or is waited for."""
        return self._handle.rank()

    def size(self) -> int:
        """0 for a newcomer."""
        return self._handle.size()

    def local_rank(self) -> int:
        """This process's slot on its host, for life. A newcomer takes the lowest free one."""
        return self._handle.local_rank()

    def id(self) -> int:
        """Names this process in its job for life. A founder's is its first rank."""
        return self._handle.id()

    def epoch(self) -> int:
        """Grows with each change of membership."""
        return self._handle.epoch()

    def members(self) -> list[int]:
        """The members' ids, by rank."""
        return self._handle.members()

    def block(self, count: int, rank: int) -> Block:
        """That rank's part of `count` elements. The first count % size() are one longer."""
        if count < 0:
            raise invalid(f"block: `count` is {count}, but cannot be negative.")
        return Block._make(self._handle.block(count, rank))

    def transport_to(self, rank: int, *, device: bool = False) -> str:
        """The name of the transport that carries host memory, or device memory, to that rank."""
        return self._handle.transport_to(rank, device)

    def is_fused(self) -> bool:
        """Whether collectives on device memory run as fused kernels."""
        return self._handle.is_fused()

    def allocate(self, size: int) -> memoryview:
        """That many zero bytes, which ranks on this host read where they are.

        empty() gives an array in such memory.
        """
        if not 0 <= size < 2**63:
            raise invalid(f"allocate: `size` is {size}, which is no number of bytes.")
        return self._handle.allocate(size) if size else memoryview(bytearray())

    def empty(self, shape: _empty.Shape, dtype: Any) -> Array:
        """A contiguous array of zeros in allocate()'s memory, which lasts as long as any view.

        It is a CPU tensor if `dtype` is torch's, and otherwise a NumPy array.
        """
        return _empty.empty(self.allocate, shape, dtype)

    all_reduce = _blocking(_calls.all_reduce, _calls.elastic_all_reduce)
    reduce_scatter = _blocking(_calls.reduce_scatter)
    reduce = _blocking(_calls.reduce)
    broadcast = _blocking(_calls.broadcast)
    gather = _blocking(_calls.gather)
    scatter = _blocking(_calls.scatter)
    all_gather = _blocking(_calls.all_gather)
    all_to_all = _blocking(_calls.all_to_all)
    all_to_all_v = _blocking(_calls.all_to_all_v)
    barrier = _blocking(_calls.barrier)
    send = _blocking(_calls.send)
    receive = _blocking(_calls.receive)

    all_reduce_async = _asynchronous(_calls.all_reduce, _calls.elastic_all_reduce)
    reduce_scatter_async = _asynchronous(_calls.reduce_scatter)
    reduce_async = _asynchronous(_calls.reduce)
    broadcast_async = _asynchronous(_calls.broadcast)
    gather_async = _asynchronous(_calls.gather)
    scatter_async = _asynchronous(_calls.scatter)
    all_gather_async = _asynchronous(_calls.all_gather)
    all_to_all_async = _asynchronous(_calls.all_to_all)
    all_to_all_v_async = _asynchronous(_calls.all_to_all_v)
    barrier_async = _asynchronous(_calls.barrier)
    send_async = _asynchronous(_calls.send)
    receive_async = _asynchronous(_calls.receive)

    def _start(
        self, start: Callable[[Any, object], _native.Request], work: object, storages: list[Any]
    ) -> Request:
        if not storages:
            return Request(self, start(work, None))
        hold = Hold(self._handle, storages)
        request = start(work, hold)
        hold.ends_with(request)
        return Request(self, request)

    def receive_any(self, data: Array, *, tag: int = 0, timeout: Seconds | None = None) -> int:
        """Receives into host memory from whichever rank has sent, and returns that rank."""
        sender = array.array("i", [-1])
        self._handle.start(_calls.receive_any(data, sender, tag=tag, timeout=timeout)).wait()
        return sender[0]

    def batch(self) -> Batch:
        return Batch(self)

    def synchronize(self) -> None:
        """Waits for all requests, dropped ones too, and raises their first error."""
        self._handle.synchronize()

    def split(self, color: int, key: int = 0, **options: Unpack[NamedOptions]) -> Self | None:
        """Ranks of one colour form a group, ordered by key and rank. A negative one gives None."""
        merged = self._for_child(dict(options))
        handle = self._handle.split(color, key, to_native(merged))
        return None if handle is None else type(self)(handle, merged)

    def subgroup(self, members: Iterable[int], name: str, **options: Unpack[GroupOptions]) -> Self:
        """Called by those members alone, each with the same ids and name. It does not wait."""
        return self._subgroup(members, name, dict(options))

    def _subgroup(self, members: Iterable[int], name: str, options: dict[str, Any]) -> Self:
        """The option `name` is only shown, and need not be the same on all."""
        merged = self._for_child(options)
        return type(self)(self._handle.subgroup(list(members), name, to_native(merged)), merged)

    def _for_child(self, options: dict[str, Any]) -> dict[str, Any]:
        check_names(options, NamedOptions)
        return self._inherited | options

    def shrink(self, *, exclude: Iterable[int] = ()) -> None:
        """Called by all survivors, to go on after an error. It evicts the members in `exclude`."""
        self._handle.shrink(list(exclude))

    def revoke(self) -> None:
        """From any thread: makes this group's calls raise `revoked` on every member."""
        self._handle.revoke()

    def admit(self, state: Array | list[Array] | tuple[Array, ...]) -> Outcome:
        """A collective call that lets in the newcomers that are waiting.

        A newcomer blocks in it until then, and returns with the members' `state` in its arrays.
        """
        arrays = state if isinstance(state, list | tuple) else [state]
        views = [view_of(part, "state", self.is_newcomer())[0] for part in arrays]
        return Outcome._make(self._handle.admit(views))

    def is_newcomer(self) -> bool:
        """Until admit() has returned."""
        return self._handle.is_newcomer()

    def rejoin(self) -> None:
        """After `evicted` or `no_quorum`, makes this the communicator of a newcomer."""
        self._handle.rejoin()

    def is_replacement(self) -> bool:
        """With on_failure="replace": whether this process has taken the rank of another."""
        return self._handle.is_replacement()

    def drain(self) -> None:
        """With on_failure="replace": asks that this rank be moved to a newcomer after a step."""
        self._handle.drain()

    def host_of(self, rank: int) -> int:
        """A number that is equal for ranks on one host, until the members next change."""
        return self._handle.host_of(rank)

    def last_change(self) -> Change:
        return Change._make(self._handle.last_change())

    def counters(self) -> Counters:
        """Of this communicator, through all its epochs."""
        operations, bytes_to = self._handle.counters()
        return Counters(
            {name: OperationCounters._make(row) for name, row in operations.items()}, bytes_to
        )

    def find_stragglers(self, *, threshold: float = 0.1) -> list[Straggler]:
        """A collective call that names the members whose `share` is at least `threshold`.

        It judges the calls since the last one, or since the members last changed, and needs more
        than 8 of them. All get the same answer, with the latest member first.
        """
        return [Straggler._make(row) for row in self._handle.find_stragglers(threshold)]

    def mark_step(self, steps_done: int | None = None) -> None:
        """Says that so many steps are done: by default 0 at first, and then one more each time.

        The first mark starts the clock. The time up to a mark that is no higher than an earlier
        one counts as redone. Steps belong to the job, on whichever communicator they are marked.
        """
        if steps_done is not None and not 0 <= steps_done < 2**63:
            raise invalid(f"mark_step: `steps_done` is {steps_done}, which is no number of steps.")
        self._handle.mark_step(steps_done)

    def set_objective(self, step_time: Seconds, *, target: float = 0.99, window: int = 100) -> None:
        """A share `target` of the latest `window` steps is to take no longer than `step_time`."""
        self._handle.set_objective(in_seconds("step_time", step_time), target, window)

    def goodput(self) -> Goodput:
        return Goodput._make(self._handle.goodput())
