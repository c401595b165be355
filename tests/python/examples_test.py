"""The examples, through kills, freezes and joins."""

import contextlib
import io
import itertools
import json
import os
import random
import re
import runpy
import sys
import time

import pytest
import replacing_jobs  # noqa: F401 (for what it imports)
import torch
import torch_jobs  # noqa: F401 (for what it imports)
from jobs import FORK, PROGRAMS, ROOT, Job, command, die, wait_until
from torch.optim.optimizer import register_optimizer_step_post_hook

from collectives.torch import ElasticDataParallel

SMALL = ROOT / "examples/pytorch/small.py"
FINETUNE = ROOT / "examples/pytorch/finetune.py"
LANGUAGE_MODEL = ROOT / "examples/pytorch/language_model.py"


def ending_of(output, replicas):
    """The steps and the loss, which all replicas must share with their bits."""
    endings = re.findall(r"done: (\d+) steps, loss (\S+), replica (\w+)", output)
    assert len(endings) == replicas, output
    assert len(set(endings)) == 1, endings
    return int(endings[0][0]), float(endings[0][1])


def launch(flags, *program):
    return command(
        PROGRAMS / "collectives",
        "run",
        *flags.split(),
        "--",
        sys.executable,
        *program,
        timeout=3000,
    )


def test_the_small_example_outlives_a_kill():
    output = launch("-n 2 --elastic --fault kill:0@call=40", SMALL, "--epochs", 3)
    assert ending_of(output, replicas=1)[1] < 0.8  # From 2.3.


def run_small(ends, on_step=lambda: None):
    """The example as it is, until ends(step) is true on some member."""
    batches = ElasticDataParallel.batches

    def until_told(model, loader, *state, **_):
        sampler, last = loader.batch_sampler, None
        for batch in batches(model, loader, *state, steps=sys.maxsize):
            assert last in (None, sampler.step - 1), "a step was lost"
            last = sampler.step
            yield batch
            on_step()
            ended = torch.tensor(ends(sampler.step))
            model.comm.all_reduce(ended)
            if ended:
                return model.comm.barrier()

    ElasticDataParallel.batches = until_told
    sys.argv = [SMALL.name]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(SMALL), run_name="__main__")
    return output.getvalue()


@pytest.mark.long
def test_the_small_example_outlives_a_hundred_random_kills_and_joins():
    draw, size, kills = random.Random(7), 4, 100
    stop = FORK.Value("b", 0, lock=False)
    has_trained = FORK.Array("b", size + kills, lock=False)

    with Job() as job:

        def work():
            index = len(job.processes) - 1  # As it was at the fork.
            return run_small(
                lambda step: bool(stop.value) and step >= 1500,
                lambda: has_trained.__setitem__(index, 1),
            )

        job.found(size, work)
        living = list(range(size))
        for _ in range(kills):
            # The state must outlive the victim, which may be a newcomer that is just being fed.
            wait_until(lambda: sum(has_trained[index] for index in living) >= size - 1)
            time.sleep(draw.uniform(0, 0.1))
            job.processes[living.pop(draw.randrange(size))].kill()
            living.append(len(job.processes))
            job.add_newcomer(work)
        wait_until(lambda: all(has_trained[index] for index in living))
        stop.value = 1
        killed = set(range(size + kills)) - set(living)
        steps, loss = ending_of("".join(job.results(killed)), size)

    with Job() as job:
        job.found(size, lambda: run_small(lambda step: step >= steps))
        undisturbed = ending_of("".join(job.results()), size)
    print(f"{steps} steps: a loss of {loss}, and of {undisturbed[1]} undisturbed")
    assert loss == pytest.approx(undisturbed[1], abs=0.1)


def run_language_model(*flags):
    sys.argv = [LANGUAGE_MODEL.name, "--steps", "8", "--batch", "2", *map(str, flags)]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(LANGUAGE_MODEL), run_name="__main__")
    return output.getvalue()


def test_the_language_model_learns_and_ends_with_the_same_digest_through_a_kill():
    def run_until_killed():
        updates = itertools.count(1)
        if os.environ["COLLECTIVES_RANK"] == "1":
            register_optimizer_step_post_hook(lambda *_: die() if next(updates) == 4 else None)
        return run_language_model()

    with Job() as job:
        job.found(2, run_language_model)
        undisturbed = job.results()[0]
    with Job() as job:
        job.found(2, run_until_killed)
        wait_until(lambda: not job.processes[1].is_alive())
        job.add_newcomer(run_language_model)
        disturbed = job.results(killed=[1])[0]

    first, last = map(float, re.findall(r"loss (\S+)", undisturbed))
    assert last < first - 1
    assert re.search(r"done: 8 steps, digest \w{16}", undisturbed)
    assert disturbed == undisturbed


def test_the_language_model_refuses_a_missing_or_short_text(tmp_path):
    read_sequences = runpy.run_path(str(LANGUAGE_MODEL))["read_sequences"]
    with pytest.raises(SystemExit, match="cannot be read"):
        read_sequences(tmp_path / "text")
    (tmp_path / "text").write_text("too short")
    with pytest.raises(SystemExit, match="must have more than 64 bytes"):
        read_sequences(tmp_path / "text")


@pytest.mark.long
def test_fine_tuning_outlives_a_kill_inside_backward_and_a_freeze(tmp_path):
    steps, summary = 60, tmp_path / "summary.json"
    program = (
        FINETUNE,
        "/usr/share/common-licenses/GPL-3",
        "--epochs",
        9,
        "--steps",
        steps,
        "--batch",
        1,
        "--length",
        64,
    )
    # Calls 13 to 18 are among the buckets of the second step.
    faults = "--fault kill:0@call=15 --fault freeze:2@call=200"
    disturbed = launch(
        f"-n 4 --respawn {faults} --summary {summary}", *program, "--output", tmp_path / "tuned"
    )
    undisturbed = launch("-n 4", *program)
    print(disturbed, summary.read_text(), undisturbed)

    report = json.loads(summary.read_text())
    assert [fault["kind"] for fault in report["faults"]] == ["kill", "respawn", "freeze", "respawn"]
    assert report["calls_lost"] == 0
    assert re.search(r"\[0\] step 1: .* on 4 workers\n\[1\] step 2: .* on 3 workers", disturbed)
    assert sorted(map(int, re.findall(r"step (\d+):", disturbed))) == list(range(1, steps + 1))
    ours, theirs = ending_of(disturbed, replicas=4), ending_of(undisturbed, replicas=4)
    assert ours == (steps, pytest.approx(theirs[1], rel=0.05))
    assert (tmp_path / "tuned/config.json").exists()


@pytest.mark.long
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_fine_tuning_reads_text_as_it_is_saved(tmp_path, newline):
    read_text = runpy.run_path(str(FINETUNE))["read_text"]
    text, file = "Caf\u00e9\nsecond line\n", tmp_path / "text"
    for encoding in ("utf-8", "utf-8-sig"):
        file.write_text(text, encoding, newline=newline)
        assert read_text(file, "utf-8-sig") == text
    for encoding in ("utf-16", "cp1252"):
        file.write_text(text, encoding, newline=newline)
        assert read_text(file, encoding) == text
        with pytest.raises(SystemExit, match="--encoding"):
            read_text(file, "utf-8-sig")
