"""Fit a network: a stage with the backbone frozen, if asked for, then fine-tuning."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from octkeras.contract import OctkerasError
from octkeras.data.examples import Examples
from octkeras.models.inference import dtype_policy
from octkeras.models.tracing import backbone_layers, trace
from octkeras.runs.settings import Settings
from octkeras.runs.workspace import CHECKPOINT
from octkeras.training import hardware, schedule
from octkeras.training.callbacks import Hooks
from octkeras.training.checkpoint import Checkpoint
from octkeras.training.networks import build_network, in_float32
from octkeras.training.pipeline import steps
from octkeras.training.trainer import Additions, Trainer

log = logging.getLogger(__name__)
_MEASURES = ("loss", "accuracy", "val_loss", "val_accuracy")


def fit_network(
    train: Examples,
    validation: Examples,
    settings: Settings,
    folder: Path,
    additions: Additions | None = None,
) -> tuple[keras.Model, list[dict[str, Any]]]:
    """Build the network for this hardware and `fit` it. It is returned in float32."""
    additions, strategy = additions or Additions(), hardware.strategy()
    if settings.batch_size % (replicas := strategy.num_replicas_in_sync):
        raise OctkerasError(f"batch_size must be a multiple of the {replicas} replicas.")
    keras.utils.set_random_seed(settings.seed)
    policy = hardware.policy(settings.policy, settings.xla)
    with strategy.scope(), dtype_policy(policy):
        network = build_network(settings, train.classes, additions.builder)
    traced = trace(network, policy=None)
    for name in filter(None, [*(settings.reject_on or ()), settings.heatmap_on]):
        traced.tensor(name)  # a misspelt layer is refused now, not after training
    log.info(hardware.describe(policy, hardware.use_xla(settings.xla)))
    history = fit(network, train, validation, settings, folder, additions)
    return in_float32(network, settings, train.classes, additions.builder), history


def fit(
    model: keras.Model,
    train: Examples,
    validation: Examples,
    settings: Settings,
    folder: Path,
    additions: Additions | None = None,
) -> list[dict[str, Any]]:
    """Train `model`, going on from the checkpoint in `folder` if there is one.

    The model ends with the best weights of its last stage. Returns a row for each epoch.
    """
    additions = additions or Additions()
    if settings.double_minority:
        train = train.with_minority_doubled()
    train, state = train.oversampled(settings.oversampling), Checkpoint()
    if (folder / CHECKPOINT).exists():
        state = Checkpoint.load(folder / CHECKPOINT)
        log.info("Resuming after epoch %d.", len(state.history))
    if not hardware.all_agree(len(state.history)):
        raise OctkerasError(f"To resume, every machine must see the chief's {folder}. Share it.")

    warm_up = settings.replace(epochs=settings.warmup_epochs, schedule="plateau", cutmix=0.0)
    for stage, own in {"frozen": warm_up, "fine-tune": settings}.items():
        if own.epochs and (stage == "fine-tune" or all(r["stage"] == stage for r in state.history)):
            with _frozen(backbone_layers(model) if stage == "frozen" else ()):
                trainer = Trainer(model, train, own, additions.loss)
                state = _fit_stage(stage, trainer, validation, state, folder, additions.callbacks)
    return state.history


def _fit_stage(
    stage: str,
    trainer: Trainer,
    validation: Examples,
    state: Checkpoint,
    folder: Path,
    callbacks: Sequence[keras.callbacks.Callback],
) -> Checkpoint:
    model, settings = trainer.model, trainer.settings
    rows = [row for row in state.history if row["stage"] == stage]
    if rows:
        _assign(model.variables, state.model)
        _assign(trainer.optimizer.variables, state.optimizer)
    count = steps(trainer.train, settings.batch_size)
    hooks = Hooks(callbacks, trainer, len(state.history) - len(rows) + settings.epochs, count)
    hooks.on_train_begin()
    while len(rows) < settings.epochs and not (
        schedule.should_stop(rows, settings) or hooks.stopped
    ):
        epoch = len(state.history) + 1
        rates = hooks.begin_epoch(epoch - 1, schedule.learning_rates(rows, settings, count))
        rows.append(row := _run_epoch(trainer, validation, epoch, rates, hooks) | {"stage": stage})
        hooks.end_epoch(
            epoch - 1, {name: float(row[name]) for name in (*_MEASURES, "learning_rate")}
        )
        improved = schedule.best_epoch(rows, settings) == len(rows) - 1
        averaged = len(rows) - max(settings.epochs - settings.averaged_epochs, 0)
        state = Checkpoint(
            history=[*state.history, row],
            model=[variable.numpy() for variable in model.variables],
            best=_averaged(state.best, model.get_weights(), averaged) if improved else state.best,
            optimizer=[variable.numpy() for variable in trainer.optimizer.variables],
        )
        if hardware.is_chief():
            state.save(folder / CHECKPOINT)
            _report(row, f"{stage} {len(rows)}/{settings.epochs}", folder)
    model.set_weights(state.best)
    hooks.on_train_end({name: rows[-1][name] for name in _MEASURES})
    return state


def _run_epoch(
    trainer: Trainer, validation: Examples, epoch: int, rates: np.ndarray, hooks: Hooks
) -> dict[str, Any]:
    started, total = time.perf_counter(), np.zeros(2)
    batches = trainer.train_epoch(epoch, rates)
    for step in tqdm(range(len(rates)), f"Epoch {epoch}", leave=False, disable=None):
        hooks.on_train_batch_begin(step)
        total += _finite(next(batches), epoch).mean(axis=0)
        hooks.on_train_batch_end(step, dict(zip(_MEASURES, total / (step + 1), strict=False)))
    means = [*total / len(rates), *_finite(trainer.validate(validation), epoch)]
    return {
        "epoch": epoch,
        **dict(zip(_MEASURES, map(float, means), strict=True)),
        "learning_rate": float(rates[-1]),
        "seconds": round(time.perf_counter() - started, 2),
    }


def _averaged(mean: list[np.ndarray], new: list[np.ndarray], count: int) -> list[np.ndarray]:
    """The mean weights of `count` epochs, given the `mean` of all but the `new` one."""
    return [old + (x - old) / count for old, x in zip(mean, new, strict=True)] if count > 1 else new


def _finite(measures: np.ndarray, epoch: int) -> np.ndarray:
    if not np.isfinite(measures).all():
        kept = f" The checkpoint of epoch {epoch - 1} is kept." if epoch > 1 else ""
        raise OctkerasError(
            f"The loss became NaN or infinite in epoch {epoch}.{kept} Start again, with "
            "`overwrite=True`, at a lower learning_rate or with `policy='float32'`."
        )
    return measures


def _report(row: dict[str, Any], title: str, folder: Path) -> None:
    log.info(
        f"{title}: loss {row['loss']:.3f}, accuracy {row['accuracy']:.1%}; validation loss "
        f"{row['val_loss']:.3f}, accuracy {row['val_accuracy']:.1%} ({row['seconds']:.0f} s)"
    )
    writer = tf.summary.create_file_writer(str(folder / "tensorboard"))
    with writer.as_default(step=row["epoch"]):
        for name in (*_MEASURES, "learning_rate"):
            tf.summary.scalar(name, row[name])
    writer.close()


def _assign(variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


@contextmanager
def _frozen(layers: Sequence[keras.Layer]) -> Iterator[None]:
    trainable = [layer for layer in layers if layer.trainable]
    for layer in trainable:
        layer.trainable = False
    try:
        yield
    finally:
        for layer in trainable:
            layer.trainable = True
