"""Time training beside the stock way: image_dataset_from_directory, Keras's augmentation layers
and a float32 `fit`, on the same split, with the same losses and optimiser.

    python benchmarks/training.py DATA pipeline
    python benchmarks/training.py DATA accuracy [--size 224] [--epochs 10]
    python benchmarks/training.py DATA memory [--scans 110000]
"""

import argparse
import tempfile
import time
from collections import deque
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from reading import peak_bytes, write_files
from timing import race, show

import octkeras
from octkeras.data.examples import Examples
from octkeras.data.listing import list_dataset
from octkeras.data.loading import load_scans
from octkeras.data.splitting import split_dataset
from octkeras.runs.splits import by_role
from octkeras.training.fitting import fit_network
from octkeras.training.losses import class_weights
from octkeras.training.pipeline import training_batches


def prepared(data: Path, settings: octkeras.Settings) -> tuple[pd.DataFrame, dict[str, Examples]]:
    loaded = load_scans(list_dataset(data), (settings.size, settings.size))
    table = split_dataset(loaded.table, **settings.shares()).table
    return table, by_role(loaded.pixels, table, sorted(set(table["label"])))


def stock_dataset(
    table: pd.DataFrame, examples: Examples, folder: Path, size: int, *, training: bool
) -> tf.data.Dataset:
    for number, (path, label) in enumerate(table.loc[examples.rows, ["path", "label"]].to_numpy()):
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{number}{Path(path).suffix}").symlink_to(path)
    dataset = keras.utils.image_dataset_from_directory(
        folder, color_mode="grayscale", image_size=(size, size), interpolation="area", verbose=False
    )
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

    def batch(scans: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        scans = augment(scans, training=True) if training else scans
        return scans, {"main": labels, "aux": labels}

    return dataset.map(batch, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def pipeline(args: argparse.Namespace, settings: octkeras.Settings, scratch: Path) -> None:
    table, roles = prepared(args.data, settings)
    train = roles["train"].with_minority_doubled()
    stock = stock_dataset(table, train, scratch, settings.size, training=True)
    jobs = {
        "Stock": lambda: deque(stock, 0),
        "octkeras": lambda: deque(training_batches(train, settings, 2), 0),
    }
    times = race(jobs, rounds=3)
    show({name: 1000 * ms / len(train) for name, ms in times.items()}, "Stock", "µs a scan")


def accuracy(args: argparse.Namespace, settings: octkeras.Settings, scratch: Path) -> None:
    started = time.perf_counter()
    table, roles = prepared(args.data, settings)
    reading = time.perf_counter() - started
    _, history = fit_network(roles["train"], roles["validation"], settings, scratch)
    clock = reading + np.cumsum([row["seconds"] for row in history])
    curves = {"octkeras": (clock, [row["val_accuracy"] for row in history])}

    train = roles["train"].with_minority_doubled()
    keras.utils.set_random_seed(settings.seed)
    model = octkeras.build_davisnet(len(train.classes), size=settings.size)
    weights, ends = class_weights(train.counts()), []
    model.compile(
        octkeras.make_optimizer(model),
        loss={"main": octkeras.FocalLoss(2.0, weights), "aux": octkeras.FocalLoss(0.0, weights)},
        loss_weights={"main": 1.0, "aux": 0.3},
        metrics={"main": ["sparse_categorical_accuracy"]},
    )
    started = time.perf_counter()
    stock = model.fit(
        stock_dataset(table, train, scratch / "train", settings.size, training=True),
        validation_data=stock_dataset(
            table, roles["validation"], scratch / "validation", settings.size, training=False
        ),
        epochs=settings.epochs,
        callbacks=[
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
        ],
        verbose=0,
    ).history
    [key] = (key for key in stock if key.startswith("val_") and key.endswith("accuracy"))
    curves["Stock"] = (np.array(ends) - started, stock[key])

    target = min(max(scores) for _, scores in curves.values()) - 1e-6
    print(f"| Way | Seconds an epoch | Seconds to {target:.1%} | Validation accuracy by epoch |")
    print("|---|--:|--:|---|")
    for name, (clock, scores) in curves.items():
        reached, listed = np.argmax(np.array(scores) >= target), [f"{s:.1%}" for s in scores]
        print(
            f"| {name} | {clock[-1] / len(clock):.0f} | {clock[reached]:.0f} | {' '.join(listed)} |"
        )


def memory(args: argparse.Namespace, settings: octkeras.Settings, scratch: Path) -> None:
    """DATA is filled with generated files if it does not exist."""
    if not args.data.exists():
        write_files(args.data, 0, args.scans)
    started = time.perf_counter()
    table, roles = prepared(args.data, settings)
    ready = time.perf_counter()
    deque(training_batches(roles["train"].with_minority_doubled(), settings, 1), 0)
    print(
        f"{len(table):,} scans: listed, split and cached in {ready - started:.0f} s, an epoch in "
        f"{time.perf_counter() - ready:.0f} s, peak memory {peak_bytes() / 1e9:.1f} GB"
    )


def main() -> None:
    jobs = {job.__name__: job for job in (pipeline, accuracy, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--scans", type=int, default=110_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[args.job](args, octkeras.Settings(size=args.size, epochs=args.epochs), Path(scratch))


if __name__ == "__main__":
    main()
