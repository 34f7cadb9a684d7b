"""Take one member of each family in keras.applications through adapt, export and predict.

The weights are random and the scans are phantoms. Exits 1 unless every label is Keras's own.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

import octkeras
from octkeras.data.phantoms import CLASSES, draw_phantom
from octkeras.data.prepare import prepare

MEMBERS = (
    *("ConvNeXtTiny", "DenseNet121", "EfficientNetB0", "EfficientNetV2B0", "InceptionResNetV2"),
    *("InceptionV3", "MobileNet", "MobileNetV2", "MobileNetV3Small", "NASNetMobile", "ResNet50"),
    *("ResNet50V2", "VGG16", "VGG19", "Xception"),
)
SIZE = 128


def phantoms(seed: int, count: int = 24) -> octkeras.Examples:
    rng, labels = np.random.default_rng(seed), [CLASSES[i % 4] for i in range(count)]
    pixels = np.stack([prepare(draw_phantom(label, rng), (SIZE, SIZE)) for label in labels])
    patients = [f"{seed}-{i}" for i in range(count)]
    return octkeras.Examples.of(pixels, labels=labels, patients=patients, classes=CLASSES)


def random_network(name: str, scans: np.ndarray) -> keras.Model:
    """With BatchNorm set to these scans, and the classes balanced, so that the labels vary."""
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(SIZE, SIZE, 3), classes=4)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(scans, training=True)
    last = next(layer for layer in reversed(model.layers) if layer.weights)
    last.bias.assign_sub(np.log(np.asarray(model(scans)) + 1e-30).mean(axis=0))
    return model


def main(names: list[str]) -> int:
    train, validation, calibration, test = map(phantoms, range(4))
    failures, colour = 0, test.pixels.repeat(3, axis=-1).astype("float32")
    for name in names or MEMBERS:
        model = random_network(name, colour)
        verdict = octkeras.adapt(model, train=train, validation=validation, calibration=calibration)
        with tempfile.TemporaryDirectory() as folder:
            predictor = octkeras.load(octkeras.export(verdict, Path(folder, "model.onnx")).path)
            rows = predictor.predict(list(test.pixels[..., 0]))
        found = rows[[f"p_{label}" for label in CLASSES]].to_numpy().argmax(axis=1)
        same = found == np.asarray(model(colour)).argmax(axis=1)
        print(
            f"{name}: {same.sum()} of {len(same)} labels agree, in {len(set(found))} classes.",
            flush=True,
        )
        failures += not same.all()
        keras.backend.clear_session()
    return int(failures > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: one of each family")
    sys.exit(main(parser.parse_args().names))
