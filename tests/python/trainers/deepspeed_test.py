"""A loop over job.steps() with a DeepSpeed engine ends as an unprotected one does."""

import functools
import itertools
import os
import sys

import deepspeed
import pytest
import torch
from deepspeed.utils import safe_get_full_fp32_param
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from replacing_jobs import DEVICE, Fault, refusal_of, run_job
from replacing_layouts import Noisy, digest, make_blocks, seed_all
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, DistributedSampler
from trainer_runs import (
    assert_faults_change_nothing,
    assert_random_faults_change_nothing,
    mark_steps_of,
)

pytestmark = pytest.mark.long

each_stage = pytest.mark.parametrize("stage", [1, 2, 3])


def passes_over(loader):
    for epoch in itertools.count():
        loader.sampler.set_epoch(epoch)
        yield from loader


def train(run, folder, steps, stage, batches_in_step=2, zero=None, **options):
    if not run.job:
        sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
    # It asks for instructions that only make fp16 fast.
    deepspeed.get_accelerator().is_fp16_supported = lambda: True
    if DEVICE == "cuda":
        os.environ["LOCAL_RANK"] = "0"  # It takes that for the number of its GPU.
    model = make_blocks(3)
    model[1].up.bias.requires_grad_(False)
    seed_all(run.rank)
    mark_steps_of(run, model[1])
    small = {
        "reduce_bucket_size": 300,
        "stage3_param_persistence_threshold": 15,
        "stage3_prefetch_bucket_size": 300,
    }
    config = {
        "train_micro_batch_size_per_gpu": 2,
        "gradient_accumulation_steps": 2,
        "gradient_clipping": 0.5,
        "scheduler": {
            "type": "WarmupLR",
            "params": {"warmup_max_lr": 0.01, "warmup_num_steps": 50},
        },
        "zero_optimization": {"stage": stage, **small, **(zero or {})},
        **options,
    }
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [{"params": trained[:3], "weight_decay": 0}, {"params": trained[3:]}]
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.AdamW(groups), config=config
    )
    kind = next(model.parameters()).dtype
    data = Noisy(40)
    loader = DataLoader(data, 2, sampler=DistributedSampler(data))
    losses = []
    run.protect(engine, losses)

    batches = run.job.batches(loader) if run.job else passes_over(loader)
    for step in run.steps(steps):
        with step:
            engine.train()
            for inputs, targets in itertools.islice(batches, batches_in_step):
                loss = mse_loss(engine(inputs.to(DEVICE, kind)).float(), targets.to(DEVICE))
                engine.backward(loss)
                engine.step()
                losses.append(loss.item())
            if step.number % 2:
                engine.eval()
                with torch.no_grad():
                    losses.append(digest(engine(inputs.to(DEVICE, kind))))
                engine.save_checkpoint(folder)
    inner = engine.optimizer.optimizer.state.values()
    moments = sorted(digest(*(its for _, its in sorted(state.items()))) for state in inner)
    state = digest(*map(safe_get_full_fp32_param, trained), *model.buffers()), moments
    counts = engine.global_steps, engine.global_samples, engine.skipped_steps
    return state, counts, engine.get_lr(), engine.optimizer.loss_scale, losses


def read_checkpoints(folder):
    load = functools.partial(get_fp32_state_dict_from_zero_checkpoint, folder)
    return {tag.name: digest(*load(tag.name).values()) for tag in folder.glob("global_step*")}


@each_stage
def test_random_faults(stage):
    script = functools.partial(train, stage=stage)
    _, files = assert_random_faults_change_nothing(script, read_checkpoints, seed=stage)
    assert files


@each_stage
@pytest.mark.parametrize(
    "options",
    [
        {"bf16": {"enabled": True}},
        {"fp16": {"enabled": True, "initial_scale_power": 20, "hysteresis": 1}},
    ],
    ids=["bf16", "fp16"],
)
def test_sixteen_bits(stage, options):
    phases = itertools.cycle(["backward", "forward", "end"])
    faults = [Fault(turn % 2, 2 * turn, next(phases)) for turn in range(6)]
    script = functools.partial(train, steps=12, stage=stage, **options)
    results, _ = assert_faults_change_nothing(script, faults, size=2, overlap=True)
    assert (results[0][1][2] > 0) == ("fp16" in options)


@each_stage
def test_the_broadcast_of_the_model_is_not_recorded(stage):
    def script(run):
        model = torch.nn.Linear(1024, 1024)
        zero = {"stage": stage, "reduce_bucket_size": 1 << 21}
        config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": zero}
        optimizer = torch.optim.AdamW(model.parameters())
        run.protect(deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0])
        for step in run.steps(1):
            with step:
                pass
        return run.job.report().set_up_bytes

    assert max(run_job(2, script)) < 1 << 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stage": 0}, "ZeRO stage 0"),
        ({"stage": 2, "batches_in_step": 1}, "all 2 batches of an update"),
        ({"stage": 3, "zero": {"zero_hpz_partition_size": 2}}, "zero_hpz_partition_size"),
    ],
)
def test_what_cannot_be_protected_is_refused_by_name(options, words, tmp_path):
    assert words in refusal_of(2, functools.partial(train, folder=tmp_path, steps=2, **options))
