"""The report's figures. Each function returns a Matplotlib `Figure` and touches no global state."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator
from sklearn.metrics import roc_curve

from octkeras.contract import Decision
from octkeras.evaluation.evidence import Evidence
from octkeras.evaluation.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    VERMILION,
    class_line,
    panels,
    short,
)
from octkeras.evaluation.formatting import SIGNALS, level
from octkeras.evaluation.measure import Metrics
from octkeras.evaluation.triage import risk_coverage

_STAGES = {"before": (ORANGE, "s"), "after": (BLUE, "o")}


def roc_curves(evidence: Evidence) -> Figure:
    """Each class against the rest, whole and with the top left corner enlarged."""
    figure, (whole, corner) = panels(2, height=3.9)
    lines = {}
    for index, name in enumerate(evidence.metadata.classes):
        actual = evidence.truth == index
        if actual.any() and not actual.all():
            false, true, _ = roc_curve(actual, evidence.outputs["probabilities"][:, index])
            (lines[name],) = whole.plot(false, true, **class_line(index))
            corner.plot(false, true, **class_line(index))
    whole.plot([0, 1], [0, 1], ":", color=GREY)
    whole.set(title="Whole curve", ylabel="Recall")
    corner.set(title="Top left corner", xlim=(-0.004, 0.2), ylim=(0.8, 1.004))
    for axes in (whole, corner):
        axes.set_xlabel("False alarms (1 - specificity)")
        _percent(axes, "xy")
    _legend(figure, lines, "outside right upper")
    return figure


def triage_shares(by_class: Metrics) -> Figure:
    """Each class's scans, divided by decision."""
    figure, (axes,) = panels(1, height=1.0 + 0.32 * len(by_class))
    left, bars = np.zeros(len(by_class)), {}
    for decision, colour in {"trust": BLUE, "refer": ORANGE, "reject": INK}.items():
        shares = [one[decision]["share"]["value"] for one in by_class.values()]
        bars[decision.title()] = axes.barh(range(len(left)), shares, 0.7, left, color=colour)
        left = left + shares
    axes.set(xlim=(0, 1), xlabel="Share of the class's scans")
    _rows(axes, by_class)
    _percent(axes, "x")
    _legend(figure, bars)
    return figure


def accuracy_against_coverage(evidence: Evidence) -> Figure:
    """Accuracy among the scans of lowest entropy, and where the model's own rule stands."""
    figure, (pooled, apart) = panels(2, height=3.9)
    entropy, correct = evidence.outputs["entropy"], evidence.correct

    def draw(axes: Axes, mask: np.ndarray, **style: Any) -> Line2D:
        curve = risk_coverage(entropy[mask], correct[mask])
        return axes.plot([0, *curve.kept], 1 - curve.risk[[0, *range(mask.sum())]], **style)[0]

    lines = {"All scans": draw(pooled, np.ones(len(correct), bool), color=INK)}
    if (trusted := evidence.outputs["decision"] == Decision.TRUST).any():
        point = trusted.mean(), correct[trusted].mean()
        (lines["Trusted scans"],) = pooled.plot(*point, "D", color=INK, markerfacecolor="white")
    for index, name in enumerate(evidence.metadata.classes):
        if name in evidence.groups:
            lines[name] = draw(apart, evidence.groups[name], **class_line(index))
    pooled.set(title="All classes", ylabel="Accuracy among those kept")
    apart.set(title="By true class")
    for axes in (pooled, apart):
        axes.set(xlabel="Share kept, lowest entropy first", xlim=(-0.02, 1.02))
        _percent(axes, "xy")
    _legend(figure, lines, "outside right upper")
    return figure


def set_coverage(conformal: Metrics) -> Figure:
    """Coverage and ambiguity by class, with their intervals."""
    by_class = conformal["by_class"]
    figure, (covered, ambiguous) = panels(2, height=1.1 + 0.32 * len(by_class), sharey=True)
    for axes, key in ((covered, "by_patient"), (ambiguous, "ambiguous")):
        found = pd.DataFrame(one[key] for one in by_class.values())
        axes.hlines(found.index, found["low"], found["high"], color=BLUE)
        axes.plot(found["value"], found.index, "o", color=BLUE)
    covered.axvline(conformal["target"], color=VERMILION, linestyle="--")
    covered.set_title(f"Coverage (dashed: the {level(conformal['target'])} target)")
    ambiguous.set_title("Sets with several classes")
    for axes in (covered, ambiguous):
        _percent(axes, "x")
    _rows(covered, by_class)
    return figure


def reliability_diagrams(calibration: Metrics) -> Figure:
    """The most probable class, then each class against the rest. Dots grow with their scans."""
    diagrams = [("Most probable class", calibration), *calibration["by_class"].items()]
    figure, grid = panels(len(diagrams), height=3.0, columns=3 if len(diagrams) < 7 else 4)
    for axes, (title, stages) in zip(grid, diagrams, strict=True):
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for stage, (colour, marker) in _STAGES.items():
            bins = pd.DataFrame(stages[stage]["bins"])
            areas = 6 + 150 * np.sqrt(bins["scans"] / bins["scans"].sum())
            axes.scatter(
                bins["stated"],
                bins["observed"],
                areas,
                colour,
                marker=marker,
                alpha=0.7,
                linewidths=0,
            )
        axes.set(title=short(title), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect="equal")
        axes.set(xlim=(-0.06, 1.06), ylim=(-0.06, 1.06), xlabel="Stated probability")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("Share that came true")
    keys = {
        f"{stage.title()} temperature": Line2D([], [], color=colour, marker=marker, linestyle="")
        for stage, (colour, marker) in _STAGES.items()
    }
    _legend(figure, keys)
    return figure


def signal_boxes(signals: Metrics) -> Figure:
    """A panel for each signal: its spread on right and wrong answers, overall and by class."""
    names = ["All scans", *next(iter(signals.values()))["by_class"]]
    figure, grid = panels(len(signals), height=1.1 + 0.42 * len(names), sharey=True)
    sides = {"correct": (-0.17, BLUE), "wrong": (0.17, VERMILION)}
    for axes, (signal, found) in zip(grid, signals.items(), strict=True):
        contrasts = [found["overall"], *found["by_class"].values()]
        for side, (offset, colour) in sides.items():
            spread = np.array([one[side]["percentiles"] or [np.nan] * 5 for one in contrasts]).T
            rows = np.arange(len(names)) + offset
            axes.hlines(rows, spread[0], spread[4], color=colour, linewidth=1)
            axes.hlines(rows, spread[1], spread[3], color=colour, linewidth=6)
            axes.plot(spread[2], rows, "o", color=colour, markerfacecolor="white", markersize=4.5)
        axes.set_title(SIGNALS[signal])
        axes.xaxis.set_major_locator(MaxNLocator(3 if len(signals) > 2 else 6))
    _rows(grid[0], names)
    keys = {"Right answers (upper)": BLUE, "Wrong answers (lower)": VERMILION}
    _legend(figure, {key: Line2D([], [], color=c, linewidth=6) for key, c in keys.items()})
    return figure


def ood_scores(evidence: Evidence, foreign: np.ndarray) -> Figure:
    """The scores of the evaluated scans and of foreign images, and the threshold between them."""
    figure, (axes,) = panels(1, height=3.0)
    scores = {"Evaluated scans": evidence.outputs["ood_score"], "Foreign images": foreign}
    pooled = np.concatenate(list(scores.values()))
    edges = np.histogram_bin_edges(pooled, 60)
    if 0 < 10 * pooled.min() < pooled.max():  # or one far image squeezes the rest into a bar
        edges = np.geomspace(0.99 * pooled.min(), 1.01 * pooled.max(), 61)
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    keys: dict[str, Any] = {}
    for (name, values), colour in zip(scores.items(), (BLUE, VERMILION), strict=True):
        shares = np.histogram(values, edges)[0] / len(values)
        keys[name] = axes.stairs(shares, edges, fill=True, color=colour, alpha=0.65)
    if (threshold := evidence.metadata.fitted.ood_threshold) is not None:
        rejects = evidence.metadata.fitted.unreadable_threshold is None
        keys["Rejected above" if rejects else "Unfamiliar above"] = axes.axvline(
            threshold, color=INK, linestyle="--"
        )
    axes.set(xlabel="Out-of-distribution score", ylabel="Share of the group")
    _percent(axes, "y")
    _legend(figure, keys)
    return figure


def training_curves(history: pd.DataFrame) -> Figure:
    """Loss, accuracy and learning rate by epoch, with a line where a stage begins."""
    figure, (loss, accuracy, rate) = panels(3, height=3.1)
    epochs = np.arange(1, len(history) + 1)
    lines = {}
    for axes, column in ((loss, "loss"), (accuracy, "accuracy")):
        (lines["Training"],) = axes.plot(epochs, history[column], ".--", color=GREY)
        (lines["Validation"],) = axes.plot(epochs, history[f"val_{column}"], ".-", color=BLUE)
    rate.plot(epochs, history["learning_rate"], ".-", color=GREEN)
    rate.ticklabel_format(axis="y", style="plain", useOffset=False)
    stages = history["stage"].to_numpy()
    for axes, title in ((loss, "Loss"), (accuracy, "Accuracy"), (rate, "Learning rate")):
        for last in epochs[:-1][stages[1:] != stages[:-1]]:
            lines["New stage"] = axes.axvline(last + 0.5, color=INK, linestyle=":")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _percent(accuracy, "y")
    _legend(figure, lines)
    return figure


def _rows(axes: Axes, names: Iterable[str]) -> None:
    labels = [short(name) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def _percent(axes: Axes, which: str) -> None:
    """Mark axes in percent, with no tick outside 0% to 100%."""
    for letter in which:
        axis = axes.xaxis if letter == "x" else axes.yaxis
        low, high = axis.get_view_interval()
        high = min(high, 1 + 0.05 * (1 - low))  # a flat line at 100% belongs at the top
        axes.set(**{f"{letter}lim": (low, high)})
        ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)).round(9)
        axis.set_ticks(ticks[(ticks >= max(low, 0)) & (ticks <= min(high, 1))])
        axis.set_major_formatter(lambda share, _: level(share))


def _legend(figure: Figure, keys: Mapping[str, Any], place: Any = "outside upper center") -> None:
    columns = len(keys) if place.endswith("center") else 1
    figure.legend(list(keys.values()), [short(name) for name in keys], loc=place, ncols=columns)
