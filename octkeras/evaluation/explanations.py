"""Every explanation that a model's files allow, as maps and as pictures."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from octkeras.attribution.overlays import overlay
from octkeras.contract import ATTENTION, OctkerasError
from octkeras.data.prepare import prepare
from octkeras.deploy.predictor import Predictor
from octkeras.evaluation.gallery import Picture
from octkeras.runs.folder import BOOSTER
from octkeras.runs.model_files import ModelFiles

if TYPE_CHECKING:
    import keras
    import shap
    import xgboost

type Maps = dict[str, np.ndarray]
FLAT = 0.25  # an attention map is flat if its range is under this share of its scale
NAMES = {
    "lesion-map": "Lesion map",
    "grad-cam": "Grad-CAM",
    "grad-cam++": "Grad-CAM++",
    "score-cam": "Score-CAM",
}


class Explainer:
    """Explains one model. TensorFlow is imported only for what the ONNX graph cannot give."""

    def __init__(self, files: ModelFiles, predictor: Predictor) -> None:
        self.files, self.metadata, self.graph = files, predictor.metadata, predictor.graph
        self.booster_path = files.run.file(BOOSTER) if files.run else None

    @cached_property
    def _verdict(self) -> keras.Model:
        path = self.files.require_keras("Any explanation but the model's own heatmap")
        from octkeras.reliability.verdict import load_verdict

        return load_verdict(path)

    @cached_property
    def network(self) -> keras.Model:
        verdict = self._verdict
        from octkeras.reliability.verdict import classifier_of

        return classifier_of(verdict)

    @cached_property
    def _booster(self) -> xgboost.Booster:
        import xgboost

        return xgboost.Booster(model_file=self.booster_path)

    @property
    def whose(self) -> str:
        """Which head the heatmaps explain, where there are two."""
        if self.metadata.head == "softmax":
            return ""
        return (
            " Trees have no gradient, so heatmaps explain the network's softmax head, for the "
            "class that the trees chose. Only SHAP explains the trees."
        )

    def cams(
        self, scans: np.ndarray, outputs: Mapping[str, Any], methods: Sequence[Any], layer: str
    ) -> Maps:
        """Each method's maps for the predicted class, given the graph's `outputs` on `scans`."""
        own = self.metadata.heatmap
        maps: Maps = {own: outputs["heatmap"]} if layer == "features" else {}
        if rest := tuple(method for method in methods if method not in maps):
            if "lesion-map" in rest:
                raise OctkerasError(
                    "Only a model that has a lesion map gives one, and at no layer."
                )
            network, classes = self.network, outputs["probabilities"].argmax(axis=1)
            from octkeras.attribution.cams import cams

            scorer = self._logits if self.metadata.head == "softmax" else None
            maps |= cams(network, scans, rest, layer=layer, classes=classes, scorer=scorer)
        return {method: maps[method] for method in methods}

    def _logits(self, masked: np.ndarray) -> np.ndarray:
        return self.graph(np.rint(masked).astype(np.uint8))["logits"]

    def attention(self, scans: np.ndarray, outputs: Mapping[str, Any]) -> Maps:
        """The graph's own attention maps or, if it gives none, those that Keras finds."""
        own = {k.removeprefix(ATTENTION): x for k, x in outputs.items() if k.startswith(ATTENTION)}
        if own or self.files.keras is None or self.metadata.architecture in ("baseline", "custom"):
            return own
        network = self.network
        from octkeras.attribution.attention import attention_maps

        return attention_maps(network, scans)

    def softmax_logits(self, embeddings: np.ndarray) -> np.ndarray:
        return np.asarray(self.network.get_layer("logits")(embeddings))

    def shap(self, embeddings: np.ndarray) -> shap.Explanation:
        from octkeras.attribution.shapley import shap_values

        return shap_values(self._booster, embeddings)

    def shap_summaries(self, embeddings: np.ndarray) -> list[Picture]:
        from octkeras.attribution.shapley import summary_plot

        values = self.shap(embeddings[:: max(1, len(embeddings) // 500)])
        return [
            Picture(summary_plot(values, index), f"What moves the margin of {name}", wide=True)
            for index, name in enumerate(self.metadata.classes)
        ]

    def shap_of_scan(self, outputs: Mapping[str, np.ndarray], scan: int) -> Picture:
        from octkeras.attribution.shapley import scan_plot

        target = int(outputs["probabilities"][scan].argmax())
        image = scan_plot(self.shap(outputs["embedding"][scan : scan + 1]), 0, target)
        caption = f"SHAP: how this scan's {self.metadata.classes[target]} margin adds up"
        return Picture(image, caption, wide=True)


def attention_pictures(
    pixels: np.ndarray, attention: Maps, scan: int
) -> Iterator[tuple[str, Picture]]:
    """One scan's attention by layer: a CBAM's as an overlay, a block's as a sheet of its heads."""
    for name, maps in attention.items():
        own = maps[scan]
        if _is_flat(own):
            yield name, Picture(pixels, f"The attention of {name} is nearly flat: it marks nothing")
        elif own.ndim == 2:
            caption = (
                f"Spatial attention of {name}, for no one class: yellow passes, bare is blocked"
            )
            yield name, Picture(overlay(pixels, own), caption)
        else:
            caption = f"{name}: where each head looks, heads in reading order, each to its own peak"
            yield name, Picture(_sheet(pixels, own), caption, wide=True)


def _is_flat(attention: np.ndarray) -> bool:
    low, high = np.quantile(attention[attention > 0], [0.02, 0.98]) if attention.any() else (0, 0)
    return bool(high - low <= FLAT * (1 if attention.ndim == 2 else high))  # a gate is from 0 to 1


def _sheet(pixels: np.ndarray, heads: np.ndarray, columns: int = 8) -> np.ndarray:
    small = prepare(pixels, (144, 144))[..., 0]
    tiles = [overlay(small, head / head.max()) for head in heads]
    tiles = [np.pad(tile, ((2, 2), (2, 2), (0, 0)), constant_values=255) for tile in tiles]
    return np.vstack([np.hstack(tiles[i : i + columns]) for i in range(0, len(tiles), columns)])
