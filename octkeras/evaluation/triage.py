"""What is gained by referring uncertain scans and rejecting foreign ones."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from octkeras.contract import Decision
from octkeras.evaluation.bootstrap import PatientBootstrap, Share


@dataclass(frozen=True)
class Bucket:
    """The share of scans that got one decision, and the accuracy among them."""

    share: Share
    accuracy: Share


@dataclass(frozen=True, eq=False)
class RiskCoverage:
    """The error (`risk`, [n]) among the most certain share (`kept`, [n]) of the scans."""

    kept: np.ndarray
    risk: np.ndarray

    @property
    def aurc(self) -> float:
        """The area under the curve. Lower is better."""
        return float(self.risk.mean())


@dataclass(frozen=True)
class Separation:
    """How well a score tells foreign images from good scans, whatever the threshold.

    Attributes:
        auroc: The chance that a foreign image has the higher score.
        fpr_at_95_tpr: The share of foreign images let in by a threshold that keeps 95% of the
            good scans.
    """

    auroc: float
    fpr_at_95_tpr: float


def buckets(
    decisions: np.ndarray,
    correct: np.ndarray,
    bootstrap: PatientBootstrap,
    *,
    among: np.ndarray | None = None,
) -> dict[str, Bucket]:
    """Sort scans into "trust", "refer" and "reject".

    Args:
        decisions: int [n], each a `Decision`.
        correct: bool [n].
        among: bool [n], the scans to count; all by default.
    """
    among = np.ones(len(decisions), bool) if among is None else among
    return {
        decision.name.lower(): Bucket(
            share=bootstrap.share(decisions == decision, among),
            accuracy=bootstrap.share(correct, among & (decisions == decision)),
        )
        for decision in Decision
    }


def risk_coverage(uncertainty: np.ndarray, correct: np.ndarray) -> RiskCoverage:
    """Keep scans from the least uncertain (float [n]) up, and follow the error among those kept.

    Tied scans share their errors, so the order of the rows does not matter.
    """
    _, tie, sizes = np.unique(uncertainty, return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(tie, weights=~correct) / sizes, sizes)
    kept = np.arange(1, len(errors) + 1)
    return RiskCoverage(kept / len(errors), errors.cumsum() / kept)


def separation(good: np.ndarray, foreign: np.ndarray) -> Separation:
    """Compare the out-of-distribution scores of good scans [n] and foreign images [m]."""
    if not len(good) or not len(foreign):
        return Separation(np.nan, np.nan)
    is_foreign = np.repeat([False, True], [len(good), len(foreign)])
    auroc = roc_auc_score(is_foreign, np.concatenate([good, foreign]))
    threshold = np.quantile(good, 0.95, method="inverted_cdf")
    return Separation(float(auroc), float(np.mean(foreign <= threshold)))
