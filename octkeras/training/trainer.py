"""One epoch of training or validation, on any number of replicas.

This is a loop of its own because `model.fit` fails under `MultiWorkerMirroredStrategy`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from octkeras.contract import OctkerasError
from octkeras.data.examples import Examples
from octkeras.models.graph import replay
from octkeras.models.tracing import backbone_layers
from octkeras.runs.settings import Settings
from octkeras.training import hardware
from octkeras.training.losses import FocalLoss, class_weights, on_logits
from octkeras.training.networks import Builder
from octkeras.training.optimizer import TwoRateAdamW
from octkeras.training.pipeline import Shard, plain_batches, training_batches
from octkeras.training.teachers import distillation_loss, open_teachers, soft_labels

SMALL = 4 / 7  # of the side, and so a third of the work


def make_optimizer(model: keras.Model, settings: Settings | None = None) -> TwoRateAdamW:
    """The papers' optimiser, whose backbone learns more slowly, for `model.compile` too."""
    settings = settings or Settings()
    rate, backbone_rate = settings.learning_rate, settings.backbone_learning_rate
    return TwoRateAdamW(
        rate,
        slow=[v.path for layer in backbone_layers(model) for v in layer.trainable_weights],
        slow_factor=1.0 if backbone_rate is None else backbone_rate / rate,
        decay_rate=settings.weight_decay,
        global_clipnorm=settings.clip_norm or None,
    )


def by_head(outputs: Any) -> dict[str, Any]:
    return outputs if isinstance(outputs, dict) else {"main": outputs}


def _on_small_scans(model: keras.Model) -> keras.Model:
    """The same layers behind a resize, which any network that pools globally can take."""
    scans = keras.Input(model.input_shape[1:])
    size = [max(round(side * SMALL / 32), 1) * 32 for side in scans.shape[1:3]]
    try:
        small = keras.layers.Resizing(*size, antialias=True, dtype="float32")(scans)
        return keras.Model(scans, replay(model, small)[0])
    except ValueError as error:
        raise OctkerasError(
            f"{model.name} takes only one size. Leave out `small_epochs`."
        ) from error


@dataclass(frozen=True)
class Additions:
    """What a user gives `train` that settings cannot hold."""

    builder: Builder | None = None
    callbacks: Sequence[keras.callbacks.Callback] = ()
    loss: Any = None


class Trainer:
    """Compiled steps and a fresh optimiser for the variables that are trainable now."""

    def __init__(
        self, model: keras.Model, train: Examples, settings: Settings, loss: Any = None
    ) -> None:
        self.model, self.train, self.settings = model, train, settings
        self.strategy = hardware.strategy()
        weights = class_weights(train.counts()) if settings.class_weights else None
        main = FocalLoss(settings.gamma, weights, reduction=None)
        self.losses = {
            "main": (1.0, main if loss is None else on_logits(loss, weights)),
            "aux": (settings.aux_weight, FocalLoss(0.0, weights, reduction=None)),
        }
        policy = hardware.policy(settings.policy, settings.xla)
        with self.strategy.scope():
            self.teachers = open_teachers(settings, train.classes, policy)
            self.adamw = self.optimizer = make_optimizer(model, settings)
            self.adamw.summed = True  # Keras would clip each replica's gradients before the sum
            if any(getattr(it, "compute_dtype", "") == "float16" for it in model.layers):
                self.optimizer = keras.optimizers.LossScaleOptimizer(self.adamw)
            self.optimizer.build(model.trainable_variables)
        xla = hardware.use_xla(settings.xla)
        self._learn = self._compile(partial(self._learn_from, model), xla)
        self._score = self._compile(partial(self._measure, model, training=False), xla)
        if settings.small_epochs:
            self._learn_small = self._compile(
                partial(self._learn_from, _on_small_scans(model)), xla
            )

    def train_epoch(self, epoch: int, rates: np.ndarray) -> Iterator[np.ndarray]:
        """Take a step at each learning rate. Yields each scan's loss and hit, `[batch, 2]`."""
        batches = self._shard(lambda s: training_batches(self.train, self.settings, epoch, s))
        learn = self._learn_small if 0 < epoch <= self.settings.small_epochs else self._learn
        for rate, batch in zip(rates, batches, strict=True):
            self.adamw.learning_rate.assign(rate)
            yield learn(batch).numpy()

    def validate(self, examples: Examples) -> np.ndarray:
        """The mean loss and the accuracy."""
        batches = self._shard(lambda s: plain_batches(examples, self.settings.batch_size, s))
        measures = np.concatenate([self._score(batch) for batch in batches])
        return measures[: len(examples)].mean(axis=0)

    def _measure(
        self, model: keras.Model, scans: tf.Tensor, labels: tf.Tensor, *, training: bool
    ) -> tf.Tensor:
        outputs = by_head(model(scans := tf.cast(scans, tf.float32), training=training))
        logits = {head: tf.cast(z, tf.float32) for head, z in outputs.items()}
        losses = {head: self.losses[head][1](labels, z) for head, z in logits.items()}
        if training and self.teachers:
            taught, share = soft_labels(self.teachers, scans), self.settings.teacher_weight
            for head, z in logits.items():
                losses[head] += share * (distillation_loss(taught, z) - losses[head])
        loss = sum(self.losses[head][0] * own for head, own in losses.items())
        loss += sum(tf.cast(penalty, tf.float32) for penalty in self.model.losses)
        chosen = tf.one_hot(tf.argmax(logits["main"], -1), labels.shape[-1])
        hit = tf.reduce_sum(chosen * labels, -1) == tf.reduce_max(labels, -1)
        return tf.stack([loss, tf.cast(hit, tf.float32)], axis=1)

    def _learn_from(self, model: keras.Model, scans: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        variables = self.model.trainable_variables
        measures = self._measure(model, scans, labels, training=True)
        loss = self.optimizer.scale_loss(tf.reduce_sum(measures[:, 0]) / self.settings.batch_size)
        gradients = tf.gradients(loss, [variable.value for variable in variables])
        if self.strategy.num_replicas_in_sync > 1:
            gradients = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
        self.optimizer.apply(gradients, variables)
        return measures

    def _compile(self, step: Callable[..., tf.Tensor], xla: bool) -> Callable[..., tf.Tensor]:
        def on_replicas(batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            return self.strategy.gather(self.strategy.run(step, batch), axis=0)

        return tf.function(on_replicas, jit_compile=xla, autograph=False)

    def _shard(self, batches: Callable[[Shard], tf.data.Dataset]) -> Any:
        """Each machine makes only its own replicas' part of every batch."""

        def local(context: tf.distribute.InputContext) -> tf.data.Dataset:
            dataset = batches((context.input_pipeline_id, context.num_input_pipelines))
            size = context.get_per_replica_batch_size(self.settings.batch_size)
            return dataset.rebatch(size, drop_remainder=True)

        return self.strategy.distribute_datasets_from_function(local)
