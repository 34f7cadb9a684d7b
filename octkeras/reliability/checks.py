"""Teach a tail its further checks, on a frozen trunk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from octkeras.data.examples import Examples, likeliest
from octkeras.data.restyling import restyle
from octkeras.data.spoiling import SPOILERS
from octkeras.reliability.mahalanobis import MahalanobisScore
from octkeras.reliability.probe import Probe
from octkeras.reliability.quantiles import quantile
from octkeras.reliability.thresholds import Scores

type Represent = Callable[[Examples, str], Scores]
"""`Tail.represent` on some scans, under the title of a progress bar."""

MOST_SCANS = 1600
"""Of each lesson, however large the data."""
FAR = 2.0
"""A scan is rejected at this many times the novelty that 99% of restyled scans stay under."""


def teach_readability(
    represent: Represent,
    train: Examples,
    plain: Scores,
    calibration: Examples,
    novelty_quantile: float | None,
) -> tuple[dict[str, Any], dict[str, float | None]]:
    """The layers that tell a readable B-scan of any scanner, and their thresholds.

    Args:
        plain: What `represent` gave on `train`.
    """
    rng = np.random.default_rng(0)
    varied = _altered(_each_class(train), restyle, rng)
    restyled = represent(varied, "Restyled scans")
    readable = np.concatenate([restyled["summary"], plain["summary"]])
    labels = np.concatenate(
        [likeliest(restyled["logits"], varied.allowed), likeliest(plain["logits"], train.allowed)]
    )
    novelty = MahalanobisScore(len(train.classes), name="novelty")
    novelty.adapt(readable, labels)

    vectors, each = [readable], max(len(varied) // len(SPOILERS), 8)
    for seed, (name, spoil) in enumerate(SPOILERS.items()):
        count = each * (5 if name == "blurred" else 1)  # which differs least from a good scan
        halves = (_altered(part.sample(count // 2, seed), spoil, rng) for part in (train, varied))
        vectors.append(np.concatenate([represent(half, name)["summary"] for half in halves]))
    unreadable = _probe(vectors, "unreadable")

    held_out = calibration.sample(MOST_SCANS // 2)
    both = (held_out, _altered(held_out, restyle, rng))
    summary = np.concatenate([represent(part, "Readable scans")["summary"] for part in both])
    distances = np.asarray(novelty(summary))
    return {"unreadable": unreadable, "novelty": novelty}, {
        "unreadable_threshold": max(0.5, quantile(unreadable(summary), 0.98)),
        "far_threshold": FAR * quantile(distances, 0.99),
        "novelty_threshold": novelty_quantile and quantile(distances, novelty_quantile),
    }


def teach_other_disease(represent: Represent, known: Sequence[Examples], spare: Examples) -> Probe:
    """A head that tells the `spare` classes, which the model lacks, from the `known` scans."""
    rng = np.random.default_rng(0)

    def summaries(scans: Examples) -> np.ndarray:
        both = (scans := scans.sample(MOST_SCANS // 2), _altered(scans, restyle, rng))
        return np.concatenate([represent(part, "Other diseases")["summary"] for part in both])

    others = [summaries(spare.take(own)) for own in spare.allowed.T if own.any()]
    return _probe([np.concatenate(list(map(summaries, known))), *others], "other_disease")


def _each_class(scans: Examples) -> Examples:
    """A sample in which no class is lost."""
    firsts = (scans.labels[:, None] == range(len(scans.classes))).argmax(axis=0)
    drawn = np.random.default_rng(0).permutation(len(scans))[:MOST_SCANS]
    return scans.take(np.union1d(firsts, drawn))


def _altered(
    scans: Examples, change: Callable[..., np.ndarray], rng: np.random.Generator
) -> Examples:
    pixels = np.empty((len(scans), *scans.pixels.shape[1:]), np.uint8)
    for new, row in zip(pixels, scans.rows, strict=True):
        new[..., 0] = change(scans.pixels[row, ..., 0], rng).clip(0, 255)
    return replace(scans, pixels=pixels, rows=np.arange(len(scans)))


def _probe(kinds: Sequence[np.ndarray], name: str) -> Probe:
    probe = Probe(len(kinds), name=name)
    probe.adapt(np.concatenate(kinds), np.repeat(range(len(kinds)), list(map(len, kinds))))
    return probe
