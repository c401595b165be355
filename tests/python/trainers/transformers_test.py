"""The Trainer of transformers ends as an unprotected one does, with the same files."""

import functools
import itertools
import json
import multiprocessing
import os
import random
import shutil

import peft
import pytest
import safetensors.torch
import torch
import transformers
from replacing_jobs import DEVICE, FREEZE, Fault, refusal_of, run_job, run_unprotected
from replacing_layouts import digest, digest_of_training
from torch.utils.data import Dataset, IterableDataset
from trainer_runs import (
    assert_faults_change_nothing,
    assert_random_faults_change_nothing,
    mark_steps_of,
    outcome_of,
)
from transformers import EarlyStoppingCallback, GPT2Config, GPT2LMHeadModel, Trainer


class Texts(Dataset):
    """It draws from the global generators, as an augmentation would."""

    def __init__(self, length):
        self._length = length

    def __len__(self):
        return self._length

    def __getitem__(self, index):
        if index >= self._length:
            raise IndexError(index)
        tokens = (torch.arange(8) * (1 + index % 3) + index) % 32
        tokens[random.randrange(8)] = torch.randint(32, ())
        return {"input_ids": tokens, "labels": tokens}


class Stream(IterableDataset):
    def __iter__(self):
        return map(Texts(40).__getitem__, range(40))


class Events(transformers.TrainerCallback):
    """A callback with state of its own. It also tells the run where it is."""

    def __init__(self, run):
        self.seen = []
        self._run = run

    def on_epoch_begin(self, args, state, control, **_):
        self.seen.append(("epoch", state.global_step))

    def on_step_begin(self, args, state, control, **_):
        self._run.begin_step(state.global_step)

    def on_step_end(self, args, state, control, **_):
        self.latest = state.global_step
        self.seen.append(("step", state.global_step))
        self._run.end_step()

    def on_save(self, args, state, control, **_):
        self.seen.append(("save", state.global_step))


def without_times(log):
    return [
        {k: v for k, v in entry.items() if "second" not in k and "runtime" not in k}
        for entry in log
    ]


def make_trainer(
    run, folder, steps, data=None, lora=False, patience=1000, compute_metrics=None, **options
):
    transformers.set_seed(0)
    model = GPT2LMHeadModel(
        GPT2Config(
            vocab_size=32,
            n_positions=8,
            n_embd=16,
            n_layer=1,
            n_head=2,
            bos_token_id=0,
            eos_token_id=0,
        )
    )
    mark_steps_of(run, model.transformer.ln_f)
    if lora:
        model = peft.get_peft_model(
            model, peft.LoraConfig(r=2, fan_in_fan_out=True, task_type="CAUSAL_LM")
        )
    defaults = {
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "learning_rate": 1e-2,
        "warmup_steps": 2,
        "logging_steps": 3,
        "eval_strategy": "steps",
        "eval_steps": 2,
        "save_steps": 2,
        "save_total_limit": 3,
        "metric_for_best_model": "loss",
        "load_best_model_at_end": False,
        "dataloader_pin_memory": False,
        "use_cpu": DEVICE == "cpu",
    }
    args = transformers.TrainingArguments(
        folder, max_steps=steps, report_to=[], **defaults | options
    )
    callbacks = [Events(run), EarlyStoppingCallback(patience)]
    return Trainer(
        model,
        args,
        train_dataset=data or Texts(52),
        eval_dataset=Texts(10),
        callbacks=callbacks,
        compute_metrics=compute_metrics,
    )


def train(run, folder, steps=8, resume=None, **options):
    trainer = make_trainer(run, folder, steps, **options)
    run.protect(trainer)
    run.end_set_up()
    output = trainer.train(resume_from_checkpoint=resume)
    events = trainer.pop_callback(Events)
    return {
        "state": digest_of_training(trainer.model, trainer.optimizer),
        "steps": (output.global_step, trainer.state.epoch, events.latest),
        "loss": output.training_loss,
        "rate": trainer.lr_scheduler.get_last_lr(),
        "log": without_times(trainer.state.log_history),
        "events": events.seen,
        "patience": trainer.pop_callback(EarlyStoppingCallback).state(),
    }


def read_file(path):
    if path.suffix == ".safetensors":
        return digest(*safetensors.torch.load_file(path).values())
    if path.name == "trainer_state.json":
        state = json.loads(path.read_text().replace(str(path.parents[1]), ""))
        return state | {"log_history": without_times(state["log_history"])}
    if path.suffix in (".pt", ".pth"):
        return repr(torch.load(path, "cpu", weights_only=False))


def read_checkpoints(folder):
    return {str(path.relative_to(folder)): read_file(path) for path in folder.glob("*/*")}


def test_rank_0_dies_as_it_writes_a_checkpoint_and_rank_1_in_an_epochs_last_step():
    faults = [Fault(0, 1, "checkpoint"), Fault(1, 6, "backward")]
    results, files = assert_faults_change_nothing(train, faults, read_checkpoints, size=2)
    assert results[0]["steps"][0] == 8
    assert {name.partition("/")[0] for name in files} >= {"checkpoint-6", "checkpoint-8"}


@pytest.mark.long
def test_random_faults():
    assert_random_faults_change_nothing(train, read_checkpoints)


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        {"dataloader_num_workers": 2},
        {"dataloader_num_workers": 1, "dataloader_persistent_workers": True},
        {"lora": True},
        {"bf16": True, "eval_on_start": True, "train_sampling_strategy": "group_by_length"},
        {"eval_strategy": "epoch", "save_strategy": "epoch", "logging_strategy": "epoch"},
        {"data": Stream(), "accelerator_config": {"dispatch_batches": False}},
        {"accelerator_config": {"use_seedable_sampler": False}},
        {"lr_scheduler_type": "reduce_lr_on_plateau", "load_best_model_at_end": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_death_in_each_step_of_two_epochs(options):
    faults = [Fault(step % 2, step, "optimizer") for step in range(9)]
    script = functools.partial(train, steps=9, **{"data": Texts(28)} | options)
    assert_faults_change_nothing(script, faults, read_checkpoints, size=2, overlap=True)


@pytest.mark.long
def test_a_collator_with_a_seed_and_metrics_that_sum_over_batches():
    class Sums:
        total = 0.0

        def __call__(self, prediction, compute_result):
            self.total += prediction.predictions.sum().item()
            if compute_result:
                return {"sum": vars(self).pop("total")}

    def script(run, folder):
        multiprocessing.current_process().name = "MainProcess"  # Or it is taken for a worker.
        trainer = make_trainer(
            run,
            folder,
            6,
            per_device_eval_batch_size=2,
            batch_eval_metrics=True,
            compute_metrics=Sums(),
        )
        words = [*"abcdefghijklmnopqrstuvwxyz0", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
        trainer.data_collator = transformers.DataCollatorForLanguageModeling(
            tokenizer, mlm_probability=0.5, seed=1
        )
        evaluated = itertools.count(1)
        trainer.model.register_forward_hook(
            lambda model, *_: None if model.training or next(evaluated) % 3 else run.mark("late")
        )
        run.protect(trainer)
        trainer.train()
        return digest(*trainer.model.parameters()), without_times(trainer.state.log_history)

    assert_faults_change_nothing(script, [Fault(0, 1, "late"), Fault(1, 4, "backward")], size=2)


@pytest.mark.long
def test_a_long_log_and_an_early_stop():
    script = functools.partial(
        train, steps=400, logging_steps=1, eval_steps=50, save_steps=50, learning_rate=0, patience=3
    )
    faults = [Fault(1, 150, "forward", FREEZE), Fault(0, 199, "evaluation")]
    results, _ = assert_faults_change_nothing(script, faults, size=2)
    assert 200 <= results[0]["steps"][0] < 400


@pytest.mark.long
def test_a_death_as_an_old_checkpoint_is_removed():
    def script(run, folder):
        def unlink(name, **options):
            systems(name, **options)
            if name == "optimizer.pt":
                run.mark("removal")

        systems, os.unlink = os.unlink, unlink
        # The trainer goes by times only if they are a second apart.
        for step in (1, 2):
            if run.rank == 0 and not run.is_replacement:
                (folder / f"checkpoint-{100 + step}").mkdir()
                (folder / f"checkpoint-{100 + step}/optimizer.pt").write_bytes(b"")
                (folder / f"checkpoint-{100 + step}/kept").write_bytes(b"")
                os.utime(folder / f"checkpoint-{100 + step}", (step * 10, step * 10))
        return train(run, folder, steps=4, metric_for_best_model="loss")

    def names(folder):
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))

    assert_faults_change_nothing(script, [Fault(0, 0, "removal")], names, size=2)


@pytest.mark.long
@pytest.mark.parametrize("start", [2, 4], ids=["within an epoch", "between epochs"])
def test_a_job_that_resumes_from_the_latest_checkpoint(start, tmp_path):
    first = functools.partial(train, folder=tmp_path, steps=start, data=Texts(28))
    run_unprotected(2, first)

    def script(run, folder):
        if run.rank == 0 and not run.is_replacement:
            shutil.copytree(tmp_path, folder, dirs_exist_ok=True)
        torch.distributed.barrier()
        return train(run, folder, steps=12, data=Texts(28), resume=True, save_total_limit=1)

    faults = [Fault(0, start, "backward"), Fault(1, start + 1, "forward")]
    faults += [Fault(0, 7, "checkpoint"), Fault(0, 10, "forward")]
    assert_faults_change_nothing(script, faults, size=2)


@pytest.mark.long
def test_the_frozen_base_of_a_lora_model_is_not_copied():
    def script(run, folder):
        config = GPT2Config(vocab_size=32, n_positions=8, n_embd=512, n_layer=1, n_head=2)
        transformers.set_seed(0)
        model = peft.get_peft_model(
            GPT2LMHeadModel(config), peft.LoraConfig(r=2, fan_in_fan_out=True)
        )
        args = transformers.TrainingArguments(
            folder,
            max_steps=2,
            use_cpu=True,
            report_to=[],
            label_names=["labels"],
            remove_unused_columns=False,
        )
        trainer = Trainer(model, args, train_dataset=Texts(52))
        run.protect(trainer)
        trainer.train()
        return run.job.report().held_bytes / sum(its.nbytes for its in model.parameters())

    results, _ = outcome_of(run_job, script, size=2)
    assert max(results) < 0.1


@pytest.mark.long
def test_a_frozen_base_that_has_changed_is_never_trained_on(tmp_path):
    class Drift(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            model.get_input_embeddings().weight.data += 1

    def script(run):
        trainer = make_trainer(run, tmp_path, 4, lora=True)
        trainer.add_callback(Drift())
        run.protect(trainer)
        trainer.train()

    assert "frozen weights" in refusal_of(2, script, [Fault(1, 2, "forward")])


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"auto_find_batch_size": True}, "auto_find_batch_size"),
        ({"ignore_data_skip": True}, "ignore_data_skip"),
        ({"data": Stream()}, "dispatch_batches"),
        ({"use_cpu": False}, "use_cpu=True"),
    ],
)
def test_what_cannot_be_protected_is_refused_by_name(options, words, tmp_path):
    assert words in refusal_of(2, functools.partial(train, folder=tmp_path, **options))


@pytest.mark.long
def test_another_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.__version__", "4.57.1")
    assert "transformers 4.57.1" in refusal_of(1, functools.partial(train, folder=tmp_path))
