"""Compare networks on one split of one data set. Finished trials are read back, not run again."""

import logging
import os
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

from octkeras.contract import OctkerasError
from octkeras.data.examples import Examples, is_right, likeliest
from octkeras.data.listing import list_dataset
from octkeras.data.loading import LoadedScans, load_scans
from octkeras.data.writing import atomic_path
from octkeras.evaluation.bootstrap import PatientBootstrap
from octkeras.evaluation.calibration import reliability
from octkeras.evaluation.comparison import mcnemar
from octkeras.models.inference import compiled
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.thresholds import fit_temperature
from octkeras.runs.settings import Settings
from octkeras.runs.workspace import CHECKPOINT
from octkeras.splits.partition import Split, by_role, classes_of, folds, split_dataset
from octkeras.training.boosting import boost
from octkeras.training.fit import fit_network
from octkeras.training.resume import claim

log = logging.getLogger(__name__)
RESULT = "result.npz"
_KINDS = ("logits", "embedding")


@dataclass(frozen=True, eq=False)
class Trial:
    """A fitted network's logits and embeddings on each split, by the split's name."""

    examples: dict[str, Examples]
    logits: dict[str, np.ndarray]
    embeddings: dict[str, np.ndarray]
    milliseconds: float

    def with_trees(self, settings: Settings) -> Trial:
        """The same network under an XGBoost head."""
        booster = boost(self.embeddings["train"], self.examples["train"], settings)
        trees = TreeEnsemble.from_booster(booster)
        logits = {split: np.asarray(trees(x)) for split, x in self.embeddings.items()}
        return Trial(self.examples, logits, self.embeddings, self.milliseconds)

    def correct(self, split: str) -> np.ndarray:
        return is_right(self.logits[split], self.examples[split].allowed)

    def scores(self, split: str) -> dict[str, float]:
        """Accuracy, macro F1 and AUC, each class's F1, and ECE at the validation temperature."""
        if split not in self.logits:
            raise OctkerasError(f"This experiment needs a {split} split. Raise test_share.")
        scans, classes = self.examples[split], self.examples[split].classes
        truth = likeliest(self.logits[split], scans.allowed)
        temperature = fit_temperature(
            self.logits["validation"], self.examples["validation"].allowed
        )
        logits = self.logits[split] / temperature
        p, indices = special.softmax(logits, axis=1), range(len(classes))
        f1 = metrics.f1_score(
            truth, p.argmax(1), labels=indices, average=None, zero_division=np.nan
        )
        present = np.unique(truth)
        return {
            "accuracy": float(self.correct(split).mean()),
            "macro F1": float(f1[present].mean()),
            "macro AUC": float(
                np.mean([metrics.roc_auc_score(truth == c, p[:, c]) for c in present])
            ),
            **{f"F1 {name}": float(score) for name, score in zip(classes, f1, strict=True)},
            "ECE": reliability(logits, truth).ece,
        }

    def against(self, other: Trial | None, split: str) -> dict[str, float]:
        """The accuracy's 95% interval over patients, and its gain on `other` with that gain's."""
        correct, patients = self.correct(split), self.examples[split].patients
        accuracy = PatientBootstrap(patients).share(correct)
        found = {"accuracy from": accuracy.low, "accuracy to": accuracy.high}
        if other is not None:
            gain = mcnemar(correct, other.correct(split), patients=patients).difference
            found |= {"gain": gain.value, "gain from": gain.low, "gain to": gain.high}
        return found


class Study:
    """Trials that share a data set and its split, each kept in a folder under `out`.

    Args:
        settings: Give the split: its shares, `split_by` and `seed`. A trial's own seed changes
            only its initial weights and its batches.
    """

    def __init__(
        self, data: str | os.PathLike[str], out: str | os.PathLike[str], settings: Settings
    ) -> None:
        self.data, self.out, self.settings = data, Path(out), settings
        self._form = (settings.size, settings.enhancement)
        self._loaded = self._load(settings)

    @cached_property
    def split(self) -> pd.DataFrame:
        """Train, validation and test. Nothing is calibrated here, so no patient is kept for it."""
        table = self._loaded.table.replace({"split": {"calibration": "train"}})
        split = self._split(table)
        for note in split.notes:
            log.info(note)
        return split.table

    def folds(self, k: int) -> list[pd.DataFrame]:
        """Splits of all but the test scans. Each tests on a fold, and validates on others."""
        pool = self.split[self.split["split"] != "test"]
        numbers = folds(pool, k, by=self.settings.split_by, seed=self.settings.seed)
        marked = (pool.assign(split=np.where(numbers == n, "test", "train")) for n in range(k))
        return [self._split(table).table for table in marked]

    def trial(
        self,
        name: str,
        settings: Settings,
        *,
        split: pd.DataFrame | None = None,
        test: bool = True,
    ) -> Trial:
        """Fit a network, or resume or read back the one of this name.

        Args:
            split: One of `folds`, in place of the study's split.
            test: Whether to run the test scans. An experiment that chooses something must not.
        """
        if self._form != (form := (settings.size, settings.enhancement)):
            self._form, self._loaded = form, self._load(settings)
        table = self.split if split is None else split
        classes = classes_of(table["label"][table["split"] == "train"])
        examples = by_role(self._loaded.pixels, table, classes, test=test)
        folder = self.out / "trials" / name
        folder.mkdir(parents=True, exist_ok=True)
        claim(folder, settings, table, begun=(CHECKPOINT, RESULT), way_out="choose another `out`")
        if not (folder / RESULT).exists():
            log.info("Trial %s", name)
            network, _ = fit_network(examples["train"], examples["validation"], settings, folder)
            with atomic_path(folder / RESULT) as partial:
                np.savez(partial, allow_pickle=False, **_run(network, examples))
            (folder / CHECKPOINT).unlink(missing_ok=True)
            keras.backend.clear_session()
        with np.load(folder / RESULT, allow_pickle=False) as saved:
            if test and "test" in examples and "logits/test" not in saved:
                raise OctkerasError(f"The trial {name} never ran the test scans. Use another name.")
            logits, embeddings = ({s: saved[f"{kind}/{s}"] for s in examples} for kind in _KINDS)
            return Trial(examples, logits, embeddings, float(saved["milliseconds"]))

    def _split(self, table: pd.DataFrame) -> Split:
        shares: dict[str, Any] = self.settings.shares() | {"calibration": 0}
        return split_dataset(table, **shares)

    def _load(self, settings: Settings) -> LoadedScans:
        size = (settings.size, settings.size)
        loaded = load_scans(list_dataset(self.data), size, settings.enhancement)
        if loaded.errors:
            log.warning("Left out %d files, such as %s", len(loaded.errors), loaded.errors[0])
        return loaded


def _run(network: keras.Model, examples: dict[str, Examples]) -> dict[str, np.ndarray]:
    outputs = {kind: network.get_layer(kind).output for kind in _KINDS}
    forward = compiled(keras.Model(network.input, outputs))
    found, times = dict[str, np.ndarray](), []
    for split, scans in examples.items():
        batches = []
        for batch in scans.batches(32):
            started = time.perf_counter()
            batches.append(forward(batch))
            times.append(1000 * (time.perf_counter() - started) / len(batch))
        found |= {f"{k}/{split}": np.concatenate([b[k] for b in batches]) for k in _KINDS}
    return found | {"milliseconds": np.asarray(np.median(times))}
