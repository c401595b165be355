"""Jobs of init_job() through real faults. Ranks and replacements are forked from this process."""

import contextlib
import gc
import itertools
import os
import pickle
import random
import signal
import threading
import time
import traceback
from dataclasses import dataclass

import torch
import torch.distributed as dist
from jobs import FORK, PATIENCE_S, Job

import collectives
from collectives.torch import init_job
from collectives.torch._job.warm_up import warm_up

warm_up()

# The scripts of the layouts and of the trainers heed it. All ranks then share the first GPU.
DEVICE = "cuda" if os.environ.get("TEST_DEVICE") == "cuda" else "cpu"

HEARTBEAT_TIMEOUT_S = 1.5
KILL, FREEZE = signal.SIGKILL, signal.SIGSTOP


@dataclass(frozen=True)
class Fault:
    """It strikes once, in that phase of that step.

    The phases "begin", "end", "save" and "load" need nothing from a script, and it marks others.
    In "set-up" it strikes the next replacement, and in "load" the next recovery, after the fault
    before it. With `delay` it strikes that many seconds later, but by the end of the next step.
    """

    rank: int
    step: int
    phase: str = "end"
    signal: int = KILL
    delay: float = 0


def random_faults(seed, size, count, freezes=0.1, more_phases=()):
    """At most two ranks are then missing at once. Returns them, and the steps that they need."""
    rng = random.Random(seed)
    phases = ["forward", "backward", "optimizer", "save", "copy", "anywhere", "set-up", "load"]
    phases += more_phases
    faults, step = [], rng.randrange(3)
    for phase in itertools.islice(itertools.cycle(phases), 3 * seed % len(phases), None):
        if len(faults) >= count:
            return faults, faults[-1].step + 2
        rank, how = rng.randrange(size), FREEZE if rng.random() < freezes else KILL
        if phase in ("set-up", "load"):
            second = rank if phase == "set-up" else rng.randrange(size)
            faults += [Fault(rank, step, "backward"), Fault(second, step, phase, how)]
        elif phase == "copy":
            faults.append(Fault(rank, step, "end", how, rng.uniform(1e-5, 0.005)))
        elif phase == "anywhere":
            faults.append(Fault(rank, step, "begin", how, rng.uniform(1e-5, 0.1)))
        else:
            faults.append(Fault(rank, step, phase, how))
        step += 3


class Run:
    """What a script gets in place of a job. It is protected itself, to see saves and loads."""

    def __init__(self, job, faults, struck):
        self.job = job
        self.rank = dist.get_rank()
        self.is_replacement = bool(job and job.comm.is_replacement())
        self.redone = []
        self._faults = faults
        self._struck = struck
        self.step = -1
        self._timer = None

    def protect(self, *objects):
        if self.job:
            self.job.protect(*objects)

    def steps(self, count):
        if not self.job:
            yield from map(PlainStep, range(count))
            return
        self.end_set_up()
        for step in self.job.steps(count):
            if step.is_redone:
                self.redone.append(step.number)
            self.begin_step(step.number)
            yield step
            if not step.failed:
                self.end_step()

    def end_set_up(self):
        if self.is_replacement:
            self.mark("set-up")
        self.protect(self)

    def begin_step(self, number):
        self.step = number
        self.mark("begin")

    def end_step(self):
        if self._timer and self.step > self._timer.step:
            self._timer.join()
        self.mark("end")

    def mark(self, phase):
        index = self._struck.value
        if index == len(self._faults) or self._timer:
            return
        fault = self._faults[index]
        is_due = phase in ("set-up", "load") or self.step >= fault.step
        if (fault.rank, fault.phase) != (self.rank, phase) or not is_due:
            return
        if not fault.delay:
            return self._strike(fault)
        self._timer = threading.Timer(fault.delay, self._strike, [fault])
        self._timer.step = self.step
        self._timer.start()

    def _strike(self, fault):
        self._struck.value += 1
        os.kill(os.getpid(), fault.signal)

    def state_dict(self):
        self.mark("save")
        return {}

    def load_state_dict(self, _):
        self.mark("load")


class PlainStep(contextlib.nullcontext):
    failed = is_redone = False

    def __init__(self, number):
        super().__init__()
        self.number = number


class Failed(Exception):
    """A process has raised `error`."""

    def __init__(self, error, text):
        super().__init__(text)
        self.error = error


class _Launcher(Job):
    """Like `collectives run --respawn`. It kills a frozen process only when the job is over."""

    def __init__(self, size, script, faults, options):
        super().__init__()
        self._size, self._script, self._faults, self._options = size, script, faults, options
        self._struck = FORK.RawValue("i", 0)
        # A frozen member that served any other kind would keep its own replacement out.
        self._rendezvous = f"file://{self.folder}/rendezvous"

    def __exit__(self, *details):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, KILL)  # With its loader's workers.
        super().__exit__(*details)

    def _join(self):
        if self._options is not None:
            return init_job(**{"heartbeat_timeout": HEARTBEAT_TIMEOUT_S, **self._options})
        store = f"file://{self.folder}/store"
        rank, size = int(os.environ["COLLECTIVES_RANK"]), str(self._size)
        os.environ.update(
            RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=size, LOCAL_WORLD_SIZE=size
        )
        dist.init_process_group("collectives", store, rank=rank, world_size=self._size)

    def _main(self):
        os.setpgid(0, 0)
        gc.freeze()  # Or each collection would copy the pages that torch's import has filled.
        try:
            run = Run(self._join(), self._faults, self._struck)
            if DEVICE == "cuda":
                torch.cuda.init()  # Or a mesh would choose a GPU by the rank.
            self._write(f"rank{run.rank}", self._script(run))
        except SystemExit:
            self._write(f"drained{os.getpid()}", None)
        except Exception as error:
            known = error if isinstance(error, collectives.Error) else repr(error)
            self._write(f"error{os.getpid()}", (known, traceback.format_exc()))
            signal.pause()  # Or the others would go on to errors of their own.
        dist.destroy_process_group()

    def _write(self, name, value):
        (self.folder / f".{name}").write_bytes(pickle.dumps(value))
        (self.folder / f".{name}").rename(self.folder / name)

    def run(self, spares):
        self.found(self._size, self._main)
        results = [self.folder / f"rank{rank}" for rank in range(self._size)]
        deadline = time.monotonic() + PATIENCE_S
        while not all(result.exists() for result in results):
            for error in self.folder.glob("error*"):
                raise Failed(*pickle.loads(error.read_bytes()))
            ends = [process.exitcode for process in self.processes]
            assert set(ends) <= {None, 0, -KILL}, ends
            if len(self.processes) < self._size + spares + self._struck.value:
                self.add_newcomer(self._main)
                deadline = time.monotonic() + PATIENCE_S
            assert time.monotonic() < deadline, f"stuck after {self._struck.value} faults"
            time.sleep(0.01)
        assert self._struck.value == len(self._faults)
        return [pickle.loads(result.read_bytes()) for result in results]


def run_job(size, script, faults=(), spares=0, **options):
    """Returns what script(run) returns in the last holder of each rank."""
    with _Launcher(size, script, faults, options) as launcher:
        return launcher.run(spares)


def run_unprotected(size, script):
    with _Launcher(size, script, (), None) as launcher:
        return launcher.run(0)


def assert_same_bits(size, script, faults, **options):
    assert run_job(size, script, faults, **options) == run_unprotected(size, script), faults


def refusal_of(size, script, faults=(), **options):
    """The message of the library's error that ends the job."""
    try:
        run_job(size, script, faults, **options)
    except Failed as failed:
        if not isinstance(failed.error, collectives.Error):
            raise
        return f"{failed.error.code}: {failed.error}"
    raise AssertionError("the job has succeeded")
