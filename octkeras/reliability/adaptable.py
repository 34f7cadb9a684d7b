"""The base of layers that learn their state with `adapt()`, as `Normalization` does."""

from typing import Any

import keras

from octkeras.contract import OctkerasError


class Adaptable(keras.layers.Layer):
    """A float32 layer that gradients do not train, and that refuses to run before `adapt()`."""

    def __init__(self, *, adapted: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "trainable": False})
        self.adapted = adapted

    def require_adapted(self) -> None:
        if not self.adapted:
            raise OctkerasError(f"Call {type(self).__name__}.adapt() before using the layer.")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"adapted": self.adapted}
