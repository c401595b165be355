"""Real processes for the tests. They are forked, since importing torch takes seconds."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import uuid
from pathlib import Path

import pytest

import collectives

PROGRAMS = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
PATIENCE_S = 120
FORK = multiprocessing.get_context("fork")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


def wait_until_blocked(pid):
    """Until its first thread sleeps, for longer than it would for a lock, or it has ended."""
    states = []

    def is_blocked():
        try:
            states.append(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0])
        except OSError:
            return True
        return states[-1] == "Z" or states[-10:] == ["S"] * 10

    wait_until(is_blocked)


def _mappings():
    """Start and end of the library's writable shared memory: allocations, and also links."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if " rw-s " in line and "memfd:collectives" in line:
            yield [int(address, 16) for address in line.split()[0].split("-")]


def is_allocated(array):
    address = array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data
    return any(start <= address < end for start, end in _mappings())


def allocated_bytes():
    """Only a difference between two of its results has a meaning."""
    return sum(end - start for start, end in _mappings())


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def handle_in_wait(handler, number=signal.SIGUSR1):
    """Has a signal's handler run once, in the middle of this thread's next long wait."""
    handled = threading.Event()

    def handle(_, frame):
        waits = collectives._native.in_handler() or frame.f_code.co_name == "await_queue"
        if waits and not handled.is_set():
            handled.set()
            handler()

    def send():
        while not handled.wait(0.02):
            os.kill(os.getpid(), number)

    signal.signal(number, handle)
    threading.Thread(target=send, daemon=True).start()


@contextlib.contextmanager
def raises(code, words="", culprits=None):
    with pytest.raises(collectives.Error) as caught:
        yield
    assert caught.value.code == code, str(caught.value)
    assert words in str(caught.value)
    assert culprits is None or caught.value.culprits == culprits


class Job:
    """Each process gets its place in the environment. A failure in one fails the test."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.processes = []
        self._rendezvous = f"local://{uuid.uuid4().hex}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.join()
        self._folder.cleanup()

    def found(self, size, body):
        for rank in range(size):
            self._start(body, COLLECTIVES_RANK=str(rank), COLLECTIVES_SIZE=str(size))

    def add_newcomer(self, body):
        return self._start(body, COLLECTIVES_JOIN="1")

    def _start(self, body, **variables):
        result = self.folder / f"result{len(self.processes)}"

        def main():
            os.environ.update(
                variables, COLLECTIVES_RENDEZVOUS=self._rendezvous, COLLECTIVES_SECRET="test"
            )
            try:
                result.write_bytes(pickle.dumps(body()))
            except BaseException:
                traceback.print_exc()
                os._exit(1)

        self.processes.append(FORK.Process(target=main))
        self.processes[-1].start()
        return self.processes[-1]

    def results(self, killed=()):
        """What each body returned, but for those at the indices that must have been killed."""
        deadline = time.monotonic() + PATIENCE_S
        for process in self.processes:
            process.join(max(0, deadline - time.monotonic()))
        indices = range(len(self.processes))
        assert [process.exitcode for process in self.processes] == [
            -signal.SIGKILL if index in killed else 0 for index in indices
        ]
        files = [self.folder / f"result{index}" for index in indices if index not in killed]
        return [pickle.loads(file.read_bytes()) for file in files]


def on_ranks(size, body, killed=(), **options):
    """Runs body(comm) on each rank."""

    def main():
        with collectives.Communicator.from_environment(**options) as comm:
            return body(comm)

    with Job() as job:
        job.found(size, main)
        return job.results(killed)


def command(*words, timeout=600, **options):
    """Returns the output of a program that must succeed."""
    result = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, timeout=timeout, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
