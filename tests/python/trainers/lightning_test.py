"""The Trainer of Lightning ends as an unprotected one does, with the same files."""

import functools
import shutil

import lightning
import pytest
import torch
import torch.distributed as dist
import torchmetrics
from lightning.fabric.utilities.load import _load_distributed_checkpoint
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from replacing_jobs import DEVICE, Fault, refusal_of, run_job, run_unprotected
from replacing_layouts import Noisy, digest, digest_of_training, make_blocks, seed_all, shard
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, IterableDataset
from trainer_runs import (
    assert_faults_change_nothing,
    assert_random_faults_change_nothing,
    mark_steps_of,
)

pytestmark = pytest.mark.long


class Stream(IterableDataset):
    def __iter__(self):
        return map(Noisy(9).__getitem__, range(9))


class Module(lightning.LightningModule):
    def __init__(self, run, is_sharded):
        super().__init__()
        self.blocks = make_blocks()
        self.error = torchmetrics.MeanAbsoluteError()
        self.held_out_losses = []
        self.hparams.weight = 1.0
        self._is_sharded = is_sharded
        mark_steps_of(run, self.blocks[0])

    def configure_model(self):
        if self._is_sharded:
            shard(self.blocks, self.device_mesh["data_parallel"])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=1e-2)
        each_step = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
        each_epoch = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return [optimizer], [{"scheduler": each_step, "interval": "step"}, each_epoch]

    def forward(self, inputs):
        return self.blocks(inputs)

    def training_step(self, batch, _):
        inputs, targets = batch if isinstance(batch, list) else batch["long"]
        if isinstance(batch, dict):
            inputs = inputs + batch["short"][0].mean()
        outputs = self(inputs)
        loss = mse_loss(outputs, targets) * self.hparams.weight
        self.hparams.weight *= 0.99
        self.error(outputs.detach(), targets)
        self.log("loss", loss, on_step=True, on_epoch=True, sync_dist=True, prog_bar=True)
        self.log("worst", loss, on_step=False, on_epoch=True, reduce_fx="max", sync_dist=True)
        self.log("error", self.error, on_step=True, on_epoch=True)
        return loss

    def validation_step(self, batch, _):
        loss = mse_loss(self.blocks(batch[0]), batch[1])
        self.held_out_losses.append(loss.item())
        self.log("held_out", loss, sync_dist=True)


class Events(lightning.Callback):
    """A callback with state of its own. It also tells the run where it is."""

    def __init__(self, run):
        self.seen = []
        self._run = run

    def on_train_epoch_start(self, trainer, _):
        self.seen.append(("epoch", trainer.current_epoch))

    def on_train_batch_start(self, trainer, module, batch, index):
        self._run.begin_step(trainer.global_step)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.seen.append((trainer.global_step, index))
        if trainer.global_step > self._run.step:
            self._run.end_step()

    def on_save_checkpoint(self, trainer, *_):
        if not trainer.is_global_zero:  # Which is marked as it writes.
            self._run.mark("checkpoint")

    def on_train_end(self, trainer, _):
        self.seen.append("end")


class Average(lightning.Callback):
    """It follows the weights through views of them."""

    def on_train_start(self, trainer, module):
        self.live = module.blocks.state_dict()
        self.shadow = {name: its.clone() for name, its in self.live.items()}
        self.loss = torchmetrics.MeanMetric(sync_on_compute=False).to(module.device)

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.loss.update(outputs["loss"])
        for name, its in self.live.items():
            self.shadow[name].lerp_(its, 0.1)

    def outcome(self):
        return digest(*self.shadow.values(), self.loss.compute())


def loader_of(kind):
    size = dist.get_world_size()
    if kind == "stream":
        return DataLoader(Stream(), 2)
    if kind == "two":
        return {"long": loader_of("plain"), "short": DataLoader(Noisy(4 * size), 2, shuffle=True)}
    workers = {"num_workers": 1, "persistent_workers": True} if kind == "workers" else {}
    return DataLoader(Noisy(10 * size), 2, shuffle=True, **workers)


def train(run, folder, steps, is_sharded=False, loader="plain", resume=None, **options):
    size = dist.get_world_size()
    module, events = Module(run, is_sharded), Events(run)
    seed_all(run.rank)
    averages = [] if is_sharded else [Average()]
    stopping = EarlyStopping("held_out", patience=1000, strict=False)
    best = ModelCheckpoint(
        monitor="held_out", save_top_k=2, save_last=True, save_on_train_epoch_end=False
    )
    strategy = ModelParallelStrategy(size, 1) if is_sharded else DDPStrategy()
    if DEVICE == "cuda":
        strategy.parallel_devices = [torch.device(DEVICE, 0)] * size
    defaults = {
        "strategy": strategy,
        "devices": size if DEVICE == "cpu" else "auto",
        "accumulate_grad_batches": 2,
        "gradient_clip_val": 0.5,
        "val_check_interval": 2,
        "log_every_n_steps": 1,
        "logger": CSVLogger(folder),
        "callbacks": [events, stopping, best, LearningRateMonitor(), *averages],
    }
    trainer = lightning.Trainer(accelerator=DEVICE, max_steps=steps, **defaults | options)
    run.protect(trainer)
    run.end_set_up()
    workers = {"num_workers": 1, "persistent_workers": True} if loader == "workers" else {}
    trainer.fit(
        module,
        loader_of(loader),
        DataLoader(Noisy(3 * size), 2, **workers),
        ckpt_path=resume and folder / resume,
    )
    return {
        "state": digest_of_training(module, trainer.optimizers[0]),
        "steps": (trainer.global_step, trainer.current_epoch),
        "rate": trainer.optimizers[0].param_groups[0]["lr"],
        "metrics": {name: value.item() for name, value in trainer.callback_metrics.items()},
        "held out": module.held_out_losses,
        "events": events.seen,
        "averages": [average.outcome() for average in averages],
        "stopping": repr(stopping.state_dict()),
        "best": best.best_model_path.removeprefix(str(folder)),
    }


def read_files(folder):
    def read(path):
        if path.suffix == ".csv":
            return path.read_text()
        saved = (
            _load_distributed_checkpoint(path)
            if path.is_dir()
            else torch.load(path, "cpu", weights_only=False)
        )
        return (
            saved["global_step"],
            saved["loops"],
            digest(*(its for _, its in sorted(saved["state_dict"].items()))),
        )

    paths = [*folder.rglob("*.csv"), *folder.rglob("*.ckpt")]
    return {str(path.relative_to(folder)): read(path) for path in paths}


@pytest.mark.parametrize("is_sharded", [False, True], ids=["ddp", "fsdp2"])
def test_random_faults(is_sharded):
    script = functools.partial(train, is_sharded=is_sharded)
    _, files = assert_random_faults_change_nothing(script, read_files, seed=is_sharded)
    assert len(files) == 4


@pytest.mark.parametrize(
    "options",
    [
        {"loader": "workers"},
        {"loader": "stream"},
        {"loader": "two"},
        {"check_val_every_n_epoch": 2, "val_check_interval": 1.0, "num_sanity_val_steps": 0},
        {"precision": "bf16-mixed", "limit_train_batches": 3},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_a_death_in_each_step_of_two_epochs(options):
    faults = [Fault(step % 2, step, "optimizer" if step % 3 else "begin") for step in range(8)]
    script = functools.partial(train, steps=8, **options)
    assert_faults_change_nothing(script, faults, read_files, size=2)


def test_a_job_that_resumes_from_a_checkpoint(tmp_path):
    run_unprotected(2, functools.partial(train, folder=tmp_path, steps=4))

    def script(run, folder):
        if run.rank == 0 and not run.is_replacement:
            shutil.copy(next(tmp_path.rglob("last.ckpt")), folder / "start")
        dist.barrier()
        return train(run, folder, steps=9, resume="start")

    faults = [Fault(0, 4, "backward"), Fault(1, 5, "forward"), Fault(0, 7, "forward")]
    assert_faults_change_nothing(script, faults, read_files, size=2)


def fit_in_epochs(run, folder, epochs, resume=None, drains=False):
    class Drain(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if drains and run.job and run.job.comm.id() == 0 and trainer.global_step == 6:
                run.job.comm.drain()

        def on_train_epoch_start(self, trainer, _):
            trainer.strategy.barrier()

    class Late(ModelCheckpoint):
        def on_train_epoch_end(self, *args):
            super().on_train_epoch_end(*args)
            run.mark("saved")

    module = Module(run, is_sharded=False)
    seed_all(run.rank)
    saver = Late(folder, save_last=True, save_on_exception=True, enable_version_counter=False)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        max_epochs=epochs,
        logger=False,
        limit_val_batches=0,
        callbacks=[Events(run), Drain(), saver],
    )
    run.protect(trainer)
    trainer.fit(module, loader_of("plain"), ckpt_path=resume)
    return digest(*module.parameters())


def test_a_death_after_the_last_epoch_has_overwritten_the_checkpoint_of_the_start(tmp_path):
    run_unprotected(2, functools.partial(fit_in_epochs, folder=tmp_path, epochs=1))

    def script(run, folder):
        if run.rank == 0 and not run.is_replacement:
            shutil.copy(tmp_path / "last.ckpt", folder)
        dist.barrier()
        return fit_in_epochs(run, folder, 2, resume=folder / "last.ckpt")

    assert_faults_change_nothing(script, [Fault(1, 9, "saved")], read_files, size=2)


def test_a_drain_is_no_exception():
    script = functools.partial(fit_in_epochs, epochs=3, drains=True)
    assert_faults_change_nothing(script, [], read_files, size=2, spares=1)


def test_the_broadcast_for_a_validation_before_the_fit_is_not_recorded():
    def script(run):
        module = Module(run, is_sharded=False)
        module.ballast = torch.nn.Parameter(torch.zeros(1 << 20), requires_grad=False)
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, max_steps=1, logger=False, enable_checkpointing=False
        )
        run.protect(trainer)
        trainer.validate(module, loader_of("plain"))
        trainer.fit(module, loader_of("plain"))
        return run.job.report().set_up_bytes

    assert max(run_job(2, script)) < 1 << 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strategy": "ddp_spawn"}, "spawns"),
        ({"max_time": "00:01:00:00"}, "Timer"),
        ({"reload_dataloaders_every_n_epochs": 1}, "reload_dataloaders_every_n_epochs"),
    ],
)
def test_what_cannot_be_protected_is_refused_by_name(options, words, tmp_path):
    assert words in refusal_of(2, functools.partial(train, folder=tmp_path, steps=2, **options))
