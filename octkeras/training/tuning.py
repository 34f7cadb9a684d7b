"""KerasTuner's Bayesian search over the hybrid's settings, on validation patients alone."""

import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import keras_tuner
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from octkeras.contract import OctkerasError
from octkeras.runs.settings import Settings
from octkeras.training.study import Study, Trial

OBJECTIVE = "macro F1"
type Changes = dict[str, Any]
type Space = Callable[[keras_tuner.HyperParameters], object]


def tune(
    study: Study, settings: Settings, *, trials: int = 10, tree_trials: int = 20
) -> tuple[Settings, pd.DataFrame]:
    """Search learning rate, dropout and gamma; then XGBoost's settings on the best network.

    The search is seeded and the study keeps its trials, so a second call retraces the first at no
    cost and goes on from where it stopped. The study refuses changed settings or data, which
    KerasTuner's own folder would not.

    Returns:
        The best settings, and each trial's changes and validation scores.
    """
    if min(trials, tree_trials) < 1:
        raise OctkerasError("A search needs at least one trial of each kind.")

    def network(number: int, changes: Changes) -> Trial:
        return study.trial(f"search-{number}", settings.replace(**changes), test=False)

    def network_scores(number: int, changes: Changes) -> dict[str, float]:
        return network(number, changes).scores("validation")

    number, changes, first = _search(_network_space, network_scores, trials, 3, settings.seed)
    best, fitted = settings.replace(**changes), network(number, changes)

    def tree_scores(number: int, changes: Changes) -> dict[str, float]:
        return fitted.with_trees(best.replace(**changes)).scores("validation")

    _, changes, second = _search(_tree_space, tree_scores, tree_trials, 6, settings.seed)
    rows = [
        {"trial": f"{stage} {number}", **row}
        for stage, found in (("network", first), ("trees", second))
        for number, row in enumerate(found)
    ]
    return best.replace(**changes), pd.DataFrame(rows)


def _network_space(space: keras_tuner.HyperParameters) -> None:
    space.Float("learning_rate", 1e-5, 1e-3, sampling="log")
    space.Float("dropout", 0.1, 0.5)
    space.Float("gamma", 0.5, 3.0)


def _tree_space(space: keras_tuner.HyperParameters) -> None:
    space.Int("trees", 100, 500, step=50)
    space.Int("tree_depth", 2, 8)
    space.Float("tree_learning_rate", 0.02, 0.3, sampling="log")
    space.Float("tree_subsample", 0.5, 1.0)


def _search(
    define: Space,
    score: Callable[[int, Changes], dict[str, float]],
    trials: int,
    at_random: int,
    seed: int,
) -> tuple[int, Changes, list[Changes]]:
    """The best trial's number and changes, and a row for every trial.

    Args:
        at_random: How many trials come before the first guided one. If it depended on `trials`,
            a longer search would not retrace a shorter one.
    """
    tried: list[tuple[Changes, dict[str, float]]] = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a Gaussian process on few points
        # Driven by hand: `search()` would swallow a trial's error and try the next.
        oracle = keras_tuner.BayesianOptimization(
            define,
            objective=keras_tuner.Objective(OBJECTIVE, "max"),
            max_trials=trials,
            num_initial_points=at_random,
            seed=seed + 1,  # KerasTuner takes 0 for no seed
            directory=folder,
        ).oracle
        oracle.verbose = 0
        while (trial := oracle.create_trial("tuner")).status == "RUNNING":
            changes = {name: float(f"{x:.3g}") for name, x in trial.hyperparameters.values.items()}
            changes = {name: int(x) if x.is_integer() else x for name, x in changes.items()}
            # KerasTuner checks only its random trials for repeats, and a guided one may be one.
            earlier = next((scores for same, scores in tried if same == changes), None)
            tried.append((changes, earlier or score(len(tried), changes)))
            oracle.update_trial(trial.trial_id, {OBJECTIVE: tried[-1][1][OBJECTIVE]})
            trial.status = "COMPLETED"
            oracle.end_trial(trial)
    best = max(range(len(tried)), key=lambda number: tried[number][1][OBJECTIVE])
    return best, tried[best][0], [changes | scores for changes, scores in tried]
