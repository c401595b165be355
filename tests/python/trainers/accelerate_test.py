"""A loop over job.steps() with an Accelerator ends as an unprotected one does."""

import functools
import itertools

import pytest
import safetensors.torch
import torch
from accelerate import Accelerator
from accelerate.utils import DataLoaderConfiguration, ProjectConfiguration
from replacing_jobs import DEVICE, Fault, refusal_of
from replacing_layouts import Noisy, digest, digest_of_training, make_blocks, seed_all
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader
from trainer_runs import (
    assert_faults_change_nothing,
    assert_random_faults_change_nothing,
    mark_steps_of,
)

pytestmark = pytest.mark.long


def train(run, folder, steps, workers=0, **options):
    """A step has one batch, so gradients accumulate across steps, and at the end of a pass less."""
    accelerator = Accelerator(cpu=DEVICE == "cpu", gradient_accumulation_steps=3, **options)
    model = make_blocks()
    seed_all(run.rank)
    mark_steps_of(run, model[0])
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    loader = DataLoader(
        Noisy(7 * accelerator.num_processes + 1), 2, shuffle=True, num_workers=workers
    )
    model, optimizer, scheduler, loader, held_out = accelerator.prepare(
        model, optimizer, scheduler, loader, DataLoader(Noisy(11), 2)
    )
    losses = []
    run.protect(accelerator, losses)

    batches = (
        run.job.batches(loader)
        if run.job
        else itertools.chain.from_iterable(itertools.repeat(loader))
    )
    for step in run.steps(steps):
        with step:
            inputs, targets = next(batches)
            with accelerator.accumulate(model):
                loss = mse_loss(model.train()(inputs), targets)
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            losses.append(loss.item())
            if step.number % 2 and accelerator.sync_gradients:
                with torch.no_grad():
                    outputs = [
                        accelerator.gather_for_metrics(model.eval()(its)) for its, _ in held_out
                    ]
                losses.append(digest(*outputs))
                accelerator.save_state(folder / f"step{step.number}")
    return digest_of_training(model, optimizer), scheduler.get_last_lr(), accelerator.step, losses


def read_checkpoints(folder):
    def read(path):
        if path.suffix == ".safetensors":
            return digest(*safetensors.torch.load_file(path).values())
        return repr(torch.load(path, "cpu", weights_only=False))

    return {str(path.relative_to(folder)): read(path) for path in folder.glob("*/*")}


def test_random_faults():
    _, files = assert_random_faults_change_nothing(train, read_checkpoints)
    assert files


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 2},
        {"mixed_precision": "bf16", "rng_types": ["torch", "generator"]},
        {
            "dataloader_config": DataLoaderConfiguration(
                split_batches=True, use_seedable_sampler=True
            )
        },
    ],
    ids=lambda options: "-".join(options),
)
def test_a_death_in_each_step_of_two_passes(options):
    faults = [Fault(step % 2, step, "backward") for step in range(10)]
    assert_faults_change_nothing(functools.partial(train, steps=11, **options), faults, size=2)


def test_names_that_it_counts_itself_are_refused(tmp_path):
    naming = ProjectConfiguration(tmp_path, automatic_checkpoint_naming=True)
    script = functools.partial(train, folder=tmp_path, steps=2, project_config=naming)
    assert "automatic_checkpoint_naming" in refusal_of(2, script)
