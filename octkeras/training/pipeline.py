"""`tf.data` pipelines over scans that were decoded once."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from octkeras.data.examples import Examples
from octkeras.data.threads import thread_count
from octkeras.runs.settings import Settings
from octkeras.training.augmentation import AUGMENTATIONS, cutmix

type Shard = tuple[int, int]
"""Which replica this is, and of how many."""


def training_batches(
    examples: Examples, settings: Settings, epoch: int, shard: Shard = (0, 1)
) -> tf.data.Dataset:
    """One epoch of shuffled, augmented `(uint8 scans, label rows)`.

    Each scan's randomness comes from the seed, the epoch and its place in the epoch alone, so
    threads, replicas and a resumed run all see the same batches.
    """
    order = np.random.default_rng([settings.seed, epoch]).permutation(len(examples))
    augment = AUGMENTATIONS[settings.augmentation]
    healthy = ~examples.allowed[:, np.array(examples.classes) != settings.healthy].any(axis=1)

    def example(place: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([settings.seed, epoch, place + 1])

        def draw(index: int) -> tuple[np.ndarray, np.ndarray]:
            scan = examples.pixels[examples.rows[index], ..., 0]
            return augment(scan, rng, healthy[index]), examples.allowed[index]

        scan, label = draw(order[place % len(order)])
        if rng.random() < settings.cutmix:
            other, other_label = draw(int(rng.choice(order)))
            scan, share = cutmix(scan, other, rng)
            label = (1 - share) * label + share * other_label
        return scan[..., None], label

    return _batches(example, examples, settings.batch_size, shard)


def plain_batches(examples: Examples, batch_size: int, shard: Shard = (0, 1)) -> tf.data.Dataset:
    """The scans in order and unchanged. The last batch is filled up from the start."""

    def example(place: int) -> tuple[np.ndarray, np.ndarray]:
        index = place % len(examples)
        return examples.pixels[examples.rows[index]], examples.allowed[index]

    return _batches(example, examples, batch_size, shard)


def steps(examples: Examples, batch_size: int) -> int:
    return -(-len(examples) // batch_size)


def _batches(
    example: Callable[[int], tuple[np.ndarray, np.ndarray]],
    examples: Examples,
    batch_size: int,
    shard: Shard,
) -> tf.data.Dataset:
    """This shard's part of each batch. All are full, so shapes are static and replicas even."""
    replica, replicas = shard
    size = batch_size // replicas

    def gather(step: int) -> tuple[np.ndarray, np.ndarray]:
        start = int(step) * batch_size + replica * size
        scans, labels = zip(*map(example, range(start, start + size)), strict=True)
        return np.stack(scans), np.array(labels, np.float32)

    def batch(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        scans, labels = tf.numpy_function(gather, [step], [tf.uint8, tf.float32], stateful=False)
        return (
            tf.ensure_shape(scans, (size, *examples.pixels.shape[1:])),
            tf.ensure_shape(labels, (size, len(examples.classes))),
        )

    # An iterator that is freed waits for the autotuner's thread, at times for ever.
    options = tf.data.Options()
    options.autotune.enabled = False
    dataset = tf.data.Dataset.range(steps(examples, batch_size)).with_options(options)
    return dataset.map(batch, num_parallel_calls=thread_count()).prefetch(2)
