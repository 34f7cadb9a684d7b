"""Everything after the trunk: one layer from features to the whole verdict."""

from dataclasses import replace
from typing import Any

import keras
from keras import ops

from octkeras.contract import ATTENTION, CHECKS, OUTPUTS, Calibration, Metadata
from octkeras.models.cutting import SPATIAL
from octkeras.models.framing import over_whole_scan
from octkeras.models.graph import output_shapes
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.conformal import ConformalSets
from octkeras.reliability.grad_cam import GradCAM, to_unit_peak
from octkeras.reliability.mahalanobis import MahalanobisScore
from octkeras.reliability.mc_dropout import MCDropout
from octkeras.reliability.probe import LesionMap, Probe
from octkeras.reliability.rules import check_limits, or_infinity
from octkeras.reliability.temperature import TemperatureScaling
from octkeras.reliability.triage import Triage, top_class

_PARTS = ("head", "trees", "unreadable", "novelty", "other_disease", "lesion_map")


@keras.saving.register_keras_serializable("octkeras")
class Tail(keras.layers.Layer):
    """Turn a trunk's outputs into the verdict's. Its config holds the metadata.

    Args:
        head: From `features` to `{"embedding", "logits"}`.
        trees: Replaces the step from embedding to logits, for all but the heatmap.
        reject_on: The vectors that `ood_score` is of: the trunk's `pooled_<n>`, or "embedding".
        unit_length: Scale each of them to length 1.
        unreadable, novelty, other_disease: Adapted layers that give the outputs of these names.
        lesion_map: Gives the heatmap in place of Grad-CAM.
        outputs: Give only these. A saved model finds them by their places, which must not move.
    """

    def __init__(
        self,
        head: keras.Model,
        metadata: Metadata,
        *,
        trees: TreeEnsemble | None = None,
        reject_on: tuple[str, ...],
        unit_length: bool = True,
        unreadable: Probe | None = None,
        novelty: MahalanobisScore | None = None,
        other_disease: Probe | None = None,
        lesion_map: LesionMap | None = None,
        outputs: tuple[str, ...] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "name": "tail"})
        self.head, self.trees, self.lesion_map = head, trees, lesion_map
        self.unreadable, self.novelty, self.other_disease = unreadable, novelty, other_disease
        self.reject_on, self.unit_length, self.outputs = tuple(reject_on), unit_length, outputs

        features = keras.Input(head.input_shape[1:])
        found = head(features)
        deployed = found["logits"] if trees is None else trees(found["embedding"])
        self.mc_dropout = MCDropout(keras.Model(features, deployed), max(metadata.mc_samples, 1))
        self.grad_cam = GradCAM(keras.Model(features, found["logits"]))
        self.mahalanobis = MahalanobisScore(
            len(metadata.classes), adapted=bool(metadata.calibration)
        )
        self.temperature, self.conformal, self.triage = (
            TemperatureScaling(),
            ConformalSets(),
            Triage(),
        )
        self.conformal.build((len(metadata.classes),))
        self.metadata = replace(
            metadata,
            head="softmax" if trees is None else "trees",
            heatmap="grad-cam" if lesion_map is None else "lesion-map",
        )
        if metadata.calibration:
            self.set_calibration(metadata.calibration)

    def build(self, shapes: dict[str, tuple[int, ...]]) -> None:
        shapes = {**shapes, **output_shapes(self.head)}
        self.mahalanobis.build((None, sum(shapes[name][-1] for name in self.reject_on)))

    def set_calibration(self, fitted: Calibration) -> None:
        self.metadata = replace(self.metadata, calibration=fitted)
        sets, triage = self.conformal, self.triage
        self.temperature.temperature.assign(fitted.temperature)
        sets.floors.assign(fitted.floors)
        sets.coverage, sets.class_conditional = fitted.coverage, fitted.class_conditional
        triage.max_entropy.assign(or_infinity(fitted.entropy_threshold))
        triage.max_ood_score.assign(or_infinity(fitted.ood_threshold))
        triage.max_spread, triage.trusts_unfamiliar = (
            fitted.spread_threshold,
            fitted.trusts_unfamiliar,
        )
        triage.always_refer = tuple(map(self.metadata.classes.index, fitted.always_refer))
        triage.added_classes = tuple(map(self.metadata.classes.index, fitted.added_classes))
        triage.limits = check_limits(fitted)
        self.temperature.adapted = sets.adapted = triage.adapted = True

    def with_parts(self, **parts: keras.Layer | None) -> Tail:
        """A tail with other parts, and this one's state. Keras lets no built layer gain any."""
        parts = {name: getattr(self, name) for name in _PARTS} | parts
        tail = Tail(
            metadata=self.metadata, reject_on=self.reject_on, unit_length=self.unit_length, **parts
        )
        tail.build_from_config(self.get_build_config())
        tail.mahalanobis.set_weights(self.mahalanobis.get_weights())
        tail.mahalanobis.adapted = self.mahalanobis.adapted
        return tail

    def represent(self, trunk: dict[str, Any]) -> dict[str, Any]:
        """The logits, the embedding, the `vector` of `ood_score`, and the checks' `summary`."""
        head = self.head(trunk["features"], training=False)
        vectors = [{**trunk, **head}[name] for name in self.reject_on]
        pooled = [trunk[name] for name in sorted(trunk) if name.startswith("pooled_")]
        pooled.append(ops.mean(trunk["features"], axis=(1, 2)))
        found = {
            "logits": head["logits"] if self.trees is None else self.trees(head["embedding"]),
            "embedding": head["embedding"],
            "vector": ops.concatenate(
                list(map(_unit, vectors)) if self.unit_length else vectors, -1
            ),
            "summary": ops.concatenate(list(map(_unit, pooled)), -1),
        }
        return found | ({"middle": ops.mean(trunk["middle"], (1, 2))} if "middle" in trunk else {})

    def measure(self, trunk: dict[str, Any]) -> dict[str, Any]:
        """Every score that no threshold changes."""
        found = self.represent(trunk)
        checks = {name: getattr(self, name) for name in CHECKS}
        return {
            "logits": found["logits"],
            "embedding": found["embedding"],
            **self.mc_dropout(trunk["features"]),
            "ood_score": self.mahalanobis(found["vector"]),
            **{name: check(found["summary"]) for name, check in checks.items() if check},
        }

    def decide(self, measures: dict[str, Any]) -> dict[str, Any]:
        probabilities = self.temperature(measures["logits"])
        scores = measures | {
            "probabilities": probabilities,
            "confidence": ops.max(probabilities, axis=-1),
            "prediction_set": self.conformal(probabilities),
        }
        return scores | self.triage(scores)

    def maps(self, trunk: dict[str, Any], classes: Any) -> dict[str, Any]:
        """The heatmap of the one-hot classes, and the attention maps, each over the whole scan."""
        if self.lesion_map is None:
            maps = {"heatmap": self.grad_cam(trunk["features"], classes)}
        else:
            maps = {"heatmap": self.lesion_map(trunk["middle"], classes)}
        maps |= {
            ATTENTION + name.removeprefix(SPATIAL): trunk[name]
            for name in sorted(trunk)
            if name.startswith(SPATIAL)
        }
        if "window" in trunk:
            maps = {name: over_whole_scan(x, trunk["window"]) for name, x in maps.items()}
            maps["heatmap"] = to_unit_peak(maps["heatmap"])
        return maps

    def verdict(self, trunk: dict[str, Any]) -> dict[str, Any]:
        verdict = self.decide(self.measure(trunk))
        verdict |= self.maps(trunk, top_class(verdict["probabilities"]))
        return {name: verdict[name] for name in OUTPUTS} | verdict

    def call(self, trunk: dict[str, Any]) -> dict[str, Any]:
        verdict = self.verdict(trunk)
        return {name: verdict[name] for name in self.outputs or verdict}

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in _PARTS}
        own = {
            "reject_on": self.reject_on,
            "unit_length": self.unit_length,
            "outputs": self.outputs,
        }
        return super().get_config() | parts | own | {"metadata": self.metadata.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Tail:
        parts = {name: keras.saving.deserialize_keras_object(config.get(name)) for name in _PARTS}
        first_release = {"outputs": OUTPUTS[: OUTPUTS.index("familiar")]}
        config = (
            first_release | config | parts | {"metadata": Metadata.from_json(config["metadata"])}
        )
        return cls(**config)


def _unit(vector: Any) -> Any:
    return vector / ops.maximum(ops.sqrt(ops.sum(vector * vector, -1, keepdims=True)), 1e-12)
