"""The options of a communicator, and how they reach the library."""

import math
import os
import socket
import threading
import traceback
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from collectives import _native
from collectives._errors import invalid, number_of

Seconds: TypeAlias = float | timedelta

_LOG_LEVELS = ("off", "warn", "info", "debug")
_LONGEST_MS = 2**62
_LONGEST_LOG_LINE = 1 << 16


class GroupOptions(TypedDict, total=False):
    """The options in which a sub-group may differ from its parent."""

    on_failure: Literal["raise", "shrink", "replace"]
    timeout: Seconds
    device: int


class NamedOptions(GroupOptions, total=False):
    name: str
    """For traces, metrics and `collectives status`. It is not inherited."""


class JobOptions(NamedOptions, total=False):
    """All but those that say who this process is."""

    heartbeat_timeout: Seconds
    log: Callable[[str, str], object]
    """Called with a level and a line, on a thread of its own."""
    log_level: Literal["off", "warn", "info", "debug"]
    rendezvous: str
    secret: str
    transport: str
    network_interface: str
    encrypt: Literal["auto", "never", "always"]
    join: bool
    require_quorum: bool
    fused: Literal["auto", "never", "always"]
    tuning: str | os.PathLike[str]
    trace: str | os.PathLike[str]
    trace_mib: int
    metrics: str | os.PathLike[str]


class Options(JobOptions, total=False):
    """The keywords of Communicator.from_environment(). Each overrides its variable."""

    rank: int
    size: int


def milliseconds(role: str, time: Seconds) -> int:
    return math.ceil(min(in_seconds(role, time) * 1000, _LONGEST_MS))


def in_seconds(role: str, time: Seconds) -> float:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise invalid(f"`{role}` is {time!r}, but must be a positive number of seconds.")
    return seconds


def check_names(options: dict[str, Any], allowed: Any) -> None:
    """`allowed` is one of the classes above."""
    for name in options:
        number_of("option", name, allowed.__annotations__)


def to_native(options: dict[str, Any]) -> _native.Options:
    """None leaves an option at its default."""
    native = _native.Options()
    for name, value in options.items():
        try:
            if value is not None:
                _set(native, name, value)
        except TypeError:
            shown = type(value).__name__ if name == "secret" else repr(value)
            raise invalid(f"the option `{name}` cannot be {shown}.") from None
    return native


def _set(native: _native.Options, name: str, value: Any) -> None:
    match name:
        case "on_failure":
            native.set_on_failure(number_of(name, value, ("raise", "shrink", "replace")))
        case "log_level":
            native.set_log_level(number_of(name, value, _LOG_LEVELS))
        case "timeout":
            native.set_timeout(milliseconds(name, value))
        case "heartbeat_timeout":
            native.set_heartbeat_timeout(milliseconds(name, value))
        case "log":
            native.set_log(_relay_to(value))
        case "tuning" | "trace" | "metrics":
            setattr(native, name, os.fspath(value))
        case _:
            setattr(native, name, value)


def _relay_to(log: Callable[[str, str], object]) -> int:
    """Returns the descriptor that the library writes its log to, and closes."""
    if not callable(log):
        raise TypeError
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)

    def relay() -> None:
        with ours:
            while packet := ours.recv(_LONGEST_LOG_LINE):
                try:
                    log(_LOG_LEVELS[packet[0]], packet[1:].decode(errors="backslashreplace"))
                except Exception:
                    traceback.print_exc()

    threading.Thread(target=relay, name="collectives-log", daemon=True).start()
    return theirs.detach()
