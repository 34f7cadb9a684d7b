"""What a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from octkeras.contract import OUTPUTS, Metadata, OctkerasError
from octkeras.data.examples import allowed_classes, likeliest
from octkeras.evaluation.gallery import Gallery


@dataclass(frozen=True, eq=False)
class Evidence:
    """A model's outputs on labelled scans, and whatever else its report should show.

    Attributes:
        labels: str [n], the true class names. One that the model does not know counts as wrong.
        patients: str [n].
        outputs: `contract.OUTPUTS`, stacked over the n scans. `heatmap` may be missing.
        ood_outputs: The same, for images that ought to be rejected.
        history: One row an epoch: epoch, stage, loss, accuracy, val_loss, val_accuracy,
            learning_rate, seconds.
        faithfulness: The table from `attribution.faithfulness.faithfulness`.
        attention: Row indices [m], and those scans' spatial attention [m, rows, columns].
        softmax_logits: [n, classes] from the neural head of a model that deploys trees.
        notes: Caveats for the top of the page.
        omitted: Analyses that were left out, and why.
        sources: str [n].
        mistakes: A row for each trusted error, and each foreign image that was trusted.
    """

    metadata: Metadata
    labels: np.ndarray
    patients: np.ndarray
    outputs: Mapping[str, np.ndarray]
    ood_outputs: Mapping[str, np.ndarray] | None = None
    history: pd.DataFrame | None = None
    faithfulness: pd.DataFrame | None = None
    attention: tuple[np.ndarray, np.ndarray] | None = None
    softmax_logits: np.ndarray | None = None
    galleries: Sequence[Gallery] = ()
    notes: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    title: str = ""
    sources: np.ndarray | None = None
    mistakes: Sequence[Mapping[str, object]] = ()

    def __post_init__(self) -> None:
        if not len(self.labels):
            raise OctkerasError("There are no scans to evaluate. Give at least one labelled scan.")
        for name, values in {"patients": self.patients, **self.outputs}.items():
            if len(values) != len(self.labels):
                raise OctkerasError(
                    f"There are {len(self.labels)} labels, but {name} has {len(values)} rows. "
                    "Give one row a scan."
                )
        for name, values in [*self.outputs.items(), *(self.ood_outputs or {}).items()]:
            if name in OUTPUTS and name != "heatmap" and not np.isfinite(values).all():
                raise OctkerasError(
                    f"The model's {name} is NaN or infinite for some images, so it cannot be "
                    "evaluated. Check that training converged, and try the fp32 model."
                )

    @cached_property
    def truth(self) -> np.ndarray:
        """int [n]: each label's class, or -1 if the model lacks it.

        Of a partial label's classes, it is the one that the model prefers.
        """
        return self.best_allowed(self.outputs["probabilities"])

    @cached_property
    def allowed(self) -> np.ndarray:
        """bool [n, classes]."""
        return allowed_classes(self.labels, self.metadata.classes)

    def best_allowed(self, scores: np.ndarray) -> np.ndarray:
        return np.where(self.allowed.any(axis=1), likeliest(scores, self.allowed), -1)

    @cached_property
    def predicted(self) -> np.ndarray:
        """int [n]: the most probable class, whatever the triage decision."""
        return self.outputs["probabilities"].argmax(axis=1)

    @cached_property
    def correct(self) -> np.ndarray:
        """bool [n]."""
        return self.predicted == self.truth

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """A mask [n] for each label in the data: the model's classes in order, then the others."""
        labels = np.asarray(self.labels, str)
        names = [*self.metadata.classes, *sorted(set(labels.tolist()) - set(self.metadata.classes))]
        return {name: mask for name in names if (mask := labels == name).any()}
