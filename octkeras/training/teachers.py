"""Distillation (Hinton et al., 2015): learn from other models' answers on each augmented batch."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from octkeras.contract import OctkerasError
from octkeras.models.tracing import trace
from octkeras.reliability.verdict import classifier_of, load_verdict, parts
from octkeras.runs.model_files import resolve
from octkeras.runs.settings import Settings

SOFTENING = 2.0


def open_teachers(settings: Settings, classes: tuple[str, ...], policy: str) -> list[keras.Model]:
    teachers = []
    for name in settings.teachers:
        verdict = load_verdict(resolve(name).require_keras("Teaching"))
        metadata = parts(verdict)[1].metadata
        if (metadata.classes, metadata.enhancement) != (classes, settings.enhancement):
            raise OctkerasError(
                f"The teacher {name} has the classes {', '.join(metadata.classes)} and the "
                f"enhancement {metadata.enhancement}. Both must be this run's."
            )
        teachers.append(trace(classifier_of(verdict), policy=policy).model())
    return teachers


def soft_labels(teachers: Sequence[keras.Model], scans: tf.Tensor) -> tf.Tensor:
    sized = (tf.image.resize(scans, it.input_shape[1:3], antialias=True) for it in teachers)
    logits = (
        tf.cast(it(x, training=False), tf.float32) for it, x in zip(teachers, sized, strict=True)
    )
    return tf.stop_gradient(sum(tf.nn.softmax(z / SOFTENING) for z in logits) / len(teachers))


def distillation_loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return SOFTENING**2 * keras.losses.kl_divergence(labels, tf.nn.softmax(logits / SOFTENING))
