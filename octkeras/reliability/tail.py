"""Everything after the trunk: one layer from features to the whole verdict."""

from typing import Any

import keras
from keras import ops

from octkeras.contract import OUTPUTS, Metadata
from octkeras.models.graph import output_shapes
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.conformal import ConformalSets
from octkeras.reliability.grad_cam import GradCAM
from octkeras.reliability.mahalanobis import MahalanobisScore
from octkeras.reliability.mc_dropout import MCDropout
from octkeras.reliability.temperature import TemperatureScaling
from octkeras.reliability.triage import Triage, top_class


@keras.saving.register_keras_serializable("octkeras")
class Tail(keras.layers.Layer):
    """Turn a trunk's outputs into those of `contract.OUTPUTS`. Its config holds the metadata.

    Args:
        head: From `features` to `{"embedding", "logits"}`.
        trees: Replaces the step from embedding to logits, for all but the heatmap.
        reject_on: The vectors that rejection scores: the trunk's `pooled_<n>`, or "embedding".
        unit_length: Scale each of them to length 1.
    """

    def __init__(
        self,
        head: keras.Model,
        metadata: Metadata,
        *,
        trees: TreeEnsemble | None = None,
        reject_on: tuple[str, ...],
        unit_length: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "name": "tail"})
        self.head, self.trees, self.metadata = head, trees, metadata
        self.reject_on, self.unit_length = tuple(reject_on), unit_length

        features = keras.Input(head.input_shape[1:])
        outputs = head(features)
        deployed = outputs["logits"] if trees is None else trees(outputs["embedding"])
        self.mc_dropout = MCDropout(keras.Model(features, deployed), metadata.mc_samples)
        self.grad_cam = GradCAM(keras.Model(features, outputs["logits"]))

        adapted = metadata.calibration is not None
        self.mahalanobis = MahalanobisScore(len(metadata.classes), adapted=adapted)
        self.temperature = TemperatureScaling(adapted=adapted)
        self.conformal, self.triage = ConformalSets(), Triage()
        if fitted := metadata.calibration:
            self.conformal.coverage = fitted.coverage
            self.conformal.class_conditional = fitted.class_conditional
            self.triage.max_spread = fitted.spread_threshold
            self.triage.always_refer = tuple(map(metadata.classes.index, fitted.always_refer))
            self.conformal.adapted = self.triage.adapted = True

    def build(self, shapes: dict[str, tuple[int, ...]]) -> None:
        shapes = {**shapes, **output_shapes(self.head)}
        self.mahalanobis.build((None, sum(shapes[name][-1] for name in self.reject_on)))
        self.conformal.build(shapes["logits"])

    def measure(self, trunk: dict[str, Any]) -> dict[str, Any]:
        """What does not depend on calibration: `represent`, and the dropout samples' measures."""
        return self.represent(trunk) | self.mc_dropout(trunk["features"])

    def represent(self, trunk: dict[str, Any]) -> dict[str, Any]:
        """The logits, the embedding, and the vector that rejection scores."""
        head = self.head(trunk["features"], training=False)
        vectors = [{**trunk, **head}[name] for name in self.reject_on]
        return {
            "logits": head["logits"] if self.trees is None else self.trees(head["embedding"]),
            "embedding": head["embedding"],
            "vector": ops.concatenate([self._scaled(vector) for vector in vectors], axis=-1),
        }

    def decide(self, measures: dict[str, Any]) -> dict[str, Any]:
        probabilities = self.temperature(measures["logits"])
        scores = {
            **measures,
            "probabilities": probabilities,
            "confidence": ops.max(probabilities, axis=-1),
            "prediction_set": self.conformal(probabilities),
            "ood_score": self.mahalanobis(measures["vector"]),
        }
        return scores | self.triage(scores)

    def call(self, trunk: dict[str, Any]) -> dict[str, Any]:
        verdict = self.decide(self.measure(trunk))
        verdict["heatmap"] = self.grad_cam(trunk["features"], top_class(verdict["probabilities"]))
        return {name: verdict[name] for name in OUTPUTS}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "head": keras.saving.serialize_keras_object(self.head),
            "trees": keras.saving.serialize_keras_object(self.trees),
            "metadata": self.metadata.to_json(),
            "reject_on": self.reject_on,
            "unit_length": self.unit_length,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Tail:
        config = config | {"metadata": Metadata.from_json(config["metadata"])}
        parts = {
            key: keras.saving.deserialize_keras_object(config[key]) for key in ("head", "trees")
        }
        return cls(**config | parts)

    def _scaled(self, vector: Any) -> Any:
        if not self.unit_length:
            return vector
        return vector / ops.maximum(ops.sqrt(ops.sum(vector * vector, -1, keepdims=True)), 1e-12)
