"""XGBoost's trees as a Keras layer, so that saved and exported models hold the real head."""

import json
from typing import Any

import keras
import numpy as np
from keras import ops

from octkeras.contract import OctkerasError

_PROBES = 256


@keras.saving.register_keras_serializable("octkeras")
class TreeEnsemble(keras.layers.Layer):
    """The margins `[batch, classes]` of a multi-class booster on `[batch, features]`.

    The nodes of all trees lie in flat tables, and every tree descends one level at a step. A leaf
    leads to itself. Inputs are embeddings, which have no missing values.

    Make one with `TreeEnsemble.from_booster`.
    """

    def __init__(self, classes: int, rounds: int, nodes: int, depth: int, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "trainable": False})
        self.classes, self.rounds, self.nodes, self.depth = classes, rounds, nodes, depth
        self.roots = self.add_weight((classes * rounds,), "zeros", "int32", name="roots")
        self.feature = self.add_weight((nodes,), "zeros", "int32", name="feature")
        self.left = self.add_weight((nodes,), "zeros", "int32", name="left")
        self.threshold = self.add_weight((nodes,), "zeros", name="threshold")
        self.leaf = self.add_weight((nodes,), "zeros", name="leaf")
        self.intercept = self.add_weight((classes,), "zeros", name="intercept")
        self.built = True

    @classmethod
    def from_booster(cls, booster: Any, **kwargs: Any) -> TreeEnsemble:
        """Copy a `multi:softprob` `xgboost.Booster`, less any trees past its best iteration.

        The copy is compared with XGBoost's own margins, and refused if it differs.
        """
        if (best := booster.attr("best_iteration")) is not None:
            booster = booster[: int(best) + 1]
        learner = json.loads(booster.save_raw("json"))["learner"]
        _refuse_other_kinds(learner)
        model, parameters = learner["gradient_booster"]["model"], learner["learner_model_param"]
        classes = int(parameters["num_class"])

        roots, nodes, depth = [], list[tuple[float, ...]](), 0
        for index in np.argsort(model["tree_info"], kind="stable"):
            roots.append(len(nodes))
            depth = max(depth, _flatten(model["trees"][index], nodes))
        layer = cls(classes, len(roots) // classes, len(nodes), depth, **kwargs)
        intercept = np.broadcast_to(json.loads(parameters["base_score"]), classes)
        layer.set_weights([np.array(roots), *np.array(nodes).T, intercept])
        _check_margins(layer, booster)
        return layer

    def call(self, embedding: Any) -> Any:
        values = ops.reshape(embedding, (-1,))
        first = ops.expand_dims(ops.arange(ops.shape(embedding)[0], dtype="int32"), 1)
        node = ops.zeros_like(first) + self.roots
        first = first * embedding.shape[-1]
        for _ in range(self.depth):
            value = ops.take(values, first + ops.take(self.feature, node))
            goes_right = value >= ops.take(self.threshold, node)
            node = ops.take(self.left, node) + ops.cast(goes_right, "int32")
        leaves = ops.reshape(ops.take(self.leaf, node), (-1, self.classes, self.rounds))
        return ops.sum(leaves, axis=-1) + self.intercept

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, int]:
        return input_shape[0], self.classes

    def get_config(self) -> dict[str, Any]:
        sizes = ("classes", "rounds", "nodes", "depth")
        return super().get_config() | {name: getattr(self, name) for name in sizes}


def _refuse_other_kinds(learner: dict[str, Any]) -> None:
    """Other boosters are stored in the same tables, and would give wrong margins in silence."""
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if not objective.startswith("multi:"):
        raise OctkerasError(
            f"The booster's objective must be multi:softprob, for two classes too, not {objective}."
        )
    # From XGBoost 3.5, a dart is stored as a gbtree with a weight for each tree.
    kind = "dart" if booster.get("model", {}).get("weight_drop") else booster["name"]
    if kind != "gbtree":
        raise OctkerasError(f"The booster must be a gbtree, not a {kind}.")
    for tree in booster["model"]["trees"]:
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            raise OctkerasError("The booster's multi_strategy must be one_output_per_tree.")
        if any(tree["split_type"]):
            raise OctkerasError("The booster splits on categories. Give it numbers alone.")


def _check_margins(layer: TreeEnsemble, booster: Any) -> None:
    """Compare the two on inputs that lie on and just under the trees' own thresholds."""
    rng = np.random.default_rng(0)
    features, thresholds = layer.feature.numpy(), layer.threshold.numpy()
    probes = np.zeros((_PROBES, booster.num_features()), np.float32)
    for feature in np.unique(features[splits := np.isfinite(thresholds)]):
        own = thresholds[splits & (features == feature)]
        # The number next to 0 is subnormal, and TensorFlow reads those as 0.
        under = np.minimum(np.nextafter(own, -np.inf), own - np.finfo(np.float32).smallest_normal)
        probes[:, feature] = rng.choice([*own, *under], _PROBES)
    margins = booster.inplace_predict(probes, predict_type="margin", validate_features=False)
    if not np.allclose(found := np.asarray(layer(probes)), margins, rtol=1e-4, atol=1e-4):
        raise OctkerasError(
            f"The converted trees differ from XGBoost's margins by "
            f"{np.abs(found - margins).max():.2g}, so this kind of booster cannot be deployed. "
            "Fit a plain gbtree."
        )


def _flatten(tree: dict[str, Any], nodes: list[tuple[float, ...]]) -> int:
    """Append `(feature, left, threshold, leaf)` rows, siblings side by side. Returns the depth."""
    root, queue = len(nodes), [(0, 0)]
    for node, level in queue:
        # XGBoost keeps a leaf's value where a split has its threshold.
        left, number = tree["left_children"][node], tree["split_conditions"][node]
        if left == -1:
            nodes.append((0, len(nodes), np.inf, number))
        else:
            nodes.append((tree["split_indices"][node], root + len(queue), number, 0))
            queue += [(left, level + 1), (tree["right_children"][node], level + 1)]
    return queue[-1][1]
