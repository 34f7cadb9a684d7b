"""Fit DAVis-Net this package's way and the stock way, with the same split, losses and optimiser.

The stock way is `image_dataset_from_directory`, Keras's augmentation layers and a float32 `fit`.
"""

import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import octkeras
from benchmarks import floors
from benchmarks.inputs import Scans
from benchmarks.measuring import Work
from octkeras import Examples, Settings
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.data.prepare import prepare
from octkeras.splits.partition import by_role, split_dataset
from octkeras.training.fit import fit_network
from octkeras.training.losses import class_weights
from octkeras.training.pipeline import training_batches

Curve = tuple[list[float], list[float]]
"""The seconds from the start to each epoch's end, and its validation accuracy."""


def our_fit(scans: Scans, settings: Settings) -> Work:
    def work() -> Curve:
        start = time.perf_counter()
        _, roles = _split(scans, settings)
        reading = time.perf_counter() - start
        folder = Path(tempfile.mkdtemp(dir=scans.folder.parent))
        _, history = fit_network(roles["train"], roles["validation"], settings, folder)
        ends = reading + np.cumsum([row["seconds"] for row in history])
        return ends.tolist(), [row["val_accuracy"] for row in history]

    return work


def stock_fit(scans: Scans, settings: Settings) -> Work:
    table, roles = _split(scans, settings)
    train = roles["train"].with_minority_doubled()
    training = _stock_dataset(scans, table, train, settings, training=True)
    validation = _stock_dataset(scans, table, roles["validation"], settings, training=False)

    def work() -> Curve:
        model, ends, start = _stock_model(train, settings), [], time.perf_counter()
        clock = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: ends.append(time.perf_counter() - start)
        )
        history = model.fit(
            training(),
            validation_data=validation(),
            epochs=settings.epochs,
            callbacks=[clock],
            shuffle=False,
            verbose=0,
        ).history
        [key] = (key for key in history if key.startswith("val_") and key.endswith("accuracy"))
        return ends, history[key]

    return work


def our_batches(scans: Scans, settings: Settings) -> Work:
    train = _split(scans, settings)[1]["train"].with_minority_doubled()
    return lambda: deque(training_batches(train, settings, 2), 0)


def our_first_epoch(scans: Scans, settings: Settings) -> Work:
    """Listing, decoding and splitting, and then an epoch's batches."""
    return lambda: our_batches(scans, settings)()


def stock_batches(scans: Scans, settings: Settings) -> Work:
    table, roles = _split(scans, settings)
    train = roles["train"].with_minority_doubled()
    dataset = _stock_dataset(scans, table, train, settings, training=True)()
    return lambda: deque(dataset, 0)


def _split(scans: Scans, settings: Settings) -> tuple[pd.DataFrame, dict[str, Examples]]:
    loaded = load_scans(list_dataset(scans.labelled), (settings.size, settings.size))
    table = split_dataset(loaded.table, **settings.shares()).table
    return table, by_role(loaded.pixels, table, sorted(set(table["label"])))


def _stock_model(train: Examples, settings: Settings) -> keras.Model:
    keras.utils.set_random_seed(settings.seed)
    names = ("weights", "size", "width", "frozen_blocks", "dropout")
    model = octkeras.build_davisnet(len(train.classes), **{n: getattr(settings, n) for n in names})
    weights = class_weights(train.counts())
    model.compile(
        octkeras.make_optimizer(model),
        loss={
            "main": octkeras.FocalLoss(settings.gamma, weights),
            "aux": octkeras.FocalLoss(0.0, weights),
        },
        loss_weights={"main": 1.0, "aux": settings.aux_weight},
        metrics={"main": ["sparse_categorical_accuracy"]},
    )
    return model


def _stock_dataset(
    scans: Scans, table: pd.DataFrame, examples: Examples, settings: Settings, *, training: bool
) -> Callable[[], tf.data.Dataset]:
    """Lay a split out as Keras wants it. What is returned does the reading."""
    rows, size = table.loc[examples.rows], (settings.size, settings.size)
    if scans.labelled.is_dir():
        source = _from_folders(rows, examples.labels, size, scans.folder.parent)
    else:
        source = _from_volumes(rows, examples.labels, size)
    augment = keras.Sequential(
        [
            keras.layers.RandomFlip("horizontal"),
            keras.layers.RandomRotation(10 / 360, fill_mode="constant"),
            keras.layers.RandomBrightness(0.15 * 50 / 255),  # it adds; scans average about 50
            keras.layers.RandomContrast(0.15),
            keras.layers.Rescaling(1 / 255),
            keras.layers.GaussianNoise(0.02),
            keras.layers.Rescaling(255),
        ]
    )

    def batch(pixels: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        pixels = augment(pixels, training=True) if training else pixels
        return pixels, {"main": labels, "aux": labels}

    return lambda: (
        source().batch(settings.batch_size).map(batch, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    )


def _from_folders(
    rows: pd.DataFrame, labels: np.ndarray, size: tuple[int, int], scratch: Path
) -> Callable[[], tf.data.Dataset]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for number, (path, label) in enumerate(zip(rows["path"], labels, strict=True)):
        link = folder / f"{label:04}" / f"{number}{Path(path).suffix}"
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(path)
    return lambda: keras.utils.image_dataset_from_directory(
        folder, color_mode="grayscale", image_size=size, interpolation="area", batch_size=None
    )


def _from_volumes(
    rows: pd.DataFrame, labels: np.ndarray, size: tuple[int, int]
) -> Callable[[], tf.data.Dataset]:
    """Keras reads no DICOM, so pydicom decodes it all into memory."""

    def read() -> tf.data.Dataset:
        volumes = {p: [prepare(x, size) for x in floors.read(p)] for p in set(rows["path"])}
        pixels = np.array([volumes[row.path][row.frame] for row in rows.itertuples()], np.float32)
        return tf.data.Dataset.from_tensor_slices((pixels, labels)).shuffle(len(rows))

    return read
