"""Monte Carlo dropout (Gal and Ghahramani, 2016) in one pass, with masks drawn once."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from octkeras.models.graph import replay


@keras.saving.register_keras_serializable("octkeras")
class MCDropout(layers.Layer):
    """Measure how a classifier's softmax varies under its own `Dropout` layers.

    What precedes the first dropout runs once. BatchNorm stays in inference mode. The masks are
    weights, so a result does not depend on the run, the batch or the runtime.

    Args:
        model: A functional or sequential model that gives logits.

    Returns, each `[batch]`:
        entropy: Of the mean sample, in nats.
        mutual_information: That, less the mean entropy of the samples.
        variation_ratio: The share of samples that do not choose the commonest class.
        mc_std: The largest standard deviation of any class's probability.
    """

    def __init__(
        self, model: keras.Model, samples: int = 50, *, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.model, self.samples, self.seed = model, samples, seed
        self.sampler = _sampler(model, samples, np.random.default_rng(seed))
        self.built = True

    def sample(self, inputs: Any) -> Any:
        """Each sample's probabilities, `[batch, samples, classes]`."""
        logits = ops.cast(self.sampler(inputs, training=False), "float32")
        return ops.reshape(ops.softmax(logits), (-1, self.samples, logits.shape[-1]))

    def call(self, inputs: Any) -> dict[str, Any]:
        return uncertainties(self.sample(inputs))

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(self.model)
        return super().get_config() | {"model": model, "samples": self.samples, "seed": self.seed}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> MCDropout:
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})


def uncertainties(samples: Any) -> dict[str, Any]:
    """What `MCDropout` returns, from probabilities `[batch, samples, classes]`."""
    mean = ops.mean(samples, axis=1)
    entropy = _entropy(mean)
    votes = ops.cast(samples >= ops.max(samples, axis=-1, keepdims=True), "float32")
    variance = ops.mean(ops.square(samples - ops.expand_dims(mean, 1)), axis=1)
    return {
        "entropy": entropy,
        "mutual_information": ops.relu(entropy - ops.mean(_entropy(samples), axis=1)),
        "variation_ratio": 1 - ops.max(ops.mean(votes, axis=1), axis=-1),
        "mc_std": ops.sqrt(ops.max(variance, axis=-1)),
    }


class StoredDropout(layers.Layer):
    """Dropout on `[batch x samples, ...]` with a fixed mask for each sample."""

    def __init__(self, masks: np.ndarray, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.masks = self.add_weight(masks.shape, "zeros", "uint8", trainable=False, name="masks")
        self.masks.assign(masks.astype("uint8"))

    def call(self, x: Any) -> Any:
        by_sample = ops.reshape(x, (-1, self.masks.shape[0], *x.shape[1:]))
        dropped = by_sample * (ops.cast(self.masks, x.dtype) / (1 - self.rate))
        return ops.reshape(dropped, (-1, *x.shape[1:]))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


class _Repeat(layers.Layer):
    def __init__(self, times: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.times = times

    def call(self, x: Any) -> Any:
        rows = ops.reshape(x, (-1, 1, int(np.prod(x.shape[1:]))))
        return ops.reshape(ops.tile(rows, (1, self.times, 1)), (-1, *x.shape[1:]))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


def _sampler(model: keras.Model, samples: int, rng: np.random.Generator) -> keras.Model:
    """The model with stored masks. A tensor is repeated only where it first meets a sampled one."""
    sampled: dict[int, Any] = {}  # by identity, as tensors compare elementwise

    def widen(x: Any) -> Any:
        needs_it = isinstance(x, keras.KerasTensor) and id(x) not in sampled
        return _Repeat(samples, dtype=x.dtype)(x) if needs_it else x

    def call(layer: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, layers.Dropout):
            x = widen(args[0])
            noise = (layer.noise_shape or x.shape)[1:]
            shape = [given or side for given, side in zip(noise, x.shape[1:], strict=True)]
            masks = rng.random((samples, *shape)) >= layer.rate
            outputs = StoredDropout(masks, layer.rate, dtype=x.dtype, name=layer.name)(x)
        elif any(id(x) in sampled for x in keras.tree.flatten((args, kwargs))):
            args, kwargs = keras.tree.map_structure(widen, (args, kwargs))
            outputs = layer(*args, **kwargs)
        else:
            return layer(*args, **kwargs)
        sampled.update({id(x): x for x in keras.tree.flatten(outputs)})
        return outputs

    inputs = keras.Input(model.inputs[0].shape[1:])
    outputs, _ = replay(model, inputs, call)
    logits = outputs["main"] if isinstance(outputs, dict) else outputs
    return keras.Model(inputs, widen(logits), name="sampler")


def _entropy(probabilities: Any) -> Any:
    return -ops.sum(probabilities * ops.log(ops.maximum(probabilities, 1e-30)), axis=-1)
